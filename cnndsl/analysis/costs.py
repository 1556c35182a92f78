"""What a whole network costs, and the arithmetic behind each layer's size."""

from cnndsl.language.diagnostics import Diagnostic
from cnndsl.network.network import Network, Node
from cnndsl.ops import Sliding, show_shape

NOUNS = {"params": "parameters", "macs": "multiply-adds"}


def total(network: Network, cost: str) -> int:
    """The sum over all layers of `params` or `macs`."""
    return sum(getattr(node, cost) for node in network)


def shapes(network: Network) -> str:
    """As in 28x28x1 → 10."""
    sides = network.input_shapes.values(), network.output_shapes
    return " → ".join(", ".join(map(show_shape, shapes)) for shapes in sides)


def formulas(node: Node) -> list[str]:
    """How each window in a layer gives its output size: once if all axes agree, else each."""
    lines: list[str] = []
    for tensor in node.program.tensors:
        if isinstance(tensor.op, Sliding):
            axes = [tensor.op.formula(tensor, axis) for axis in range(tensor.dims)]
            lettered = map("{}: {}".format, "dhw"[-len(axes) :], axes)
            lines += axes[:1] if len(set(axes)) == 1 else lettered
    return lines


def over_budget(network: Network, cost: str, budget: int | None) -> list[Diagnostic]:
    """An error at the dearest layer, if the network costs more than `budget`."""
    if budget is None or (spent := total(network, cost)) <= budget:
        return []
    dearest = max(network, key=lambda node: getattr(node, cost))
    assert dearest.span
    message = f"{spent:,} {NOUNS[cost]} are over the budget of {budget:,}"
    detail = f"`{dearest.name}` has the most: {getattr(dearest, cost):,}"
    help = "`cnndsl summary` shows what each layer costs"
    return [Diagnostic("error", f"max-{cost}", message, dearest.span, detail, (), help)]
