"""Rebuild the gallery's images: `python docs/build_gallery.py`."""

from pathlib import Path

import cnndsl
from cnndsl import zoo

DOCS = Path(__file__).resolve().parent
EXAMPLES, IMAGES = DOCS.parent / "examples", DOCS / "images"


def draw_gallery() -> None:
    paths = {name: zoo.PREFIX + name for name in zoo.names()}
    paths["inception"] = str(EXAMPLES / "inception.cnn")
    for name, path in paths.items():
        model = cnndsl.load(path, backend="numpy")
        model.draw(IMAGES / f"{name}-graph.svg")
        model.draw(IMAGES / f"{name}-volumes.svg", "volumes", width="17cm")
        if name == "resnet18":
            model.draw(IMAGES / "resnet18-graph-right.svg", direction="right", width="17cm")
        if name == "vgg16":
            model.draw(IMAGES / "vgg16-column.svg", width="8.5cm", font="serif", legend=True)
    fashion = cnndsl.load(EXAMPLES / "fashion" / "fashion.cnn", backend="numpy")
    boot = EXAMPLES / "fashion" / "samples" / "ankle_boot.png"
    fashion.draw(IMAGES / "fashion-image.svg", "volumes", width="17cm", legend=True, image=boot)


if __name__ == "__main__":
    draw_gallery()
