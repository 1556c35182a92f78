"""The `%%cnn` cell of IPython and Jupyter."""

import keyword
import sys
from typing import Any

from IPython.core.error import UsageError

from cnndsl.analysis.checking import analyse
from cnndsl.errors import Error
from cnndsl.language.diagnostics import Source
from cnndsl.model import Model, assemble


def register(shell: Any) -> None:
    def cnn(line: str, cell: str) -> Model:
        """Check the cell as a network, and show its diagram. `%%cnn NAME` keeps it as NAME."""
        name = line.partition("#")[0].strip()
        if name and (not name.isidentifier() or keyword.iskeyword(name)):
            raise UsageError("write `%%cnn` or `%%cnn NAME`, and the network on the lines below")
        source = Source("<cell>", cell)
        try:
            model = assemble(source)
        except Error as error:
            raise UsageError(f"this cell has a mistake\n{error}") from None  # shows no traceback
        for warning in analyse(source, model.registry.layers).diagnostics:
            print(warning, file=sys.stderr)
        if name:
            shell.user_ns[name] = model
        return model

    shell.register_magic_function(cnn, "cell")
