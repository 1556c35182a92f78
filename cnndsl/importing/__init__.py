"""What every importer needs, from another format's operators to a `.cnn` file and its weights.

An importer adds a stage to `Stages` for each layer that it reads, by itself or through `operators`.
`simplify` rewrites the stages as a person would have written them, and `write_network` gives the
text with its weights.
"""

from cnndsl.frontend.input_shapes import GivenShapes, whole_shape
from cnndsl.importing.rewrites import simplify
from cnndsl.importing.stages import ModuleCall, Stage, Stages, Unsupported, require
from cnndsl.importing.writing import write_network, write_source

__all__ = [
    "GivenShapes",
    "ModuleCall",
    "Stage",
    "Stages",
    "Unsupported",
    "require",
    "simplify",
    "whole_shape",
    "write_network",
    "write_source",
]
