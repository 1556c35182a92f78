"""The volumes style: each feature map as a solid, sized by its sides and its channels.

boxes → lanes (a grid) → rows, or a pyramid's → stacking → solids, brackets and arrows
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from cnndsl.views.drawing.boxes import Box, Group, last_consumers
from cnndsl.views.drawing.captions import layer_label, operands
from cnndsl.views.drawing.look import Look
from cnndsl.views.drawing.scene import Scene
from cnndsl.views.drawing.text import reworded
from cnndsl.views.drawing.volumes.arrows import Arrows, verticals
from cnndsl.views.drawing.volumes.brackets import brackets_of, groups_in
from cnndsl.views.drawing.volumes.labels import Density, box_label, bracketed_groups, padding
from cnndsl.views.drawing.volumes.lanes import grids
from cnndsl.views.drawing.volumes.pyramid import pyramid
from cnndsl.views.drawing.volumes.rows import Row, columns_of, route_skips_on_top, wrap
from cnndsl.views.drawing.volumes.solids import Solid
from cnndsl.views.drawing.volumes.stacking import Skyline

_SCREEN_WIDTH = 800  # of a figure with no given width
_COLUMN = 300  # a narrower figure is always compact
_MOST_IN_A_PYRAMID = 90  # boxes
_AIR = {"roomy": 3, "compact": 3, "tight": 0}  # beside a label, so that two do not read as one

Solids = Mapping[Box, Solid]


def volumes_scene(boxes: list[Box], look: Look) -> Scene:
    """The best arrangement that fits the page; failing that, the smallest."""
    for scene in chain(_pyramids(boxes, look), _wrapped(boxes, look)):
        if look.holds(scene.bounds()[1]):
            break
    return scene


def pyramids_first(outlines: Iterable[list[Box]], look: Look) -> list[list[Box]]:
    """A U or a pyramid says more about a network than its open blocks do."""

    def is_pyramid(boxes: list[Box]) -> bool:
        return any(look.holds(scene.bounds()[1]) for scene in _pyramids(boxes, look))

    return sorted(outlines, key=is_pyramid, reverse=True)


def _pyramids(boxes: list[Box], look: Look) -> Iterator[Scene]:
    room = look.room if look.width else 1.4 * _SCREEN_WIDTH
    sizes = _sizes(look, roomy=not look.width) if len(boxes) <= _MOST_IN_A_PYRAMID else []
    for solids in (_solids(boxes, look, *size) for size in sizes):
        if rows := pyramid(solids, room):
            yield _painted(rows, solids, look)


def _wrapped(boxes: list[Box], look: Look) -> Iterator[Scene]:
    room = look.room if look.width else _SCREEN_WIDTH
    few = 1.3 if len(boxes) * 50 < room else 1  # a short network has room for larger solids
    choices = []
    for scale, density in _sizes(look, roomy=room > _COLUMN)[: 3 if look.width else 1]:
        solids = _solids(boxes, look, scale * few, density)
        (grid,) = grids(dict.fromkeys(solids, 0))
        choices.append((wrap(columns_of(grid, solids), room), solids))
    for rows, solids in sorted(choices, key=lambda choice: len(choice[0]) > 1):  # one row is best
        yield _painted(rows, solids, look)


def _sizes(look: Look, roomy: bool) -> list[tuple[float, Density]]:
    """Scales for the solids, each with a form for the labels, from the largest down."""
    scale = min(look.room / _SCREEN_WIDTH, 1) ** 0.45
    first: Density = "roomy" if roomy else "compact"
    return [(scale, first), (scale * 0.8, "compact"), (scale * 0.65, "tight")]


def _solids(boxes: list[Box], look: Look, scale: float, density: Density) -> Solids:
    """Signals, images and volumes each have a scale of their own."""
    outputs = [box for box in boxes if box.role == "title"]
    boxes = [box for box in boxes if box.role != "title"]
    # An output needs no mark where a named path ends, or the only one.
    read = last_consumers(boxes)
    titles = {
        end: box.title
        for box in outputs
        for end in box.inputs
        if end in read or (outputs[1:] and not any(map(layer_label, end.layers)))
    }
    largest: dict[int, int] = {}
    for box in boxes:
        largest[box.dims] = max((largest.get(box.dims, 1), *box.shape[:-1]))
    bracketed = bracketed_groups(boxes)
    labels = {box: box_label(box, bracketed, titles.get(box), look, density) for box in boxes}
    solids = {box: Solid(box, labels[box], largest[box.dims], scale, look) for box in boxes}
    for box in boxes:
        solids[box].width += _AIR[density]
        if box.main and padding(box.main):
            solids[box.inputs[0]].pad_for(solids[box])
    return solids


def _name_operands(rows: list[Row], solids: Solids) -> None:
    """Call the branches of a difference or a quotient by where they come from."""
    cells = [(at, it) for at, row in enumerate(rows) for each in row.columns for it in each.cells]
    homes = {cell.box: (at, cell) for at, cell in cells if not cell.is_dummy}
    for box, (row, cell) in homes.items():
        if counted := operands(box.main):
            lanes = {source.box: (row, source.lane) for source in cell.inputs}
            places = [lanes.get(it, (homes[it][0], 0)) for it in dict.fromkeys(box.inputs)]
            words = dict(zip(counted, operands(box.main, places, ("upper", "lower")), strict=True))
            solids[box].lines = reworded(solids[box].lines, words)


def _painted(rows: list[Row], solids: Solids, look: Look) -> Scene:
    scene, bracketed = Scene(), bracketed_groups(list(solids))
    before: set[Group] = set()
    after = Counter(group for row in rows for group in groups_in(row, bracketed))
    skyline = Skyline()
    _name_operands(rows, solids)
    for row in rows:
        route_skips_on_top(row, solids)
        after -= Counter(own := groups_in(row, bracketed).keys())
        brackets = list(brackets_of(row, bracketed, verticals(row), before, after, look))
        before |= own
        skyline.add(row, brackets, solids)
        for bracket in brackets:
            bracket.paint(scene, skyline.ys[bracket])
        for column in row.columns:
            for cell in (cell for cell in column.cells if not cell.is_dummy):
                solids[cell.box].center = complex(column.x, skyline.ys[cell])
                solids[cell.box].paint(scene)
    Arrows(rows, solids, skyline).paint(scene)
    return scene
