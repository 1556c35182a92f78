"""What every importer needs: stages → simpler stages → nested branches → blocks → text and weights.

An importer adds a stage to `Stages` for each layer that it reads. `simplify` rewrites them as a
person would have written them, and `write_network` gives the `.cnn` text with its weights.
"""

from cnndsl.frontend.input_shapes import GivenShapes, whole_shape
from cnndsl.importing.axes import Order, Value, channels_first, inverse, permuted, unchanged
from cnndsl.importing.rewrites import simplify
from cnndsl.importing.stages import ModuleCall, Stage, Stages
from cnndsl.importing.writing import write_network, write_source

__all__ = [
    "GivenShapes",
    "ModuleCall",
    "Order",
    "Stage",
    "Stages",
    "Value",
    "channels_first",
    "inverse",
    "permuted",
    "simplify",
    "unchanged",
    "whole_shape",
    "write_network",
    "write_source",
]
