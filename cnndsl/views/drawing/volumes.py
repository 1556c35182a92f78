"""The volumes style: each feature map as a solid, sized by its sides and its channels."""

from collections.abc import Iterable
from itertools import accumulate, chain, pairwise
from math import sqrt

from cnndsl.views.drawing.arcs import arc_heights, draw_arcs
from cnndsl.views.drawing.boxes import Box
from cnndsl.views.drawing.brackets import draw_brackets, make_room_for_titles
from cnndsl.views.drawing.lanes import Skip, lanes_of
from cnndsl.views.drawing.look import Look
from cnndsl.views.drawing.outline import scale_step
from cnndsl.views.drawing.scene import Path, Scene, rounded
from cnndsl.views.drawing.solids import Solid
from cnndsl.views.drawing.text import lines_size
from cnndsl.views.drawing.wrapping import wrapped

_GAP = 9  # between neighbours' labels
_PAGE_WIDTH = 1100  # up to here, nothing is wrapped
_MOST_IN_A_U = 60


def volumes_scene(boxes: list[Box], look: Look) -> Scene:
    lanes, skips = lanes_of(boxes)
    solids = _solids(list(chain.from_iterable(lanes)))
    *side_lanes, main = ({box: solids[box] for box in lane} for lane in lanes)
    _make_room_for_labels(solids, skips)
    levels = _levels_of_a_u(lanes[-1], [skip for skip in skips if skip.tail in main])
    side_rows = [row for lane in side_lanes for row in _place_in_rows(lane)]
    main_rows = _place_in_a_u(main, levels) if levels else _place_in_rows(main)
    rows = [[solids[box] for box in row] for row in (*side_rows, *main_rows)]
    for lane in side_lanes:  # the inputs stand one above another
        _move(lane.values(), main[lanes[-1][0]].center - next(iter(lane.values())).center)

    # A feed runs from the end of another input's lane down onto the main lane.
    ends, open_above = {lane[-1] for lane in lanes[:-1]}, set(main_rows[0] if levels else main)
    feeds = [it for it in skips if it.tail in ends and it.head in open_above and not it.lines]
    skips = [skip for skip in skips if skip.tail not in ends or skip not in feeds]
    _make_room_for_feeds(rows, {feed.head for feed in feeds}, list(main.values()) if levels else [])
    row_of = {solid.box: index for index, row in enumerate(rows) for solid in row}
    crossing: list[list[Skip]] = [[] for _ in rows]
    for skip in skips:
        for index in range(row_of[skip.tail], row_of[skip.head] + 1):
            crossing[index].append(skip)

    scene, top = Scene(), 0.0
    for row, row_skips in zip(rows, crossing, strict=True):
        arcs = arc_heights(row, row_skips)
        rise = max([each.rise for each in row] + [height for *_, height in arcs])
        for each in row:
            each.center += (top + rise) * 1j
            each.paint(scene)
        draw_arcs(scene, row, arcs, [solids[feed.head].center.real for feed in feeds])
        bottom = max(each.foot.imag for each in row)
        top = draw_brackets(scene, row, bottom + 6) + 14

    for before, after in pairwise(solids.values()):
        if before.box in after.box.inputs:
            rows_down = row_of[after.box] - row_of[before.box]
            _connect(scene, before, after, rows_down, bool(levels) and after.box in main)
    for feed in feeds:
        start, end = solids[feed.tail].outlet, solids[feed.head].top(leaving=False)
        scene.arrow(rounded([start, complex(end.real, start.imag), end], 26))
    return scene


def _solids(boxes: list[Box]) -> dict[Box, Solid]:
    """Signals, images and volumes each have a scale of their own."""
    largest: dict[int, int] = {}
    for box in boxes:
        largest[box.dims] = max((largest.get(box.dims, 1), *box.shape[:-1]))
    return {box: Solid(box, largest[box.dims]) for box in boxes}


def _move(solids: Iterable[Solid], distance: complex) -> None:
    for solid in solids:
        solid.center += distance


def _make_room_for_feeds(rows: list[list[Solid]], fed: set[Box], u: list[Solid]) -> None:
    """Move what is fed past the ends of the rows above, with the rest of its row or of the U."""
    clear = 0.0
    for row in rows:
        if first := next((solid for solid in row if solid.box in fed), None):
            line = u or row
            _move(line[line.index(first) :], max(clear - first.center.real, 0))
        clear = max(clear, row[-1].center.real + row[-1].width / 2 + 24)


def _make_room_for_labels(solids: dict[Box, Solid], skips: list[Skip]) -> None:
    """Widen the place where a skip lands, if the skip is shorter than its label."""
    ends = accumulate(solid.width + _GAP for solid in solids.values())
    centers = {box: end - solids[box].width / 2 for box, end in zip(solids, ends, strict=True)}
    for skip in sorted(skips, key=lambda skip: -lines_size(skip.lines).real):
        lack = lines_size(skip.lines).real + 24 - (centers[skip.head] - centers[skip.tail])
        if lack > 0:
            solids[skip.head].width += 2 * lack
            centers[skip.head] += lack


def _levels_of_a_u(shown: list[Box], skips: list[Skip]) -> dict[Box, int] | None:
    """How often each box has been halved, if the network grows back and its skips stay level."""
    levels = {shown[0]: 0}
    for before, box in pairwise(shown):
        levels[box] = levels[before] + scale_step(before.shape, box.shape)
    grows = any(levels[after] < levels[before] for before, after in pairwise(shown))
    level = all(levels[skip.tail] == levels[skip.head] for skip in skips)
    return levels if grows and skips and level and len(shown) <= _MOST_IN_A_U else None


def _place_in_a_u(solids: dict[Box, Solid], levels: dict[Box, int]) -> list[list[Box]]:
    free: dict[int, float] = {}  # where each level's last label ends
    x = 0.0
    for box, solid in solids.items():
        x = max(x, free.get(levels[box], -solid.width) + solid.width / 2)
        solid.center = x
        # The U itself shows the blocks, so only repeats and shared blocks keep a bracket.
        box.groups = tuple(group for group in box.groups if group.times > 1 or group.shared)
        for group in box.groups:
            group.title = group.title if group.shared else ""
        free[levels[box]] = x + solid.width / 2 + _GAP
    return [[box for box in solids if levels[box] == level] for level in sorted(free)]


def _place_in_rows(solids: dict[Box, Solid]) -> list[list[Box]]:
    reached = list(accumulate(solid.width + _GAP for solid in solids.values()))
    count = 1 if reached[-1] <= _PAGE_WIDTH else max(2, round(sqrt(reached[-1] / 330)))
    rows = wrapped(list(solids), reached, count)
    for row in rows:
        make_room_for_titles([solids[box] for box in row])
        x = 0.0
        for box in row:
            solids[box].center = x + solids[box].width / 2
            x += solids[box].width + _GAP
    return rows


def _connect(scene: Scene, before: Solid, after: Solid, rows_down: int, u_shaped: bool) -> None:
    if not rows_down:
        after.paint_feed(scene, before)
    elif u_shaped and rows_down > 0:
        scene.arrow(Path(before.foot, [(after.center - after.rise * 1j - 1j,)]))
    elif u_shaped:
        scene.arrow(Path(before.center - before.rise * 1j - 1j, [(after.foot,)]))
    else:
        end, start = before.center + before.width / 2 + 14, after.center - after.width / 2 - 14
        scene.paths.append(Path(before.outlet, [(end,)], dashed=True))
        scene.arrow(Path(start, [(after.inlet,)], dashed=True))
