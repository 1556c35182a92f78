"""Export: a traced Program becomes an ONNX graph, so a layer needs no export code of its own."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from math import prod
from pathlib import Path

from onnx import ModelProto, TensorProto, ValueInfoProto, checker, helper

from cnndsl import Model, ops
from cnndsl.errors import Error, LimitError
from cnndsl.files import write_bytes
from cnndsl.ops import Array, Program, Tensor
from cnndsl_plugins.onnx_format.orders import Order, permuted
from cnndsl_plugins.onnx_format.properties import to_properties
from cnndsl_plugins.onnx_format.writing.graph import Graph, outer_order
from cnndsl_plugins.onnx_format.writing.rules import rule_for
from cnndsl_plugins.onnx_format.writing.windows import opset_for


def write_model(model: Model, path: Path) -> None:
    size = 4 * sum(prod(weight.dims) for weight in model.network.weights.values())
    if size > checker.MAXIMUM_PROTOBUF - 2**24:
        raise LimitError(f"the weights take {size / 1e9:.1f} GB, and an ONNX file holds 2 GB")
    outputs = model.network.outputs if len(model.network.outputs) > 1 else ("output",)
    title = Path(model.network.source.name).stem.encode(errors="replace").decode() or "network"
    program = model.program() if model.precision == "int8" else model.trace().program()
    proto = program_to_onnx(program, model.weights, outputs, title)
    maps = list(map(ops.is_feature_map, program.outputs))
    helper.set_model_props(proto, to_properties(model.metadata, maps))
    write_bytes(path, proto.SerializeToString())


def program_to_onnx(
    program: Program, weights: Mapping[str, Array], outputs: Sequence[str], title: str = "network"
) -> ModelProto:
    """`outputs` names the program's outputs. Feature maps go in and out channels first."""
    orders = list(map(outer_order, program.outputs))  # expanding hides what is a feature map
    program = ops.expanded(program, keep=lambda each: bool(rule_for(each)))
    graph = Graph(program, weights, opset_for(program))
    _require_rules(program, graph)
    for tensor in graph.computed:
        graph.layer = program.labels.get(tensor, "output").partition("\n")[0]
        rule = rule_for(tensor)
        assert rule
        graph.values[tensor] = rule(graph, tensor, tensor.op)

    results = [
        _describe(graph.output(tensor, name, order), tensor, order)
        for tensor, name, order in zip(program.outputs, outputs, orders, strict=True)
    ]
    inputs = [_describe(name, tensor, order) for tensor, (name, order) in graph.inputs.items()]
    proto = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, title, inputs, results),
        opset_imports=[helper.make_opsetid("", graph.opset)],
        producer_name="cnndsl",
        producer_version=version("cnndsl"),
    )
    graph.add_initializers(proto.graph)
    return proto


def _require_rules(program: Program, graph: Graph) -> None:
    unknown = {
        f"`{tensor.op.name}` in the layer `{program.labels.get(tensor)}`": None
        for tensor in graph.computed
        if not rule_for(tensor)
    }
    if unknown:
        raise Error(
            "ONNX has no operator for the op " + ", nor for ".join(unknown),
            "give it a `to_onnx` method, or write it as an `ops.Composite` of built-in ops",
        )


def _describe(name: str, tensor: Tensor, order: Order) -> ValueInfoProto:
    shape = permuted(tensor.shape, order)
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape[1:]])
