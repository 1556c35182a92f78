"""How blocks and loops look in the volumes style: brackets under a row of solids."""

from itertools import groupby

from cnndsl.views.drawing.boxes import Group
from cnndsl.views.drawing.captions import title_parts
from cnndsl.views.drawing.scene import Scene, polygon
from cnndsl.views.drawing.solids import Solid
from cnndsl.views.drawing.text import MUTED, Text, lines_size

_TITLE_SIZE = 8.5


def make_room_for_titles(row: list[Solid]) -> None:
    """Widen the solids of a group whose title is longer than they are."""
    for level in reversed(range(max(len(solid.box.groups) for solid in row))):
        for group, members in _groups_at(level, row):
            widest = max(Text(part, _TITLE_SIZE).width for part in title_parts(group.title, 3))
            lack = max(widest - sum(solid.width for solid in members), 0)
            for solid in members:
                solid.width += lack / len(members)


def _groups_at(level: int, row: list[Solid]) -> list[tuple[Group, list[Solid]]]:
    runs = groupby(row, lambda solid: solid.box.groups[level : level + 1])
    return [(groups[0], list(members)) for groups, members in runs if groups]


def draw_brackets(scene: Scene, row: list[Solid], y: float) -> float:
    """Name each group under its volumes, the innermost highest. Returns how far down they go."""
    for level in reversed(range(max(len(solid.box.groups) for solid in row))):
        y += max(_draw_bracket(scene, *each, y) for each in _groups_at(level, row))
    return y


def _draw_bracket(scene: Scene, group: Group, members: list[Solid], y: float) -> float:
    left = members[0].center.real - members[0].width / 2
    right = members[-1].center.real + members[-1].width / 2
    corners = [complex(left, y), complex(left, y + 4), complex(right, y + 4), complex(right, y)]
    scene.paths.append(polygon(corners, None, MUTED))
    lines = [Text(group.title, _TITLE_SIZE)] if group.title else []
    if lines_size(lines).real > right - left:
        lines = [Text(part, _TITLE_SIZE) for part in title_parts(group.title, 3)]
    lines += [Text(f"×{group.times}", 9, bold=True)] * (group.times > 1)
    scene.write(lines, complex((left + right) / 2, y + 6))
    return lines_size(lines).imag + 8
