"""The C header, and the prefix that a file's name gives."""

import re
from pathlib import Path

from cnndsl import Library, Model, limits
from cnndsl.errors import Error
from cnndsl_plugins.numba_backend.standalone import NOTICE, templates
from cnndsl_plugins.numba_backend.standalone.interface import inputs_of, outputs_of

# The C library has its own PREFIX_create, PREFIX_destroy or PREFIX_OK, which ours would replace.
_TAKEN = ("pthread", "sem", "timer", "epoll", "memfd", "thrd", "tss", "mtx", "cnd", *"frwxFRWX")


def prefix_of(path: Path) -> str:
    prefix = re.sub("^lib(?!rar)", "", path.stem)  # but library.so is not `rary`
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", prefix) or prefix in _TAKEN:
        better = re.sub("[^A-Za-z0-9]+", "_", prefix).strip("_")
        better = better if better[:1].isalpha() and better not in _TAKEN else "net"
        problem = "the C library has such names" if prefix in _TAKEN else "C does not allow them"
        raise Error(
            f"{path.name} would give `{prefix}_create` and `{prefix.upper()}_OK`, but {problem}",
            f"name the file {path.stem.removesuffix(prefix)}{better}{path.suffix}",
        )
    return prefix


def c_text(text: str) -> str:
    """For a string or a comment: no byte that could end either, or start a trigraph."""
    return "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\*?' else f"\\{byte:03o}"
        for byte in text.encode(errors="backslashreplace")
    )


def header_for(model: Model, library: Library, is_untrained: bool) -> str:
    return (templates().get_template("header.h")).render(
        notice=NOTICE,
        network=Path(model.network.source.name).name,
        is_untrained=is_untrained,
        library=library,
        most_threads=limits.THREADS,
        inputs=list(inputs_of(model)),
        outputs=list(outputs_of(model)),
        text=c_text,
    )
