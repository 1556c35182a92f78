"""The names of stages in another file or inside a call, which only expanding can tell."""

from contextlib import suppress
from dataclasses import replace

from cnndsl.editor.scan import Scan
from cnndsl.errors import Error
from cnndsl.frontend.build import examine
from cnndsl.frontend.input_shapes import ShapeChoice
from cnndsl.language.diagnostics import Source, Span, read_source
from cnndsl.language.layout import Word
from cnndsl.language.modules import located
from cnndsl.language.parser import parse
from cnndsl.language.syntax import let_names


def inside(scan: Scan, typed: Span) -> list[str]:
    """What may follow the last dot of the half-typed `encoder.ba`."""
    lines, path = list(scan.source.lines), typed.text.rpartition(".")[0]
    line = lines[typed.line - 1]
    # With a size in its place the file parses, whether this is a stage or an argument.
    lines[typed.line - 1] = f"{line[: typed.column - 1]}{path}.c {line[typed.end_column - 1 :]}"
    return _next_names(scan, replace(scan.source, text="\n".join(lines)), f"{path}.")


def of_file(scan: Scan, path: Word) -> tuple[list[str], list[str]]:
    """The top-level stages and `let`s of the file that a `network` stage names."""
    with suppress(Error, OSError):
        found = located(path.strip('"'), path.span)
        if found.suffix.lower() == ".cnn" and found.is_file():
            source = read_source(found)
            return _next_names(scan, source, ""), let_names(parse(source))
    return [], []


def _next_names(scan: Scan, source: Source, prefix: str) -> list[str]:
    nodes = examine(source, scan.layers, ShapeChoice()).nodes
    names = (it.removeprefix(prefix).partition(".")[0] for it in nodes if it.startswith(prefix))
    return [name for name in dict.fromkeys(names) if name.isidentifier() and name != "input"]
