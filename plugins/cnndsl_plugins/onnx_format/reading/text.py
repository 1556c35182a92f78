"""Lays the nested stages out as the text of a `.cnn` file."""

import re
from itertools import count

from cnndsl.frontend.input_shapes import probably_meant
from cnndsl.language.diagnostics import Source
from cnndsl.language.format import format_source
from cnndsl.language.parser import KEYWORDS
from cnndsl.ops import show_shape
from cnndsl_plugins.onnx_format.reading import blocks
from cnndsl_plugins.onnx_format.reading.nesting import Chain, Item, Line
from cnndsl_plugins.onnx_format.reading.parameters import is_positional
from cnndsl_plugins.onnx_format.reading.spelling import (
    positional,
    spell,
    spell_stage,
    spelled_arguments,
)
from cnndsl_plugins.onnx_format.reading.stages import LAYERS, Stage, Stages

_WIDTH = 96
# At the top level, layers of these families stay on the line of the layer before them.
_TRAILING = ("activation", "normalization", "pooling", "shape")


def write_text(stages: Stages, lines: list[Line], origin: str) -> str:
    named = set(stages.outputs) if len(stages.outputs) > 1 else set()
    made = _shorten(lines, named)
    writer = _Writer(made, _labels(stages, lines, made))
    notes = [f"Imported from {origin!a}.", *stages.notes]
    parts = ["\n".join(f"# {note}" for note in notes), *map(writer.block, made.values())]
    body, current = [_input(stages.input)], stages.input
    for line in lines:
        body += writer.chain(line.chain, current, 0)
        current = line.end
        if current in writer.labels:
            body[-1] += f" as {writer.labels[current]}"
    if named:
        references = ", ".join(f"@{writer.labels[each]}" for each in stages.outputs)
        body.append(f"outputs {{ {references} }}")
    return format_source(Source(origin, "\n\n".join([*parts, "\n".join(body)])))


def _shorten(lines: list[Line], named: set[Stage]) -> dict[str, blocks.Block]:
    """Spell every item's arguments, and bring in blocks and repeats."""
    chains = [line.chain for line in lines]
    for chain in (each for top in chains for each in blocks.every_chain(top)):
        for item in chain.items:
            item.arguments = spelled_arguments(item.kind, item.arguments)
    # An output's last layer stays outside blocks, so that the output's label is its name.
    held = [(line.chain, line.chain.items.pop()) for line in lines if line.end in named]
    chains += [branch for _, item in held for branch in item.branches]
    made = blocks.Blocks(chains).made
    for chain in (*chains, *(each.body for each in made.values())):
        blocks.fold_repeats(chain)
    for chain, item in held:
        chain.items.append(item)
    return made


def _input(stage: Stage) -> str:
    words = ["input", show_shape(stage.shape)]
    words += [f"{name}={spell(value)}" for name, value in stage.arguments.items()]
    return " ".join(words) + "  # allow: channels-first" * bool(probably_meant(stage.shape))


def _labels(stages: Stages, lines: list[Line], made: dict[str, blocks.Block]) -> dict[Stage, str]:
    """A label for each output of several, and for each stage that is read after others have run."""
    labels = {stages.input: "input"}
    if len(stages.outputs) > 1:
        for number, (stage, name) in enumerate(
            zip(stages.outputs, stages.output_names, strict=True), 1
        ):
            stem = name.lower().rstrip("0123456789_")
            plain = (
                re.fullmatch(r"[A-Za-z]\w{0,39}", name, re.ASCII) and name.lower() not in KEYWORDS
            )
            clashes = stem in {*LAYERS, *made, "input", "output", "skip"} or name in labels.values()
            labels.setdefault(stage, name if plain and not clashes else f"output{number}")
    wanted, current = set[Stage | None](), stages.input
    for line in lines:
        starts = [line.chain.start, *(each.start for each in line.chain.items[0].branches)]
        wanted.update(start for start in starts if start is not current)
        current = line.end
    numbers = count(1)
    for line in lines:
        if line.end in wanted and line.end not in labels:
            labels[line.end] = f"skip{next(numbers)}"
    return labels


class _Writer:
    def __init__(self, made: dict[str, blocks.Block], labels: dict[Stage, str]) -> None:
        self.made, self.labels = made, labels

    def block(self, block: blocks.Block) -> str:
        parameters = [n if d is None else f"{n}={d}" for n, d in block.parameters.items()]
        head = " ".join(["block", block.name, *parameters, "{"])
        return "\n".join([head, *self.chain(block.body, None, 1), "}"])

    def chain(
        self, chain: Chain, current: Stage | None, depth: int, branch: bool = False
    ) -> list[str]:
        """The chain's lines, not yet indented. In a branch, each later one starts with `|`."""
        lines = []
        if chain.start and (chain.start is not current or (branch and current in self.labels)):
            lines.append(f"@{self.labels[chain.start]}")
        room, joinable, in_head = _WIDTH - 2 * depth, True, False
        for index, item in enumerate(chain.items):
            first, *rest = self._item(item, current, depth)
            if depth:
                trails = index == 0 or branch or not item.branches
            elif item.arguments.get("size") == "global":
                trails, in_head = False, True  # a classifier's head gets a line of its own
            else:
                light = item.kind in LAYERS and LAYERS[item.kind].family in _TRAILING
                trails = index == 0 or light or (in_head and item.kind == "dense")
                in_head = in_head and light
            if lines and joinable and trails and not rest and len(lines[-1] + first) + 3 <= room:
                lines[-1] += f" | {first}"
            else:
                lines += [f"| {first}" if branch and lines else first, *rest]
            joinable = not rest
        return lines or ["id"]

    def _item(self, item: Item, current: Stage | None, depth: int) -> list[str]:
        head, room = self._head(item), _WIDTH - 2 * depth
        if not item.branches:
            return [head]
        merges = item.kind != "repeat"
        branches = [self.chain(each, current, depth + 1, merges) for each in item.branches]
        short = f"{head} {{ {', '.join(lines[0] for lines in branches)} }}"
        if len(short) <= room and all(len(lines) == 1 for lines in branches):
            return [short]
        for lines in branches[:-1]:
            lines[-1] += ","
        return [f"{head} {{", *(line for lines in branches for line in lines), "}"]

    def _head(self, item: Item) -> str:
        if item.kind == "repeat":
            return f"repeat {item.arguments['times']}"
        if item.kind not in self.made:
            return spell_stage(item.kind, item.arguments)
        words = [
            positional(value) if is_positional(name) else f"{name}={value}"
            for name, value in item.arguments.items()
            if value != self.made[item.kind].parameters[name]
        ]
        return " ".join([item.kind, *words])
