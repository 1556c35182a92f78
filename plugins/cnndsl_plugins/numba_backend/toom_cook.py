"""Winograd's matrices: y = Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A gives `outputs`² results of a convolution.

Filter and input are read as polynomials, and multiplied at a few points in place of tap by tap.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyfromroots, polyval

from cnndsl.ops import Array

# Infinity is the last point. These lose less to rounding than the usual ±1 and ±2.
POINTS = {
    3: (0, 1),
    4: (0, 1, -1),
    6: (0, 0.625, -0.625, 1.5, -1.5),
    10: (0, 0.375, -0.375, 0.8125, -0.8125, 1.25, -1.25, 2.75, -2.75),
}


@dataclass(frozen=True)
class Scheme:
    outputs: int
    taps: int
    stride: int = 1
    axes: int = 2  # how many of the last it transforms; along one, y = Aᵀ[G g ⊙ Bᵀ d]

    @property
    def side(self) -> int:
        """Of the input patch, and of the square of points."""
        return (self.outputs - 1) * self.stride + self.taps

    @property
    def points(self) -> int:
        return int(self.side**self.axes)

    @property
    def survives_rounding(self) -> bool:
        """Whether its points may be held in 16 bits."""
        return self.side <= 6

    @property
    def name(self) -> str:
        return f"F({self.outputs},{self.taps})" + ("" if self.stride == 1 else f"/{self.stride}")

    def routine(self, role: str) -> str:
        """The name of one of this scheme's compiled transforms."""
        return f"{role}_{self.outputs}_{self.taps}_{self.stride}_{self.axes}"

    def matrices(self) -> tuple[Array, Array, Array]:
        """Bᵀ, G and A, each with a row per point.

        With a stride, each phase of the pixels meets only one phase of the taps, at stride 1.
        """
        inputs, filters, outputs = [], [], []
        for phase in range(self.stride):
            taps = np.eye(self.taps)[phase :: self.stride]
            for_inputs, for_filters, for_outputs = _toom_cook(self.outputs, len(taps))
            inputs.append(for_inputs @ np.eye(self.side)[phase :: self.stride])
            filters.append(for_filters @ taps)
            outputs.append(for_outputs)
        return np.vstack(inputs), np.vstack(filters), np.vstack(outputs)


def _toom_cook(outputs: int, taps: int) -> tuple[Array, Array, Array]:
    if taps == 1:
        return np.eye(outputs), np.ones((outputs, 1)), np.eye(outputs)
    points = POINTS[outputs + taps - 1]

    def powers(count: int) -> Array:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    # For each point, the polynomial that is zero at all the others.
    vanishing = [polyfromroots([other for other in points if other != each]) for each in points]
    inputs = np.array([*(np.append(each, 0) for each in vanishing), polyfromroots(points)])
    scales = np.array([*map(polyval, points, vanishing), 1])
    return inputs, powers(taps) / scales[:, None], powers(outputs)


SCHEMES = (
    *(Scheme(2, 3), Scheme(4, 3), Scheme(2, 5), Scheme(2, 3, 2)),
    # Rounding errors multiply from axis to axis, so one axis can afford ten points.
    *(Scheme(11 - taps, taps, axes=1) for taps in (2, 3, 4, 5, 7)),
    Scheme(4, 3, axes=1),
)
UNTRANSFORMED = Scheme(1, 1)  # along any other axis
ON_THE_FLY_SCHEME = Scheme(4, 3)  # the one whose filters can be transformed as they are used
