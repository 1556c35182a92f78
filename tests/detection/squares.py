"""A toy set for detection: red and green squares on noise, and a small detector for it."""

import numpy as np

NETWORK = """let classes = 2
block unit stride { conv 3 n=16 stride=stride pad=1 bias=false | batchnorm | relu }
input 32x48x3 | unit 2 | unit 2 | unit 1 | unit 1 as fine | unit 2
detect classes { @fine, id }
"""


def squares(count, classes=2, seed=0):
    """Images, and rows of [left, top, right, bottom, class] for each. Some images have none."""
    random = np.random.default_rng(seed)
    x, y = random.integers(0, 60, (count, 32, 48, 3), np.uint8), []
    for image in x:
        y.append([])
        for half in np.flatnonzero(random.random(2) < 0.7):
            side, label = random.integers(8, 20), random.integers(classes)
            left, top = 24 * half + random.integers(24 - side), random.integers(32 - side)
            image[top : top + side, left : left + side, label] = 255
            y[-1].append([left, top, left + side, top + side, label])
    return x, y
