"""Why CNNs exist. Run `python lesson.py`; it writes shift.png, moved.png and two pages.

An MLP and a CNN learn from clothes that always lie in the middle of the picture. Then they are
tested on clothes that have moved, which neither has seen.
"""

from pathlib import Path

import numpy as np
from PIL import Image

import cnndsl
from cnndsl.views.plots import plot_shifts

HERE = Path(__file__).parent
MARGIN = 8  # an empty border, so that a garment can move and stay whole

data = np.load(HERE.parent.parent / "fashion" / "subset.npz")
border = ((0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN))
x_train, x_test = np.pad(data["x_train"], border), np.pad(data["x_test"], border)
y_train, y_test, classes = data["y_train"], data["y_test"], data["classes"].tolist()

models, results = {}, {}
for name in ("mlp", "cnn"):
    models[name] = model = cnndsl.load(HERE / f"{name}.cnn")
    model.fit(x_train, y_train, classes=classes)
    results[name.upper()] = result = model.evaluate(x_test, y_test, shift=MARGIN)
    print(name, *(f"{accuracy:.2f}" for accuracy in result.shifts))
plot_shifts(results, "shift.png")


def is_right(name, images):
    return models[name](images).argmax(axis=1) == y_test


# The first garment that the MLP knows in the middle, and that only the CNN knows once it has moved.
moved = np.roll(x_test, MARGIN, axis=2)
first = np.argmax(is_right("mlp", x_test) & ~is_right("mlp", moved) & is_right("cnn", moved))
Image.fromarray(moved[first]).save("moved.png")
print("moved.png shows:", classes[y_test[first]])
for name, model in models.items():
    model.explain(f"{name}.html", "moved.png")
