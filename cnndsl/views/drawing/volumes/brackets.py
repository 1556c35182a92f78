"""How blocks and loops look in the volumes style: brackets under their solids."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from cnndsl.views.drawing.boxes import Group
from cnndsl.views.drawing.look import SHARED_FRAME, Look
from cnndsl.views.drawing.scene import Scene, polygon
from cnndsl.views.drawing.text import MUTED, Text, lines_size
from cnndsl.views.drawing.volumes.labels import fitted, group_title
from cnndsl.views.drawing.volumes.rows import Row

_TICK = 3
_GAP = 19  # the widest between two columns

# A line that runs up or down: its x, and its first and last lane.
Vertical = tuple[float, float, float]


@dataclass(eq=False)
class Bracket:
    columns: list[int]
    lane: float  # between the lowest lane of its members and the next
    ends: tuple[float, float]
    ticks: tuple[bool, bool]  # an end where the group goes on in another row has none
    lines: list[Text]
    middle: float  # of its title
    span: tuple[float, float]  # with its title
    color: str

    @property
    def height(self) -> float:
        return _TICK + 1.5 + lines_size(self.lines).imag

    def paint(self, scene: Scene, top: float) -> None:
        left, right = (complex(x, top + _TICK) for x in self.ends)
        points = [left - _TICK * 1j] * self.ticks[0] + [left, right]
        scene.paths.append(polygon(points + [right - _TICK * 1j] * self.ticks[1], None, self.color))
        scene.write(self.lines, complex(self.middle, top + _TICK + 1.5))


def groups_in(row: Row, bracketed: Collection[Group]) -> dict[Group, list[tuple[int, int, int]]]:
    """For each member of a group: its column, its lane, and how many groups lie inside."""
    members = defaultdict(list)
    for index, column in enumerate(row.columns):
        for cell in (cell for cell in column.cells if not cell.is_dummy):
            for inner, group in enumerate(
                reversed([it for it in cell.box.groups if it in bracketed])
            ):
                members[group].append((index, cell.lane, inner))
    return members


def brackets_of(
    row: Row,
    bracketed: Collection[Group],
    verticals: Sequence[Vertical],
    before: Collection[Group],
    after: Collection[Group],
    look: Look,
) -> Iterator[Bracket]:
    """The groups `before` and `after` have members in earlier and in later rows."""
    for group, members in groups_in(row, bracketed).items():
        indices, lanes, depths = zip(*members, strict=True)
        lane = max(lanes) + 1 - 1 / (max(depths) + 2)
        left, right = row.columns[min(indices)].left, row.columns[max(indices)].right
        title = group_title(group, look, group in before)
        cuts = sorted(x for x, top, foot in verticals if top < lane < foot)
        # A title keeps to its bracket, unless a word would have to be broken there.
        word = lines_size([it for line in title for it in line.wrapped(0)]).real
        for low, high in ((left, right), (row.columns[0].left, row.columns[-1].right)):
            stretches = pairwise([low - 4, *(x for x in cuts if low < x < high), high + 4])
            start, end = max(
                ((start + 4, end - 4) for start, end in stretches if start < right and end > left),
                key=lambda ends: min(ends[1], right + word) - max(ends[0], left - word),
            )
            if end - start >= word:
                break
        lines = fitted(title, min(end - start, max(right - left, word)))
        half = lines_size(lines).real / 2
        middle = min(max((left + right) / 2, start + half), end - half)
        span = min(left, middle - half), max(right, middle + half)
        # A title that reaches past its bracket keeps other titles out of the gaps that it enters.
        low, high = span[0] - _GAP * (span[0] < left), span[1] + _GAP * (span[1] > right)
        columns = [at for at, it in enumerate(row.columns) if it.right > low and it.left < high]
        ticks = (group not in before, group not in after)
        color = SHARED_FRAME if group.shared else MUTED
        yield Bracket(columns, lane, (left, right), ticks, lines, middle, span, color)
