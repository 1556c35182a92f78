"""A backend that exports each Program to ONNX, and runs it through ONNX Runtime."""

import logging
from collections.abc import Mapping

import numpy as np

from cnndsl import Backend, Error, Executable, Options, hookimpl
from cnndsl.ops import Array, Program, is_feature_map
from cnndsl_plugins.numpy_backend import Interpreter


class Session:
    def __init__(self, program: Program, weights: Mapping[str, Array], options: Options) -> None:
        # Every command loads every plugin, so slow imports wait until the backend is used.
        import onnxruntime

        from cnndsl_plugins.onnx_format.writing import program_to_onnx

        names = [f"output{index}" for index in range(len(program.outputs))]
        model = program_to_onnx(program, weights, names).SerializeToString()
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = options.threads or 0
        self.session = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
        self.maps = list(map(is_feature_map, program.outputs))
        self.reference = Interpreter(program, weights, options)

    def __call__(self, *inputs: Array) -> tuple[Array, ...]:
        if not all(np.isfinite(each).all() for each in inputs):
            return self.reference(*inputs)  # ONNX Runtime's MaxPool loses NaN and -inf
        # ONNX keeps a feature map's channels first, and cnndsl last.
        batches = (np.moveaxis(each, -1, 1).copy() for each in inputs)
        names = (each.name for each in self.session.get_inputs())
        outputs = self.session.run(None, dict(zip(names, batches, strict=True)))
        return tuple(
            np.moveaxis(each, 1, -1).copy() if is_map else each
            for each, is_map in zip(outputs, self.maps, strict=True)
        )

    def state(self) -> dict[str, Array]:
        return {}


def compile_program(program: Program, weights: Mapping[str, Array], options: Options) -> Executable:
    options.require_cpu("onnxruntime")
    if program.updates or not all(each.batched for each in program.inputs):
        reason = "ONNX Runtime does not train"
    else:
        try:
            return Session(program, weights, options)
        except Error as error:
            reason = error.message
    logging.getLogger("cnndsl").info("%s, so this runs on the NumPy reference", reason)
    return Interpreter(program, weights, options)


BACKEND = Backend("onnxruntime", "ONNX Runtime, for running but not training.", compile_program)


@hookimpl
def cnndsl_backends() -> list[Backend]:
    return [BACKEND]
