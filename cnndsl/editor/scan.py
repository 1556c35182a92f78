"""What can be read from a file that does not parse, as most do not while they are typed."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from cnndsl import limits
from cnndsl.errors import Error
from cnndsl.language import modules, syntax
from cnndsl.language.diagnostics import Source, SourceError
from cnndsl.language.layout import CLOSER, Word
from cnndsl.language.parser import parse, words
from cnndsl.network.input_stage import input_
from cnndsl.network.layer import Layer

# Starting the lexer is slow, and it must start again after each line that it cannot read.
_LINES_AT_ONCE = 200


@dataclass
class Context:
    """How things stand at one place in a file."""

    statement: list[Word] = field(default_factory=list)  # its words so far
    brackets: int = 0  # how many `(` and `[` are open
    values: list[list[Word]] = field(default_factory=lambda: [[]])  # defined, by depth of braces
    labels: list[list[Word]] = field(default_factory=lambda: [[]])  # the file's, then the block's

    def read(self, word: Word) -> None:
        previous = self.statement[-1].type if self.statement else None
        if word in ("|", "{", "}"):
            self.brackets = 0  # one was left open
        if word == "{":
            self._open()
        elif word == "}" and len(self.values) > 1:
            self.values.pop()
            del self.labels[1 if len(self.values) == 1 else 2 :]
        elif word in CLOSER:
            self.brackets += 1
        elif word in CLOSER.values():
            self.brackets = max(self.brackets - 1, 0)
        elif previous == "_AS" and word.type in ("NAME", "STRING"):
            self.labels[-1].append(word)
        elif previous == "LET" and word.type == "KEY":
            self.values[-1].append(word)

        ends = word in ("|", "{", "\n") or (word == "," and not self.among_targets)
        if word == "}" or (ends and not self.brackets):
            self.statement = [word] * (word == "}")
        elif word != "\n" and word.type != "SHARED":
            self.statement.append(word)

    @property
    def naming(self) -> bool:
        """Whether the next word is a new name, which nothing can suggest."""
        last = self.statement[-1].type if self.statement else None
        in_header = self._starts("BLOCK") and last != "_EQUALS" and not self.brackets
        return last in ("_AS", "LET", "USE") or in_header

    @property
    def among_targets(self) -> bool:
        """Whether this is a loop that has not come to its `in`."""
        return self._starts("FOR", "EACH") and all(it.type != "_IN" for it in self.statement[:99])

    def _starts(self, *kinds: str) -> bool:
        return bool(self.statement) and self.statement[0].type in kinds

    def _open(self) -> None:
        header = self.statement
        if self._starts("BLOCK"):
            del self.values[1:]  # blocks do not nest, so any brace before this was left open
            self.labels[1:] = [[]]
            header = [word for before, word in pairwise(header[1:]) if before != "="]
        elif self._starts("FOR", "EACH"):
            header = header[: next((i for i, w in enumerate(header) if w.type == "_IN"), 0)]
        else:
            header = []
        self.values.append([word for word in header if word.type in ("NAME", "KEY")])


class Scan:
    def __init__(self, source: Source, layers: Mapping[str, Layer]) -> None:
        self.source, self.layers = source, layers

    @cached_property
    def lines(self) -> list[list[Word]]:
        """Each line's words, up to the first character that the language does not have."""
        lines: list[list[Word]] = [[] for _ in self.source.lines]
        done = 0
        while done < len(lines) and len(self.source.text) <= limits.SOURCE_BYTES:
            done = self._read(done, lines)
        return lines

    def word_at(self, cursor: tuple[int, int]) -> Word | None:
        """The name or quoted text under a cursor, or just before it."""
        line, column = cursor
        touching = [
            word
            for word in self.lines[line - 1]
            if word.span.column <= column <= word.span.end_column
            and (word.isidentifier() or word.type in ("STRING", "SIDE", "PATH"))
        ]
        return touching[-1] if touching else None

    def context(self, cursor: tuple[int, int]) -> Context:
        """From the words that start before `cursor`."""
        context = Context()
        for line in self.lines[: cursor[0]]:
            for word in line:
                if word.type != "COMMENT" and word.span[1:3] < cursor:
                    context.read(word)
        return context

    @cached_property
    def blocks(self) -> dict[str, syntax.Block]:
        """The blocks of used files, and this file's own without their bodies."""
        used: dict[str, syntax.Block] = {}
        own: dict[str, syntax.Block] = {}
        for line in self.lines:
            for index, word in enumerate(line):
                if word.type in ("BLOCK", "USE"):
                    with suppress(SourceError):
                        shared = index > 0 and line[index - 1].type == "SHARED"
                        found = self._declared(line[index : index + limits.WORD], shared)
                        (own if word.type == "BLOCK" else used).update(found)
        return used | own

    def callee(self, name: str) -> Layer | syntax.Block | None:
        """What a stage with this name would call."""
        if name.lower() == input_.name:
            return input_
        if name.lower() in self.blocks:
            return self.blocks[name.lower()]
        with suppress(Error):  # two plugins claim it
            return self.layers.get(name) or self.layers.get(name.lower())
        return None

    def _declared(self, words: list[Word], shared: bool) -> dict[str, syntax.Block]:
        """Parse a `use`, or a block's first line, by itself."""
        first = words[0]
        last = next((each for each in words if each in ("{", "|", "\n")), words[-1])
        text = self.source.lines[first.span.line - 1][first.span.column - 1 : last.span.column - 1]
        alone = Source(self.source.name, text + "\n{}" * (first.type == "BLOCK"), self.source.path)
        blocks = {name: each[0].block for name, each in modules.load(parse(alone)).blocks.items()}
        if first.type == "USE":
            return blocks
        name = syntax.Name(words[1].span, str(words[1]))
        return {
            key: each._replace(span=first.span, name=name, shared=shared)
            for key, each in blocks.items()
        }

    def _read(self, first: int, lines: list[list[Word]]) -> int:
        """Add the words of some lines from `first`, and give the line to go on from."""
        text = "\n".join(self.source.lines[first : first + _LINES_AT_ONCE])
        try:
            self._add(text, first, lines)
        except SourceError as error:
            span = error.diagnostics[0].span
            *whole, cut = span.source.lines[: span.line]
            with suppress(SourceError):  # what comes before is past a limit
                self._add("\n".join([*whole, cut[: span.column - 1]]), first, lines)
            # That line's end belongs after the part that could not be read.
            number = first + span.line
            column = len(self.source.lines[number - 1]) + 1
            for end in lines[number - 1][-1:]:
                end.span = end.span._replace(column=column, end_column=column + 1)
            return number
        return first + _LINES_AT_ONCE

    def _add(self, text: str, first: int, lines: list[list[Word]]) -> None:
        for word in words(Source("", text + "\n")):
            number = first + word.span.line
            word.span = word.span._replace(source=self.source, line=number, end_line=number)
            lines[number - 1].append(word)
