"""Four filters give four maps. Run `python stack.py`; it writes stack.png in the current folder."""

from pathlib import Path

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

import cnndsl

HERE = Path(__file__).parent
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#AA4499")

house = np.loadtxt(HERE / "house.txt")
model = cnndsl.load(HERE / "bars.cnn", input_shape=(*house.shape, 1))
filters = np.reshape(model.graph.nodes["conv1"]["arguments"]["filter"], (-1, 3, 3))
maps = model.activations(house[None, ..., None])["simple"][0]

figure = Figure(figsize=(8, 4.6))
axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 128), ylim=(0, 73.6), frame_on=False)
axes.set(xticks=[], yticks=[])


def square(values, x, y, side, colour):
    """Centred on (x, y), from white for the least value to the colour for the largest."""
    shades = LinearSegmentedColormap.from_list("", ["white", colour])
    edges = np.linspace(-side / 2, side / 2, len(values) + 1)
    axes.pcolormesh(x + edges, y - edges, values, cmap=shades, zorder=2)
    axes.fill(x + edges[[0, -1, -1, 0]], y + edges[[0, 0, -1, -1]], fill=False, ec=colour, zorder=2)


def arrow(start, end, colour):
    axes.annotate("", end, start, arrowprops={"arrowstyle": "->", "color": colour})


square(house, 12, 32, 20, "black")
for at in reversed(range(len(filters))):
    y, colour = 56 - 15.8 * at, COLOURS[at]
    arrow((22.5, 36 - 2.7 * at), (34.5, y), colour)
    for (row, column), weight in np.ndenumerate(filters[at]):
        box = {"boxstyle": "square", "fc": colour if weight > 0 else "white", "ec": "none"}
        place = (37 + 3.8 * column, y + 3.8 - 3.8 * row)
        ink = "white" if weight > 0 else "black"
        axes.text(
            *place, f"{weight:g}".replace("-", "−"), ha="center", va="center", c=ink, bbox=box
        )
    arrow((47.5, y), (61, y), colour)
    square(maps[..., at], 69, y, 14.5, colour)
    square(maps[..., at], 110 - 4 * at + 4, 38 - 4 * at, 17, colour)
arrow((79, 32), (91, 32), "black")

size = "x".join(map(str, maps.shape[:2]))
titles = {
    12: f"1 image\n{len(house)}x{len(house)}x1",
    41: f"{len(filters)} filters\neach 3x3x1",
    69: f"{len(filters)} maps, after relu\neach {size}",
    108: f"stacked, as one output\n{size}x{len(filters)}",
}
for x, title in titles.items():
    axes.text(x, 72, title, ha="center", va="top", size=11)
figure.savefig("stack.png", dpi=100)
