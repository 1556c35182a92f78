"""The lints about forms that mean something else than they seem to."""

from collections.abc import Iterator
from math import prod

from cnndsl.analysis import layer_facts as facts
from cnndsl.frontend.build import Analysis
from cnndsl.frontend.habits import EACH_ADVICE
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Diagnostic, Span
from cnndsl.network.network import Network, Node

CODES = ("for-as-branch", "stale-channels", "keras-order")


def habits(file: syntax.File, analysis: Analysis) -> Iterator[Diagnostic]:
    stages = [each for each in syntax.walk(file.statements) if isinstance(each, syntax.Stage)]
    for loop in (syntax.lone_loop(body) for stage in stages for body in stage.branches or ()):
        if loop and loop.kind == "for":
            notes = ("if one chain is what you mean, write `id | for …`",)
            message = "this `for` makes one branch, not one for each item"
            yield Diagnostic("warning", CODES[0], message, loop.keyword, None, notes, EACH_ADVICE)
    if analysis.network:
        yield from _stale_channels(stages, analysis, analysis.network)
    for span, message, help in analysis.swapped:
        notes = ("Keras puts the number of filters first; `n=` says which number is which",)
        yield Diagnostic("warning", CODES[2], message, span, None, notes, help)


def _stale_channels(
    stages: list[syntax.Stage], analysis: Analysis, network: Network
) -> Iterator[Diagnostic]:
    stale = {
        side.span: (read[-1], here[-1])
        for side, read, here in analysis.input_sides
        if side.side == "c" and read[-1] != here[-1]
    }
    meant = _spans_that_restore(stages, network) if stale else set()
    first = next(iter(network.inputs)) if len(network.inputs) == 1 else "LABEL"
    for span, (read, here) in stale.items():
        if span not in meant:
            yield Diagnostic(
                "warning",
                CODES[1],
                f"`in.c` is the input's {read:,}, but {here:,} channels reach this stage",
                span,
                notes=("outside a block, `in` is the network's input",),
                help=f"write `here.c` for {here:,}, or `@{first}.c` if you mean {read:,}",
            )


def _spans_that_restore(stages: list[syntax.Stage], network: Network) -> set[Span]:
    """Of the expressions in stages that return to an input's channels, as a decoder's last does."""
    channels = {(node.dims, node.shape[-1]) for node in network.inputs.values()}
    channels |= {(0, prod(node.shape)) for node in network.inputs.values()}  # or all of it, flat
    restores: dict[str, bool] = {}  # whether its values end so, with no weights to mix them again
    last: dict[Span | None, Node] = {}
    for node in reversed(list(network)):
        consumers = [network.nodes[name] for name in network.graph.successors(node.name)]
        joins_an_input = len(node.inputs) > 1 and not network.inputs.keys().isdisjoint(node.inputs)
        if joins_an_input or not consumers:
            restores[node.name] = (node.dims, node.shape[-1]) in channels
        else:
            restores[node.name] = all(
                restores[it.name] and not facts.is_linear(it) for it in consumers
            )
        for span in (node.span, *(frame.span for frame in node.frames)):
            last.setdefault(span, node)
    return {
        part.span
        for stage in stages
        if stage.span in last and restores[last[stage.span].name]
        for argument in stage.arguments
        if not argument.name or argument.name.text.lower() != "groups"
        for part in syntax.parts(argument)
        if isinstance(part, syntax.Side)
    }
