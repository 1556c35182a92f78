"""Why CNNs exist. Run `python lesson.py`; it writes shift.png, mlp.html and cnn.html.

An MLP and a CNN learn from clothes that always lie in the middle of the picture. Then they are
tested on clothes that have moved, which neither has seen.
"""

from pathlib import Path

import numpy as np

import cnndsl
from cnndsl.views.plots import plot_shifts

HERE = Path(__file__).parent
MARGIN = 8  # an empty border, so that a garment can move and stay whole

data = np.load(HERE.parent.parent / "fashion" / "subset.npz")
border = ((0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN))
x_train, x_test = np.pad(data["x_train"], border), np.pad(data["x_test"], border)
moved = np.roll(x_test[0], MARGIN, axis=1)

results = {}
for name in ("mlp", "cnn"):
    model = cnndsl.load(HERE / f"{name}.cnn")
    model.fit(x_train, data["y_train"])
    results[name.upper()] = result = model.evaluate(x_test, data["y_test"], shift=MARGIN)
    print(name, *(f"{accuracy:.2f}" for accuracy in result.shifts))
    model.explain(f"{name}.html", moved)
plot_shifts(results, "shift.png")
