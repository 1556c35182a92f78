"""The ATen operators that have layers of their own. PyTorch decomposes the others into these."""

from cnndsl_plugins.pretrained.from_torch.operators import (
    arithmetic,
    movement,
    normalization,
    products,
    windows,
)

OPERATORS = {
    name: translator
    for module in (arithmetic, movement, normalization, products, windows)
    for name, translator in module.OPERATORS.items()
}
