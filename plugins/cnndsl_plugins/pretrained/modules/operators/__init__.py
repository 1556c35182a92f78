"""The ATen operators that have layers of their own. PyTorch decomposes the others into these."""

from cnndsl_plugins.pretrained.modules.call import Translator
from cnndsl_plugins.pretrained.modules.operators import (
    arithmetic,
    movement,
    normalization,
    products,
    windows,
)

OPERATORS: dict[str, Translator] = (
    arithmetic.OPERATORS
    | movement.OPERATORS
    | normalization.OPERATORS
    | products.OPERATORS
    | windows.OPERATORS
)
