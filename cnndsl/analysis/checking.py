"""What `check` and the editor report: a source's errors, or else its lints."""

from collections.abc import Mapping

from cnndsl.analysis.lints import lint
from cnndsl.frontend.build import Analysis, examine
from cnndsl.frontend.input_shapes import GivenShapes, ShapeChoice
from cnndsl.language.diagnostics import Source
from cnndsl.network.layer import Layer
from cnndsl.ops import Shape


def analyse(
    source: Source,
    layers: Mapping[str, Layer],
    input_shape: GivenShapes | None = None,
    default_shape: tuple[Shape, str] | None = None,
) -> Analysis:
    """Like `build`, with lints as well. No text makes it raise."""
    analysis = examine(source, layers, ShapeChoice(input_shape, default_shape))
    if analysis.file and not analysis.errors:
        analysis.diagnostics += lint(analysis.file, analysis)
    return analysis
