"""ONNX puts channels first and cnndsl puts them last. An order says how one tensor is the other.

Both directions carry an order beside each tensor and transpose only when an operator needs
another, so that an ordinary CNN crosses over with no transposes at all.
"""

from cnndsl.ops import Shape, Tensor, is_feature_map

# ONNX's tensor is cnndsl's, transposed by the order.
Order = tuple[int, ...]

NCHW: Order = (0, 3, 1, 2)


def unchanged(rank: int) -> Order:
    return tuple(range(rank))


def channels_first(rank: int) -> Order:
    return (0, rank - 1, *range(1, rank - 1))


def usual_order(rank: int) -> Order:
    """The order of inputs and outputs: images are NCHW, and all else is the same on both sides."""
    return NCHW if rank == 4 else unchanged(rank)


def outer_order(tensor: Tensor) -> Order:
    """The order of an exported input or output: only a feature map has its channels first."""
    return (channels_first if is_feature_map(tensor) else unchanged)(len(tensor.shape))


def permuted(shape: Shape, order: Order) -> Shape:
    return tuple(shape[axis] for axis in order)


def inverse(order: Order) -> Order:
    return tuple(order.index(axis) for axis in range(len(order)))
