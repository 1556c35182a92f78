"""What a layer does, read from its ops, so that a plugin's layer is judged as a built-in one is."""

from cnndsl import ops
from cnndsl.network.network import Node
from cnndsl.network.scope import Scope
from cnndsl.ops import Tensor

_PRODUCTS = (ops.Conv, ops.ConvTranspose, ops.Linear)
_FLATTENING = (ops.Flatten, ops.Reshape)


def computed(node: Node) -> list[Tensor]:
    """The tensors that the layer works out for each sample."""
    return [each for each in node.program.tensors if each.batched and each.inputs]


def window(node: Node) -> ops.Window | None:
    """The window that a layer slides over its input, if it has just one."""
    sliding = [each for each in computed(node) if isinstance(each.op, ops.Sliding)]
    match sliding:
        case [Tensor(ops.Sliding() as op, (x, *_))] if not isinstance(op, ops.ConvTranspose):
            return op.window if x.shape[:-1] == node.program.inputs[0].shape[:-1] else None
    return None


def is_linear(node: Node) -> bool:
    """Whether it multiplies its one input by learned weights, and at most adds to the result."""
    steps = [each.op for each in computed(node)]
    return (
        len(node.inputs) == 1
        and any(weight.trainable for weight in node.weights)
        and any(isinstance(op, _PRODUCTS) for op in steps)
        and all(isinstance(op, _PRODUCTS + _FLATTENING) or op == ops.add for op in steps)
    )


def is_grouped(node: Node) -> bool:
    return any(isinstance(each.op, ops.Conv) and each.op.groups > 1 for each in computed(node))


def only_flattens(node: Node) -> bool:
    return len(node.shape) == 1 and all(isinstance(it.op, _FLATTENING) for it in computed(node))


def pools_globally(node: Node) -> bool:
    return node.layer.family == "pooling" and not node.weights and set(node.shape[:-1]) <= {1}


def ends_with_bias(node: Node) -> bool:
    out = node.program.outputs[0]
    return out.op == ops.add and any(
        isinstance(each.op, ops.Weight) and each.shape == (out.channels,) for each in out.inputs
    )


def centers_channels(node: Node) -> bool:
    """Whether all that it does with its input begins by subtracting each channel's mean."""
    x = node.program.inputs[0]
    match [each.op for each in computed(node) if x in each.inputs]:
        case [ops.BatchNorm()]:
            return True
        case [ops.GroupNorm(groups)]:
            return groups == x.channels
    return False


def zeroes_negatives(node: Node) -> bool:
    """Whether it is a `relu`, with or without a ceiling."""
    x, out = node.program.inputs[0], node.program.outputs[0]
    return any(_same_step(out, each) for each in (ops.relu(x), ops.clip(x, 0, 6)))


def _same_step(a: Tensor, b: Tensor) -> bool:
    alike = a.op == b.op and len(a.inputs) == len(b.inputs)
    return alike and all(map(_same_step, a.inputs, b.inputs))


def is_random_in_training(node: Node) -> bool:
    """Whether all that it does is to disturb its input in training, as `dropout` does."""
    if not node.passes_through:
        return False
    scope = Scope(node.name, training=True)
    node.apply(scope, node.program.inputs)
    return bool(scope.noises)
