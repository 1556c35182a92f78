"""Finds what a stage calls, and pairs its arguments with the parameters."""

import re
from collections.abc import Container, Mapping
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from cnndsl import zoo
from cnndsl.errors import Error
from cnndsl.frontend.naming import labels_in
from cnndsl.frontend.spelling import suggest
from cnndsl.language import syntax
from cnndsl.language.diagnostics import SourceError, Span, mistake
from cnndsl.language.expressions import Evaluator
from cnndsl.language.modules import Definition, Module
from cnndsl.language.syntax_errors import indexed
from cnndsl.language.values import BareWord, Value
from cnndsl.network.arguments import choices
from cnndsl.network.layer import Layer

_STATEMENTS = ("block", "repeat", "for", "each", "if", "let", "use", "network")
_CAPTION = "the caption"  # its key among the arguments, which no parameter can have
_GIVEN_INPUTS_IN_PYTORCH = ("conv", "dense", "batchnorm", "layernorm", "groupnorm", "instancenorm")


class Slot(NamedTuple):
    """A parameter of a layer or a block, as far as matching arguments goes."""

    name: str
    required: bool
    positional: bool = True
    words: tuple[str, ...] | None = None  # the bare words that it takes; None for any


class Callees(NamedTuple):
    """All that a stage in one file can call. A block hides a layer of the same name."""

    module: Module
    layers: Mapping[str, Layer]

    def has(self, name: str) -> bool:
        lower = name.lower()
        return lower in self.module.blocks or name in self.layers or lower in self.layers

    def yields(self, name: str) -> bool:
        """Whether a value of this name, as in `act=relu`, can stand for a stage."""
        if name.lower() in self.module.blocks:
            return False
        with suppress(Error):  # two plugins claim it, which `find` reports
            layer = self.layers.get(name) or self.layers.get(name.lower())
            return layer is None or "yields" in layer.traits
        return False

    def called(self, name: str, values: Mapping[str, Value]) -> str:
        """The name of the layer or block that a stage stands for."""
        passed = values.get(name)
        if (
            isinstance(passed, str)
            and self.yields(name)
            and (self.has(passed) or not self.has(name))
        ):
            return passed
        return name

    def is_network(self, name: str) -> bool:
        """Whether a stage of this name brings in another file's network."""
        return name.lower() == "network" and not self.has(name)

    def find(self, name: str, span: Span) -> Layer | Definition:
        if found := self.module.blocks.get(name.lower()):
            if len(found) > 1:
                notes = tuple(f"one is at {each.block.name.span}" for each in found)
                message = f"two used files define the block `{name}`"
                raise mistake("defined-twice", message, span, "rename one of them", notes=notes)
            return found[0]
        if not self.has(name):
            meant = self._meant(name)
            help = "`cnndsl layers` lists the layers, and `--plugin FILE.py` adds your own"
            help = f"did you mean `{meant}`?" if meant else help
            if name.lower() in zoo.names():
                help = f'a zoo network is a stage as `network "{zoo.PREFIX}{name.lower()}"`'
            elif name.lower() == "each":
                help = "a branch for each item is written `each n in [16, 32] { … }`"
            raise mistake("unknown-layer", f"there is no layer or block `{name}`", span, help)
        try:
            return self.layers[name if name in self.layers else name.lower()]
        except Error as error:
            raise mistake("layer-failed", error.message, span, error.help) from error

    def _meant(self, name: str) -> str | None:
        if any(label.text == name for label in labels_in(self.module.file.statements)):
            return f"@{name}"
        glued = re.fullmatch(r"(\D+)(\d+(?:x\d+)*)", name)  # as in `conv5x5`
        if glued and self.has(glued[1]):
            return f"{glued[1]} {glued[2]}"
        return suggest(name, [*self.module.blocks, *self.layers, "input", "outputs", *_STATEMENTS])


def slots_of(callee: Layer | Definition) -> list[Slot]:
    if isinstance(callee, Definition):
        return [Slot(each.name.text, each.default is None) for each in callee.block.parameters]
    return _layer_slots(callee)


@cache
def _layer_slots(layer: Layer) -> list[Slot]:
    return [
        Slot(each.name, each.required, not each.keyword_only, _words(each.annotation))
        for each in layer.parameters
    ]


def _words(annotation: object) -> tuple[str, ...] | None:
    return None if annotation is str else tuple(choices(annotation))


def check_branches(stage: syntax.Stage, wanted: bool) -> None:
    name = stage.name.text
    if wanted and not stage.branches:
        help = f"write them in braces, as in `{name} {{ id, conv 3 n=8 pad=same }}`"
        raise mistake("too-few-branches", f"`{name}` needs branches", stage.head, help)
    if not wanted and stage.branches is not None:
        help = "join branches with `add`, `mul` or `concat`; define a block with `block`"
        raise mistake("unexpected-branches", f"`{name}` takes no branches", stage.head, help)


def match(
    stage: syntax.Stage, slots: list[Slot], callees: Callees, values: Container[str]
) -> dict[str, syntax.Argument]:
    """Each argument, by the name of its parameter. `values` holds the names that are defined."""
    matched: dict[str, syntax.Argument] = {}
    names = {"caption": _CAPTION} | {slot.name.lower(): slot.name for slot in slots}
    names |= {slot.name: slot.name for slot in slots}
    free = (slot for slot in slots if slot.positional)
    after_named = False
    for argument in stage.arguments:
        if argument.name is None:
            slot = None if after_named else next(free, None)
            _check_bare_word(argument.value, stage, slot, names, callees, values)
            if slot is None:
                _check_not_indexed(stage)
                # A block takes any word, so the stage that one began shows only in the surplus.
                for word in (each.value for each in matched.values() if each.name is None):
                    _check_bare_word(word, stage, None, names, callees, values)
                raise _too_many(stage, argument, slots, after_named)
            name = slot.name
        else:
            after_named = True
            name = names.get(argument.name.text) or names.get(argument.name.text.lower(), "")
            if not name:
                raise _unknown_argument(stage, argument.name, slots)
        if matched.setdefault(name, argument) is not argument:
            _check_not_indexed(stage)
            help = f"it is already given as `{matched[name].span.text[:40]}`"
            name = "caption" if name == _CAPTION else name
            raise mistake("bad-argument", f"`{name}` is given twice", argument.span, help)
    for slot in slots:
        if slot.required and slot.name not in matched:
            message = f"`{stage.name.text}` needs `{slot.name}`"
            raise mistake("missing-argument", message, stage.head, _usage(stage, slots))
    return matched


def caption(arguments: Mapping[str, syntax.Argument], evaluator: Evaluator) -> str | None:
    """The text for figures, which any stage takes unless it has a parameter of that name."""
    if _CAPTION not in arguments:
        return None
    written = arguments[_CAPTION].value
    text = evaluator.value(written)
    if isinstance(text, BareWord) or not isinstance(text, str | None):
        help = f'write `caption="{written.span.text[:40]}"`'
        raise mistake("bad-argument", "`caption` must be text in quotes", written.span, help)
    return text


def missing_pipe(word: Span) -> SourceError:
    help = f"write `| {word.text}` to chain it, or between branches `, {word.text}`"
    return mistake("missing-pipe", f"a `|` is missing before `{word.text}`", word, help)


def _check_not_indexed(stage: syntax.Stage) -> None:
    """`widths[0]` parses as two arguments, a name and a list."""
    for one, following in pairwise(each.span for each in stage.arguments):
        touch = (one.end_line, one.end_column) == (following.line, following.column)
        if touch and following.text.startswith("[") and re.search(r"[^\W\d]\d*$", one.text[-40:]):
            raise indexed(following)


def _check_bare_word(
    word: syntax.Expression,
    stage: syntax.Stage,
    slot: Slot | None,
    parameters: Container[str],
    callees: Callees,
    values: Container[str],
) -> None:
    """An undefined word among the arguments is often a slip in the punctuation around it."""
    if not isinstance(word, syntax.Name) or word.text in values:
        return
    text = word.text.lower()
    if slot and (slot.words is None or text in slot.words):
        return
    following = [each for each in stage.arguments if each.span[1:3] > word.span[1:3]]
    if text in parameters and following and following[0].name is None:
        help = f"write `{text}={following[0].span.text[:40]}`"
        raise mistake("syntax", f"an `=` is missing after `{word.text}`", word.span, help)
    if callees.has(text) or text == "outputs":
        raise missing_pipe(word.span)
    if re.fullmatch(r"x\d*", text):
        raise mistake("syntax", "a size has no spaces in it", word.span, "write it as in `5x5`")


def _too_many(
    stage: syntax.Stage, argument: syntax.Argument, slots: list[Slot], after_named: bool
) -> SourceError:
    if after_named:
        message = "a positional argument follows a named one"
    else:
        most = sum(slot.positional for slot in slots)
        message = f"`{stage.name.text}` takes {f'at most {most}' if most else 'no'} positional "
        message += "argument" if most == 1 else "arguments"
    kind = stage.name.text.lower()
    notes: tuple[str, ...] = ()
    help = _usage(stage, slots)
    if kind == "input" and not after_named:
        help = "write the shape as in `input 224x224x3`"
    elif not slots and isinstance(argument.value, syntax.Sequence):
        help = f"branches go in braces, as in `{kind} {{ id, conv 3 n=8 pad=same }}`"
    elif kind in _GIVEN_INPUTS_IN_PYTORCH and not after_named:
        notes = ("a layer works out the size of its input, so that is never written",)
    return mistake("too-many-arguments", message, argument.span, help, notes=notes)


def _unknown_argument(stage: syntax.Stage, name: syntax.Name, slots: list[Slot]) -> SourceError:
    meant = suggest(name.text, [*(slot.name for slot in slots), "caption"])
    help = f"did you mean `{meant}`?" if meant else _usage(stage, slots)
    if name.text.lower() == "activation":
        help = "an activation is a stage of its own, as in `conv 3 n=16 | relu`"
    elif stage.name.text.lower() == "network" and name.text.lower() in ("pretrained", "weights"):
        help = "pass `--pretrained` to the command, or `pretrained=True` in Python"
    elif stage.name.text.lower() == "avgpool" and name.text.lower().startswith(("out", "adapt")):
        help = "to pool to a given size, write `resize 3 mode=area`"
    message = f"`{stage.name.text}` has no argument `{name.text}`"
    return mistake("unknown-argument", message, name.span, help)


def _usage(stage: syntax.Stage, slots: list[Slot]) -> str:
    words = (slot.name.upper() if slot.positional else f"{slot.name}=…" for slot in slots[:12])
    return f"write `{' '.join([stage.name.text, *words])}`"
