"""Lines up the bodies of a block's calls, as a diff does."""

from collections.abc import Hashable, Mapping, Sequence
from difflib import SequenceMatcher

from cnndsl_plugins.torch_source.loops import folded
from cnndsl_plugins.torch_source.templates import Line, skeleton
from cnndsl_plugins.torch_source.unit import Unit

Row = dict[Unit, Line]  # one line of the class, as each call that has it would write it


def stage_text(line: Line) -> str:
    return getattr(line.origin, "text", "")


def _length(lines: Sequence[Line]) -> int:
    return sum(len(skeleton(line.text)) for line in lines)


def aligned(bodies: Mapping[Unit, Sequence[Line]], in_constructor: bool) -> list[Row]:
    """Rows in such an order that each call's own lines keep theirs."""
    loops = {each for unit in bodies for each in unit.passes.items()}
    eager = len(loops) > len(dict(loops))  # a loop makes more passes in some calls
    # A name may stand for other stages in other calls, if some calls have fewer.
    by_name = in_constructor and len({tuple(unit.members) for unit in bodies}) == 1
    rows: list[tuple[Hashable, Row]] = []
    for unit, unrolled in sorted(bodies.items(), key=lambda it: (-len(it[1]), -_length(it[1]))):
        lines = folded(unrolled, in_constructor, eager)
        keys: list[Hashable] = [
            (skeleton(line.text), by_name or stage_text(line)) for line in lines
        ]
        matcher = SequenceMatcher(None, [key for key, _ in rows], keys, autojunk=False)
        merged = []
        for change, old_start, old_end, start, end in matcher.get_opcodes():
            merged += rows[old_start:old_end]
            if change != "equal":
                merged += [(key, {}) for key in keys[start:end]]
            added = merged[len(merged) - (end - start) :]
            for (_, row), line in zip(added, lines[start:end], strict=True):
                row[unit] = line
        rows = merged
    return [row for _, row in rows]
