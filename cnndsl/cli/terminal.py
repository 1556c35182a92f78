"""Writing to the terminal. Results go to standard output, and all else to standard error."""

import io
import json
import os
import re
import sys
from collections.abc import Iterable
from typing import Any

import click

from cnndsl.language.diagnostics import printable


def set_up() -> None:
    """Write UTF-8 in any locale, and to nowhere if a stream has been closed."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or open(os.devnull, "w")  # noqa: PTH123, SIM115
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        setattr(sys, name, stream)


def plain(text: str) -> str:
    """`text` with its control characters spelled out, but for line ends and tabs."""
    return re.sub("[^\n\t]+", lambda found: printable(found[0]), text)


def show(text: str = "", end: str = "\n") -> None:
    try:
        click.echo(plain(text) + end, nl=False)
    except OSError as error:
        error.filename = "standard output"
        raise


def note(text: str) -> None:
    click.echo(plain(text), err=True)


def show_json(value: Any) -> None:
    show(_as_json(value, "\n"))


def _as_json(value: Any, line_start: str) -> str:
    """Indented, but with a shape or a matrix's row on one line. NaN and infinity become null."""
    inner = line_start + "  "
    if value and isinstance(value, dict):
        fields = (f"{json.dumps(str(key))}: {_as_json(it, inner)}" for key, it in value.items())
        return "{" + inner + f",{inner}".join(fields) + line_start + "}"
    if value and isinstance(value, list | tuple) and isinstance(value[0], dict | list | tuple):
        return (
            "[" + inner + f",{inner}".join(_as_json(it, inner) for it in value) + line_start + "]"
        )
    try:
        return json.dumps(value, allow_nan=False)
    except ValueError:
        return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None))


def note_written(*paths: object, remark: str = "") -> None:
    written().extend(map(str, paths))
    note(f"wrote {joined(paths)}{remark}")


def written() -> list[str]:
    """The files that this command has written so far, which its JSON gives as `files`."""
    files: list[str] = click.get_current_context().meta.setdefault("cnndsl.files", [])
    return files


def show_report(**facts: Any) -> None:
    """The JSON of a command that can write files."""
    show_json({**facts, "files": written()})


def joined(items: Iterable[object], word: str = "and") -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} {word} {last}" if others else last


def in_bytes(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"


def as_fault(error: Exception) -> str:
    """A diagnostic starts with its own severity and code; any other fault is given one."""
    return str(error) if str(error).startswith("error[") else f"error: {error}"
