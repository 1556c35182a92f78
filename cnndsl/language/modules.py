"""A parsed file with the blocks that it can call: its own, and those of the files it uses."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from cnndsl import limits, zoo
from cnndsl.errors import Error
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Source, SourceError, Span, mistake, read_source
from cnndsl.language.parser import parse


@dataclass(eq=False)
class Module:
    """`blocks` maps a lower-case name to its definitions: several if two used files have it."""

    file: syntax.File
    loader: "Loader"
    blocks: dict[str, list["Definition"]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Definition:
    block: syntax.Block
    module: Module


def load(file: syntax.File) -> Module:
    """Follow every `use` in `file`, and gather the blocks. Raises SourceError."""
    return Loader(file.source).module(file)


class Loader:
    """Reads each file that a program names once."""

    def __init__(self, root: Source) -> None:
        self._read = root.used
        self._loaded: dict[str, Module] = {}
        self._open = [os.path.realpath(root.path) if root.path else ""]
        self._size = len(root.text)

    def module(self, file: syntax.File) -> Module:
        _check_placement(file)
        module = Module(file, self)
        for use in file.statements:
            if isinstance(use, syntax.Use):
                used = self.find(use.path, use.span, "use")
                self._count(len(used.blocks), use.span)
                for name, definitions in used.blocks.items():
                    known = module.blocks.get(name, [])
                    module.blocks[name] = list(dict.fromkeys(known + definitions))[:2]
        for name, block in _own_blocks(file).items():
            module.blocks[name] = [Definition(block, module)]
        return module

    def find(self, written: str, span: Span, keyword: str) -> Module:
        """The file that a `use` or a `network` at `span` names."""
        path = located(written, span)
        # An error quotes the file, so `use` must not open just anything on the machine.
        if path.suffix.lower() != ".cnn":
            message = f"`{keyword}` takes a file whose name ends in .cnn"
            help = f'write "{zoo.PREFIX}{written}"' if written in zoo.names() else None
            if written.startswith("hf:"):
                help = f"write its text first, with `cnndsl import {written} -o part.cnn`"
            raise mistake("bad-use", message, span, help)
        # Path.is_file would raise on a very long name.
        if path not in self._read and not os.path.isfile(path):  # noqa: PTH113
            help = "the path is relative to the file that names it"
            raise mistake("bad-use", f"there is no file {path}", span, help)
        key = os.path.realpath(path)
        if key in self._open:
            help = "move the blocks that both files need into a third"
            raise mistake("bad-use", f"{written} leads back to this file", span, help)
        if len(self._open) > limits.NESTING:
            message = f"files use one another deeper than the limit of {limits.NESTING}"
            raise mistake("limit", message, span)
        if key not in self._loaded:
            try:
                named = written if zoo.name_in(written) else path
                source = self._read[path] = self._read.get(path) or read_source(named)
            except Error as error:
                raise mistake("bad-use", error.message, span, error.help) from error
            self._count(len(source.text), span)
            self._open.append(key)
            self._loaded[key] = self.module(parse(source))
            self._open.pop()
        return self._loaded[key]

    def _count(self, size: int, span: Span) -> None:
        self._size += size
        if self._size > limits.SOURCE_BYTES:
            message = f"together the files are past the limit of {limits.SOURCE_BYTES:,} bytes"
            raise mistake("limit", message, span)


def located(written: str, span: Span) -> Path:
    """Where a path that is written at `span` leads. Raises SourceError."""
    if (name := zoo.name_in(written)) is None:
        return (span.source.path.parent if span.source.path else Path()) / written
    try:
        return zoo.path_of(name)
    except Error as error:
        raise mistake("bad-use", error.message, span, error.help) from error


def _own_blocks(file: syntax.File) -> dict[str, syntax.Block]:
    blocks: dict[str, syntax.Block] = {}
    for block in file.statements:
        if isinstance(block, syntax.Block):
            first = blocks.setdefault(block.name.text.lower(), block)
            if first is not block:
                raise defined_twice("block", block.name, first.name)
            if len(block.parameters) > limits.NESTING:
                message = f"this block has more than the limit of {limits.NESTING} parameters"
                raise mistake("limit", message, block.name.span, "pass a list")
            names: dict[str, syntax.Name] = {}
            for parameter in block.parameters:
                if names.setdefault(parameter.name.text, parameter.name) is not parameter.name:
                    raise defined_twice("parameter", parameter.name, names[parameter.name.text])
    return blocks


def _check_placement(file: syntax.File) -> None:
    branches: set[Span] = set()  # of the loops that are all of a branch
    for outer in file.statements:
        for inner in syntax.walk((outer,)):
            each = inner if isinstance(inner, syntax.For) and inner.kind == "each" else None
            if each:
                _check_each(each, branches)
            if each or isinstance(inner, syntax.Stage):
                loops = map(syntax.lone_loop, syntax.bodies(inner))
                branches.update(loop.span for loop in loops if loop)
            if inner is not outer and isinstance(inner, syntax.Block | syntax.Use):
                message = f"`{type(inner).__name__.lower()}` belongs at the top level of a file"
                raise mistake("misplaced", message, inner.span, "move it out of the braces")


def _check_each(each: syntax.For, branches: set[Span]) -> None:
    if each.span not in branches:
        help = (
            "write `concat { each … { … } }`, with all of a branch's stages in the inner braces; "
            "`for` chains its passes"
        )
        raise mistake(
            "misplaced", "`each` makes branches, so it stands for one", each.keyword, help
        )
    if each.label:
        help = "label the stage that joins them, or one inside the braces"
        raise mistake("misplaced", "`each` gives several outputs", each.label.span, help)


def defined_twice(what: str, again: syntax.Name, first: syntax.Name) -> SourceError:
    message = f"the {what} `{again.text}` is defined twice"
    notes = (f"it is first defined at {first.span}",)
    return mistake("defined-twice", message, again.span, "rename one of them", notes=notes)
