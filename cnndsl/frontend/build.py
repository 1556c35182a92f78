"""From source text to a checked Network, or to the diagnostics that say why not."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from cnndsl.frontend.calls import Callees, missing_pipe
from cnndsl.frontend.constant_outputs import constant_outputs
from cnndsl.frontend.expand import Expansion
from cnndsl.frontend.habits import Swapped, arithmetic_on_stages
from cnndsl.frontend.input_shapes import (
    FROM_FILE,
    GivenShapes,
    ShapeChoice,
    axis_names,
    channels_last,
)
from cnndsl.frontend.static_checks import check_statically
from cnndsl.language import modules, syntax
from cnndsl.language.diagnostics import Diagnostic, Source, SourceError, Span, mistake
from cnndsl.language.overrides import check_names, show_values
from cnndsl.language.parser import parse
from cnndsl.network.layer import Layer
from cnndsl.network.network import Frame, Network, Node
from cnndsl.ops import Shape, show_shape

_SHAPE_CODES = {"window-too-large", "branch-mismatch", "bad-shape"}
_ABOUT_CHANNELS = {"branch-mismatch", "bad-argument"}


@dataclass
class Analysis:
    """All that could be learned about a source, with or without errors.

    A file that holds only blocks has no network, and no error either.
    """

    diagnostics: list[Diagnostic] = field(default_factory=list)
    network: Network | None = None
    nodes: Mapping[str, Node] = field(default_factory=dict)  # those that did check
    file: syntax.File | None = None  # None after a syntax error
    blocks: Mapping[str, syntax.Block] = field(default_factory=dict)  # by lower-case name
    # From the name in a block call or an `@label`, to the name that defines it.
    definitions: Mapping[Span, Span] = field(default_factory=dict)
    # From a stage's span to its output shape, each time that it was expanded.
    shapes: Mapping[Span, list[Shape]] = field(default_factory=dict)
    # From each `@label`, `@label.c`, `here.c` and `in.c` to the shapes that it read.
    read_shapes: Mapping[Span, Collection[Shape]] = field(default_factory=dict)
    # Each `in.c` and its kin outside blocks, with the shape that it read and the one `here` had.
    input_sides: Sequence[tuple[syntax.Side, Shape, Shape]] = ()
    swapped: Sequence[Swapped] = ()

    @property
    def errors(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.severity == "error"]


def build(
    source: Source,
    layers: Mapping[str, Layer],
    input_shape: GivenShapes | None = None,
    default_shape: tuple[Shape, str] | None = None,
) -> Network:
    """Raises SourceError if the source has mistakes.

    `input_shape` overrides the file's. `default_shape` is a shape and where it came from, and
    applies when there is neither.
    """
    analysis = examine(source, layers, ShapeChoice(input_shape, default_shape))
    if analysis.errors:
        raise SourceError(analysis.errors)
    if analysis.network is None:
        raise _no_stages(source, "call one of its blocks, or `use` it from another file")
    return analysis.network


def examine(source: Source, layers: Mapping[str, Layer], choice: ShapeChoice) -> Analysis:
    """Like `build`, but no text makes it raise."""
    analysis = _examine(source, layers, choice)
    if analysis.diagnostics and (better := arithmetic_on_stages(analysis.diagnostics[0], layers)):
        others = (each for each in analysis.diagnostics if each.span[:2] != better.span[:2])
        analysis.diagnostics = [better, *others]
    return analysis


def _examine(source: Source, layers: Mapping[str, Layer], choice: ShapeChoice) -> Analysis:
    analysis = Analysis()
    try:
        analysis.file = parse(source)
        module = modules.load(analysis.file)
    except SourceError as error:
        return replace(analysis, diagnostics=list(error.diagnostics))
    check_names(analysis.file)
    analysis.blocks = {name: found[0].block for name, found in module.blocks.items()}
    callees = Callees(module, layers)
    analysis.diagnostics = check_statically(callees)
    if not any(isinstance(each, syntax.Step) for each in analysis.file.statements):
        if not module.blocks:
            help = "write one, such as `conv 5x5 n=10 | maxpool 2 | dense 10`"
            analysis.diagnostics += _no_stages(source, help).diagnostics
        return analysis

    expansion = Expansion(module, layers, choice)
    analysis.nodes = expansion.nodes.by_name
    analysis.definitions = expansion.state.definitions
    analysis.read_shapes = expansion.state.read_shapes
    analysis.swapped = expansion.nodes.swapped
    analysis.input_sides = expansion.state.input_sides
    try:
        outputs = expansion.run()
    except SourceError as error:
        # Expansion stops at its first error, since each later one might only be an echo of it.
        [found] = error.diagnostics
        if found.span not in {each.span for each in analysis.diagnostics}:
            analysis.diagnostics.append(_in_context(found, expansion, callees))
            analysis.diagnostics.sort(key=lambda each: each.span[1:3])
    else:
        if not analysis.diagnostics:
            analysis.network = Network(
                source,
                analysis.nodes,
                outputs,
                expansion.inputs.origin,
                tuple(expansion.subnetworks),
                expansion.inputs.overridden,
                layers,
            )
            analysis.diagnostics += constant_outputs(analysis.file, analysis.network)
    analysis.shapes = dict(expansion.shapes)
    return analysis


def _no_stages(source: Source, help: str) -> SourceError:
    return mistake("no-stages", "this file has no stages", Span(source, 1, 1, 1, 1), help)


def _in_context(error: Diagnostic, expansion: Expansion, callees: Callees) -> Diagnostic:
    """Add how expansion came to the error: the input's shape, and the calls and loops around."""
    if error.code == "unknown-name" and _is_stage_among_arguments(error.span, callees):
        # In `conv_bn 3 8 relu`, the word went unnoticed until the block took it for a stride.
        return missing_pipe(error.span).diagnostics[0]
    notes = list(error.notes)
    inputs = [node for node in expansion.nodes.by_name.values() if not node.inputs]
    for node in inputs if error.code in _SHAPE_CODES else ():
        shape, called = node.shape, f"`{node.name}`" if len(inputs) > 1 else "the input"
        if expansion.inputs.origin != FROM_FILE:
            notes.append(f"{called} is {show_shape(shape)}, from {expansion.inputs.origin}")
        if node.dims and shape[0] <= (16 if node.dims == 1 else 4) < min(shape[1:]):
            meant = show_shape(channels_last(shape))
            notes.append(f"shapes are {axis_names(shape)}; is {meant} meant?")
    if values := callees.module.file.source.values:
        notes.append(f"values were set: {show_values(values)}")
    for side, read, here in (
        expansion.state.input_sides[-1:] if error.code in _ABOUT_CHANNELS else ()
    ):
        if side.side == "c" and read[-1] != here[-1] and side.span[:2] == error.span[:2]:
            notes.append(f"`in.c` is the input's {read[-1]:,}; `here.c` would be {here[-1]:,}")
    chain = [_describe(frame) for frame in reversed(expansion.frames)]
    if len(chain) > 8:
        chain[4:-3] = [f"… and {len(chain) - 7} more"]
    return replace(error, notes=(*notes, *chain))


def _is_stage_among_arguments(word: Span, callees: Callees) -> bool:
    statements = syntax.walk(callees.module.file.statements)
    stages = (each for each in statements if isinstance(each, syntax.Stage))
    arguments = (argument.span for stage in stages for argument in stage.arguments)
    return callees.has(word.text) and word in arguments


def _describe(frame: Frame) -> str:
    if frame.kind == "block":
        return f"in `{frame.title}`, called at {frame.span}"
    return f"in pass {frame.index + 1} of `{frame.title}` at {frame.span}"
