"""Adds checked layers to a network, and puts a layer's complaint at its place in the source."""

import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from math import isqrt
from typing import Any

from cnndsl import limits
from cnndsl.errors import Error, ShapeError
from cnndsl.frontend import habits
from cnndsl.frontend.conversion import convert
from cnndsl.frontend.sharing import Sharing
from cnndsl.language import syntax
from cnndsl.language.diagnostics import SourceError, Span, mistake
from cnndsl.language.expressions import Evaluator
from cnndsl.network.arguments import longest_side
from cnndsl.network.layer import Layer
from cnndsl.network.network import Frame, Node
from cnndsl.ops import Constant, Shape, show_shape, spatial_dims


@dataclass(frozen=True)
class Call:
    """A stage, with its arguments matched to a layer's parameters."""

    layer: Layer
    stage: syntax.Stage
    arguments: Mapping[str, syntax.Argument]

    def values(self, evaluator: Evaluator, dims: int) -> dict[str, Any]:
        """The arguments, for an input with `dims` spatial axes."""
        written = {name: argument.value for name, argument in self.arguments.items()}
        return {
            each.name: convert(evaluator.value(written[each.name]), each, written[each.name], dims)
            for each in self.layer.parameters
            if each.name in written
        }

    def span_of(self, argument: str | None) -> Span:
        given = self.arguments.get(argument or "")
        return given.span if given else self.stage.head


@dataclass
class Nodes:
    """The layers that have checked so far, in running order."""

    by_name: dict[str, Node] = field(default_factory=dict)
    unscaled: set[str] = field(default_factory=set)  # inputs that a `network` stage standardises
    swapped: list[habits.Swapped] = field(default_factory=list)
    _sharing: Sharing = field(default_factory=Sharing)

    def shape(self, name: str) -> Shape:
        return self.by_name[name].shape

    def constant_bytes(self, name: str) -> int:
        made = (tensor.op for tensor in self.by_name[name].program.tensors)
        return sum(len(op.data) for op in made if isinstance(op, Constant))

    def add(
        self,
        name: str,
        call: Call,
        values: Mapping[str, Any],
        inputs: Sequence[Node | Shape],
        frames: tuple[Frame, ...] = (),
        owner: str = "",
        caption: str | None = None,
    ) -> str:
        head = call.stage.head
        if len(self.by_name) > limits.LAYERS:
            message = f"the network has more than the limit of {limits.LAYERS:,} layers"
            raise mistake("limit", message, head)
        if swapped := habits.swapped(call.stage, call.arguments, values):
            self.swapped.append(swapped)
        try:
            node = Node.traced(name, call.layer, values, inputs, call.stage.span, frames, owner)
            check_size(node.shape)
        except ShapeError as error:
            raise self._explained(error, call, inputs[0], swapped) from None
        except MemoryError:
            raise mistake(
                "limit", "this layer's fixed numbers do not fit in memory", head
            ) from None
        except Error as error:
            raise mistake("layer-failed", error.message, head, error.help) from error
        except Exception as error:
            message = f"the layer `{call.layer.name}` raised {type(error).__name__}: {error}"
            frames_inside = traceback.extract_tb(error.__traceback__)
            file = call.layer.function.__code__.co_filename
            lines = [f":{each.lineno}" for each in frames_inside if each.filename == file]
            help = f"the fault is in the layer's own code, in {file}{''.join(lines[-1:])}"
            raise mistake("layer-failed", message, head, help) from error
        node = replace(node, caption=caption) if caption else node
        self.by_name[name] = self._sharing.add(node, head) if node.weights else node
        return name

    def _explained(
        self, error: ShapeError, call: Call, source: Node | Shape, swapped: habits.Swapped | None
    ) -> SourceError:
        """A layer's complaint, with what the stages before it can tell of the cause."""
        help = error.help
        notes: tuple[str, ...] = ()
        if isinstance(source, Node) and error.code == "window-too-large":
            notes = self._history(source) + _maybe_a_signal(self._path_to(source)[0].shape)
        elif isinstance(source, Node) and error.code == "needs-image":
            help = _advice_for_a_vector(self._path_to(source)) or help
            if any(
                it.is_network and it.span.source is call.stage.span.source for it in source.frames
            ):
                help = "end the `network` before its classifier, by naming a stage with `until=`"
        loops = filter(None, map(syntax.lone_loop, call.stage.branches or ()))
        if any(loop.kind == "for" for loop in loops):
            if error.code == "too-few-branches":
                help = habits.EACH_ADVICE
            else:
                notes = (f"for a branch for each item, {habits.EACH_ADVICE}",)
        # Padding would make the error go away, and leave its cause.
        if self.swapped and error.code in ("window-too-large", "branch-mismatch"):
            cause = swapped or self.swapped[0]
            where = "" if swapped else f"at {cause.span}, "
            notes, help = (*notes, where + cause.message), cause.help
        span = call.span_of(error.at)
        return mistake(error.code, error.message, span, help, error.detail, notes)

    def _path_to(self, node: Node) -> list[Node]:
        """One way from an input to `node`."""
        path = [node]
        while path[-1].inputs:
            path.append(self.by_name[path[-1].inputs[-1]])
        return path[::-1]

    def _history(self, source: Node) -> tuple[str, ...]:
        """A note on the sizes that the map had on its way here."""
        images = (node.shape[:-1] for node in self._path_to(source) if node.dims == source.dims)
        sizes = [size for size, _ in groupby(images)]
        if len(sizes) < 2:
            return ()
        square = all(len(set(size)) == 1 for size in sizes)
        steps = [show_shape(size[:1] if square else size) for size in sizes]
        steps = steps if len(steps) <= 12 else [*steps[:5], "…", *steps[-5:]]
        verb = "shrank" if sizes[-1] < sizes[0] else "went"
        return (f"the input {verb} {' → '.join(steps)}",)


def _advice_for_a_vector(path: list[Node]) -> str | None:
    """`input 784` is a vector, but whoever puts a window on it meant something else."""
    if any(len(node.shape) > 1 for node in path):
        return None
    (count,), root = path[0].shape, isqrt(path[0].shape[0])
    side = root if root**2 == count and count > 256 else count  # 784 stands for 28x28
    return (
        f"the input is a vector; write `input {side}x{side}x1` for a grey image, or "
        f"`input {count} dims=1` for a signal"
    )


def _maybe_a_signal(shape: Shape) -> tuple[str, ...]:
    """`input 1000x12` is a grey image, though one so narrow is seldom meant."""
    if shape[2:] != (1,) or shape[0] < 8 * shape[1]:
        return ()
    return (f"the input is a grey image; a signal is `input {show_shape(shape[:2])} dims=1`",)


def check_size(shape: Shape) -> None:
    for axis, size in enumerate(shape):
        limit = limits.SIDE if axis else longest_side(spatial_dims(shape))
        if size > (limit := limit if len(shape) > 1 else limits.NUMBER):
            message = f"{show_shape(shape)} has a size past the limit of {limit:,}"
            raise ShapeError(message, code="limit")
