"""Which layers share weights: those that one stage of a shared block makes, and no others."""

from dataclasses import dataclass, field, replace

from cnndsl.language.diagnostics import Span, mistake
from cnndsl.network.network import Node
from cnndsl.ops import show_shape

# The way to a stage: the span of each call or loop around it, with the pass, and then its own.
_Route = tuple[tuple[Span | None, int], ...]


@dataclass
class Sharing:
    """Weights go by name, and an `if` or a label can make a name mean another stage."""

    _by_owner: dict[str, Node] = field(default_factory=dict)
    _by_route: dict[tuple[str, _Route], Node] = field(default_factory=dict)

    def add(self, node: Node, head: Span) -> Node:
        """`node`, marked if it shares an earlier one's weights. Raises SourceError."""
        first = self._by_owner.setdefault(node.owner, node)
        if shared := [frame.shared for frame in node.frames if frame.shared]:
            twin = self._by_route.setdefault((shared[-1], _route(node)), node)
            if twin.owner != node.owner:
                message = f"this stage of a shared block is `{twin.owner}` in one call"
                help = "label it and the calls around it, so that their names follow no count"
                raise mistake(
                    "shared-mismatch", f"{message} and `{node.owner}` in another", head, help
                )
        if first is node:
            return node
        for (theirs, _), (ours, _) in zip(_route(first)[::-1], _route(node)[::-1], strict=False):
            if theirs != ours:
                message = f"this stage and the one at {theirs} both name weights `{node.owner}`"
                place = ours if ours and ours != node.span else head
                raise mistake("defined-twice", message, place, "label one of them")
        if first.weights != node.weights:
            raise mistake(
                "shared-mismatch",
                f"`{node.name}` shares the weights of `{first.name}`, but needs other shapes",
                head,
                "give each call the same channels and arguments, or remove `shared`",
                f"this needs {_shapes(node)}, and the first call has {_shapes(first)}",
                notes=("a shared block has one set of weights in the whole network",),
            )
        return replace(node, shares=first.name)


def _route(node: Node) -> _Route:
    """From the innermost shared block, or else from the top of the file."""
    start = max((place for place, each in enumerate(node.frames, 1) if each.shared), default=0)
    return (*((each.span, each.index) for each in node.frames[start:]), (node.span, 0))


def _shapes(node: Node) -> str:
    return ", ".join(
        f"{show_shape(each.dims)} `{each.key.removeprefix(f'{node.owner}.')}`"
        for each in node.weights
    )
