"""Lays the nested stages out as the text of a `.cnn` file."""

from itertools import takewhile

from cnndsl.frontend.input_shapes import probably_meant
from cnndsl.importing.stages import Stage, Stages
from cnndsl.importing.text.blocks import Block, Blocks
from cnndsl.importing.text.classes import Classes
from cnndsl.importing.text.each import with_each
from cnndsl.importing.text.labels import choose_labels
from cnndsl.importing.text.loops import with_loops, with_repeats
from cnndsl.importing.text.modules import gather_modules
from cnndsl.importing.text.nesting import Chain, Item, Line, layers_in, nest
from cnndsl.importing.text.parameters import is_positional
from cnndsl.importing.text.sharing import Ties
from cnndsl.importing.text.spelling import positional, spell, spell_stage
from cnndsl.language.diagnostics import Source
from cnndsl.language.format import format_source
from cnndsl.ops import show_shape

_WIDTH = 96
# In a long chain, layers of these families stay on the line of the layer before them.
_TRAILING = ("activation", "normalization", "pooling", "shape")
_CONTROL = ("repeat", "for", "each", "if")


def write_text(stages: Stages, origin: str) -> tuple[str, list[Stage]]:
    """Also gives the stages in the order that the text runs them."""
    ties, found = Ties(stages), Blocks(stages.layers)
    classes = Classes(gather_modules(stages), found)
    lines = nest(stages)
    for line in lines:
        classes.resolve(line.chain)
    layers = layers_in([item for line in lines for item in line.chain.items])
    _shorten(stages, lines, ties, found)
    made = found.made
    writer = _Writer(made, choose_labels(stages, lines, made))
    notes = [f"Imported from {origin!a}.", *stages.notes]
    shared_last = sorted(made.values(), key=lambda block: block.shared)
    parts = ["\n".join(map(_comment, notes)), *map(writer.block, shared_last)]
    inputs = list(stages.inputs.values())
    body = [_input(each, writer.labels[each] if len(inputs) > 1 else None) for each in inputs]
    current = inputs[0] if len(inputs) == 1 else None
    for line in lines:
        body += writer.chain(line.chain, current, 0)
        current = line.end
        if current in writer.labels:
            body[-1] += f" as {writer.labels[current]}"
    if stages.outputs != [current]:
        references = ", ".join(f"@{writer.labels[each]}" for each in stages.outputs)
        body.append(f"outputs {{ {references} }}")
    return format_source(Source(origin, "\n\n".join([*parts, "\n".join(body)]))), layers


def _shorten(stages: Stages, lines: list[Line], ties: Ties, found: Blocks) -> None:
    """Bring in shared blocks, then other blocks and loops."""
    chains = [line.chain for line in lines]
    stages.notes += ties.notes
    found.make(ties.runs(chains), shared=True)
    # An output's last layer stays outside blocks, so that the output's label is its name.
    named = set(stages.outputs) if len(stages.outputs) > 1 else set()
    ends = [line.chain for line in lines if line.end in named]
    held = [chain.items.pop() if chain.items[-1].stage else Item("id", {}) for chain in ends]
    chains += [branch for item in held for branch in item.branches]
    literal = [each.body for each in found.made.values() if each.shared and not each.parameters]
    found.find(chains + literal)
    for chain in (*chains, *(each.body for each in found.made.values())):
        chain.items = with_repeats(chain.items)
    for chain in (*(line.chain for line in lines), *literal):
        chain.items = with_loops(chain.items, found)
    for chain, item in zip(ends, held, strict=True):
        chain.items.append(item)


def _comment(note: str) -> str:
    """A note may quote the source's names, and a line end in one would start a statement."""
    return "# " + "".join(each if each.isprintable() else ascii(each)[1:-1] for each in note)


def _input(stage: Stage, label: str | None) -> str:
    words = ["input", show_shape(stage.shape), *["dims=1"] * (stage.dims == 1)]
    words += [f"{name}={spell(value)}" for name, value in stage.arguments.items()]
    words += ["as", label] if label else []
    return " ".join(words) + "  # allow: channels-first" * bool(probably_meant(stage.shape))


class _Writer:
    def __init__(self, made: dict[str, Block], labels: dict[Stage, str]) -> None:
        self.made, self.labels = made, labels

    def block(self, block: Block) -> str:
        parameters = [n if d is None else f"{n}={d}" for n, d in block.parameters.items()]
        head = " ".join(["shared block" if block.shared else "block", block.name, *parameters, "{"])
        return "\n".join([head, *self.chain(block.body, None, 1), "}"])

    def chain(
        self, chain: Chain, current: Stage | None, depth: int, branch: bool = False
    ) -> list[str]:
        """The chain's lines, not yet indented. In a branch, each later one starts with `|`."""
        lines = []
        if chain.start and (chain.start is not current or (branch and current in self.labels)):
            lines.append(f"@{self.labels[chain.start]}")
        room, joinable, in_head = _WIDTH - 2 * depth, True, False
        is_short = sum(len(self._head(each)) + 3 for each in chain.items) <= room
        for index, item in enumerate(chain.items):
            first, *rest = self._item(item, current, depth)
            if item.kind.startswith("as "):
                lines[-1], joinable = f"{lines[-1]} {first}", False
                continue
            if item.kind.startswith("@") or (item.kind in _CONTROL and not branch):
                trails = index == 0
            elif branch or (depth and is_short) or (index and chain.items[index - 1].is_label):
                trails = index == 0 or branch or not item.branches
            elif item.arguments.get("size") == "global":
                trails, in_head = False, True  # a classifier's head gets a line of its own
            else:
                light = self._is_light(item)
                trails = index == 0 or light or (in_head and item.family == "dense")
                in_head = in_head and light
            # A layer moves to the next line along with those that trail it.
            after = takewhile(self._is_light, chain.items[index + 1 :])
            length = len(first) + 3 + sum(len(self._head(each)) + 3 for each in after)
            length = len(first) + 3 if self._is_light(item) or length > room else length
            if lines and joinable and trails and not rest and len(lines[-1]) + length <= room:
                lines[-1] += f" | {first}"
            else:
                lines += [f"| {first}" if branch and lines else first, *rest]
            joinable = not rest and (branch or item.kind not in _CONTROL)
        return lines or ["id"]

    def _is_light(self, item: Item) -> bool:
        """A layer that stays with the one before it, as do `id` and a parameter's activation."""
        return item.family in _TRAILING or not (
            item.stage or item.branches or item.kind in self.made
        )

    def _item(self, item: Item, current: Stage | None, depth: int) -> list[str]:
        head, room = self._head(item), _WIDTH - 2 * depth
        if not item.branches:
            return [head]
        merges = item.kind not in _CONTROL
        chains = with_each(item.branches)
        branches = [self.chain(each, current, depth + 1, merges) for each in chains]
        short = f"{head} {{ {', '.join(lines[0] for lines in branches)} }}"
        if len(short) <= room and all(len(lines) == 1 for lines in branches):
            return [short]
        for lines in branches[:-1]:
            lines[-1] += ","
        return [f"{head} {{", *(line for lines in branches for line in lines), "}"]

    def _head(self, item: Item) -> str:
        if item.kind in _CONTROL:
            return " ".join([item.kind, *item.arguments.values()])
        if item.stage:
            return spell_stage(item.stage.layer, item.arguments)
        words = [
            positional(value) if is_positional(name) else f"{name}={value}"
            for name, value in item.arguments.items()
            if value != self.made[item.kind].parameters[name]
        ]
        return " ".join([item.kind, *words])
