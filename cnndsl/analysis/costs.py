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
    """How each window in a layer gives its output size: once if both sides agree, else each."""
    lines = []
    for tensor in node.program.tensors:
        if isinstance(tensor.op, Sliding):
            height, width = (tensor.op.formula(tensor, axis) for axis in range(2))
            lines += [height] if height == width else [f"h: {height}", f"w: {width}"]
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
