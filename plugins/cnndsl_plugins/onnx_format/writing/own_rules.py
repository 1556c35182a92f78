"""Export of a plugin's op, by its own `to_onnx(graph, *names)`."""

from typing import Any

from onnx import IR_VERSION, checker

from cnndsl.errors import PluginError
from cnndsl.ops import Tensor
from cnndsl_plugins.onnx_format.orders import unchanged
from cnndsl_plugins.onnx_format.writing.graph import Graph, Value


def own_rule(graph: Graph, out: Tensor, op: Any) -> Value:
    """The rule sees each tensor with its axes as the op has them, so channels are last."""
    names = [graph.read(each) for each in out.inputs]
    earlier, context = len(graph.nodes), checker.C.CheckerContext()
    context.ir_version, context.opset_imports = IR_VERSION, {"": graph.opset}
    place = f"`to_onnx` of the op `{op.name}`, in the layer `{graph.layer}`,"
    try:
        result = op.to_onnx(graph, *names)
        for node in graph.nodes[earlier:]:
            checker.check_node(node, context)
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise PluginError(f"{place} failed with {type(error).__name__}: {cause}") from error
    if result not in [node.output[0] for node in graph.nodes[earlier:]]:
        raise PluginError(f"{place} must return the name that `graph.node` gave for its result")
    return Value(result, unchanged(len(out.shape)))
