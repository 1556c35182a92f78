"""Compiles ahead of time: plans, weights and kernels as a library that needs no Python."""

from functools import cache
from pathlib import Path

import jinja2

# It follows a file's first `/* ` or `// `.
NOTICE = "Written by `cnndsl compile`, which will replace it."


def is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(3 + len(NOTICE))[3:] == NOTICE.encode()


@cache
def templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
