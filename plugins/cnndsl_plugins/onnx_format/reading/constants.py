"""Tensors that do not depend on the input's values: weights, and arithmetic on shapes."""

import warnings
from math import prod
from pathlib import Path

import numpy as np
from onnx import NodeProto, TensorProto, checker, defs, helper, numpy_helper, shape_inference
from onnx.external_data_helper import uses_external_data

from cnndsl.errors import Error
from cnndsl.files import note_read
from cnndsl.memory import require_memory
from cnndsl.ops import Array

# Each gives the same result every time, in time that grows only with its inputs and outputs.
FOLDED = frozenset(
    """Abs Add And Cast CastLike Ceil Clip Concat ConstantOfShape DequantizeLinear Div Equal Exp
    Expand Flatten Floor Gather Greater GreaterOrEqual Identity Less LessOrEqual Log Max Min Mod Mul
    Neg Not Or Pow QuantizeLinear Range Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum Relu Reshape Round Shape Sigmoid Size Slice Softmax Split Sqrt Squeeze Sub
    Sum Tanh Tile Transpose Unsqueeze Where""".split()  # noqa: SIM905
)
_GROWING = ("ConstantOfShape", "Expand", "Range", "Tile")

# What NumPy and `onnx` raise for a node whose inputs or attributes make no sense.
MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RuntimeError)


class Constants:
    """Makes arrays, and keeps count so that a small file cannot fill the memory."""

    def __init__(self, folder: Path, opset: int) -> None:
        self.folder, self.opset = folder, opset
        self.bytes = 0

    def reserve(self, count: int) -> None:
        # Each value is held as it was stored, as float32, and again when it is saved.
        self.bytes += 12 * abs(count)
        require_memory(self.bytes, "its weights", "import it on a machine with more memory")

    def stored(self, tensor: TensorProto) -> Array:
        self.reserve(prod(tensor.dims))
        if uses_external_data(tensor):
            note_read(self.folder / it.value for it in tensor.external_data if it.key == "location")
            # A copy, since `onnx` would keep a second set of the bytes in the model.
            tensor = TensorProto.FromString(tensor.SerializeToString())
        try:
            with warnings.catch_warnings(action="ignore"):
                # `onnx` refuses external data that lies outside the folder, or is a link.
                return numpy_helper.to_array(tensor, str(self.folder))
        except (checker.ValidationError, OSError, RuntimeError, *MALFORMED) as error:
            raise Error(f"the tensor {tensor.name!r:.100} cannot be read: {error}") from error

    def of_node(self, node: NodeProto) -> Array:
        """The value of a Constant node."""
        (attribute,) = node.attribute
        if attribute.name == "value":
            return self.stored(attribute.t)
        dtype = {"value_float": np.float32, "value_int": np.int64}[attribute.name.rstrip("s")]
        return np.array(helper.get_attribute_value(attribute), dtype)

    def fold(self, node: NodeProto, inputs: dict[str, Array]) -> list[Array]:
        """Run a node on constants, once its outputs are known to fit in memory."""
        from onnx.reference import ReferenceEvaluator

        if any(uses_external_data(each.t) or each.name == "broadcast" for each in node.attribute):
            raise ValueError("it cannot be worked out in advance")
        types = {
            name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in inputs.items()
        }
        small = {name: numpy_helper.from_array(a) for name, a in inputs.items() if a.size <= 64}
        schema = defs.get_schema(node.op_type, self.opset)
        for output in shape_inference.infer_node_outputs(schema, node, types, small).values():
            sizes = output.tensor_type.shape.dim
            if node.op_type in _GROWING and not (
                output.tensor_type.HasField("shape") and all(s.HasField("dim_value") for s in sizes)
            ):
                raise ValueError("the size of its output is unknown")
            self.reserve(prod(each.dim_value for each in sizes))
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        graph = helper.make_graph([node], "constants", [], outputs)
        # The evaluator has neither of these before opset 19, which only added types to them.
        opset = (
            max(self.opset, 19) if node.op_type.lower().endswith("quantizelinear") else self.opset
        )
        try:
            results = ReferenceEvaluator(graph, opsets={node.domain: opset}).run(None, inputs)
        except AssertionError as error:  # how the evaluator checks some shapes
            raise ValueError("its inputs do not fit each other") from error
        return [np.asarray(each) for each in results]
