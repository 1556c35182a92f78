"""Each engine, set up as its own documentation advises for a CPU.

An engine yields a function for each of its settings, and the benchmark keeps the fastest. The
function runs one batch and gives the outputs, or trains for an epoch and gives its seconds. Each
gets its input in its own layout, outside the timing.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from cases import in_pytorch

THREADS = 2
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["YOLO_OFFLINE"] = "1"
# Workers keep the memory that they free. PyTorch trains a fifth faster so, and otherwise its time
# would depend on the cases that ran before.
os.environ["MALLOC_MMAP_THRESHOLD_"] = os.environ["MALLOC_TRIM_THRESHOLD_"] = str(2 * 10**9)
sys.modules["openvino_telemetry"] = None  # so that OpenVINO sends nothing


def ours(case, precision, batch):
    model = _our_model(case, precision)
    yield lambda: model(batch)


def _our_model(case, precision):
    if precision == "int8":
        return case.model(case.file("int8.safetensors"), threads=THREADS)
    return case.model(threads=THREADS, **{"precision": precision} if precision != "float32" else {})


def _onnx_file(case, precision):
    return case.file("int8.onnx" if precision == "int8" else "model.onnx")


def onnx_runtime(case, precision, batch):
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(
        _onnx_file(case, precision), options, ["CPUExecutionProvider"]
    )
    feed = {session.get_inputs()[0].name: _channels_first(batch)}
    yield lambda: session.run(None, feed)


def open_vino(case, precision, batch):
    """As installed it picks bfloat16 where the processor has it, also between int8 layers."""
    import openvino

    x, core = _channels_first(batch), openvino.Core()
    model = core.read_model(_onnx_file(case, precision))
    model.reshape(x.shape)
    settings = {"INFERENCE_NUM_THREADS": THREADS, "PERFORMANCE_HINT": "LATENCY"}
    settings["ENABLE_CPU_PINNING"] = False
    wide = {"INFERENCE_PRECISION_HINT": "f32"}
    for hint in {"float32": [wide], "bfloat16": [{}], "int8": [{}, wide]}[precision]:
        request = core.compile_model(model, "CPU", settings | hint).create_infer_request()
        yield lambda it=request: it.infer([x], share_inputs=True, share_outputs=True).to_tuple()


def ncnn_engine(case, precision, batch):
    import ncnn

    x, stem = _channels_first(batch), case.file("model")
    if not Path(f"{stem}.ncnn.bin").exists():
        shape = ",".join(map(str, (1, *x.shape[1:])))
        command = [
            Path(sys.executable).with_name("pnnx"),
            case.file("model.onnx"),
            f"inputshape=[{shape}]",
            "fp16=0",
        ]
        subprocess.run(command, cwd=stem.parent, check=True, capture_output=True)
    net = ncnn.Net()
    net.opt.num_threads = THREADS
    for reduced in (
        "fp16_packed",
        "fp16_storage",
        "fp16_arithmetic",
        "bf16_storage",
        "bf16_packed",
    ):
        setattr(net.opt, f"use_{reduced}", False)
    net.load_param(f"{stem}.ncnn.param")
    net.load_model(f"{stem}.ncnn.bin")

    def run(image):
        extractor = net.create_extractor()
        extractor.input("in0", ncnn.Mat(image))
        return [np.array(extractor.extract(name)[1]) for name in names]

    names = sorted(net.output_names(), key=lambda name: int(name.removeprefix("out")))
    yield lambda: list(zip(*map(run, x), strict=True))  # it takes one image at a time


def pytorch(case, precision, batch):
    import torch

    torch.set_grad_enabled(False)
    module, x = _for_pytorch(case, batch)
    module.eval()
    yield lambda: module(x)
    frozen = torch.jit.freeze(torch.jit.trace(module, x))  # folds batchnorm
    yield lambda: frozen(x)


def ours_training(case, precision, images, labels):
    """The first epoch holds the planning, so the second is the one that counts."""
    model = _our_model(case, precision)
    settings = {"epochs": 2, "batch_size": case.batch, "optimizer": "adam", "lr": 1e-3}
    yield lambda: model.fit(images, labels, **settings)[1].seconds


def pytorch_training(case, precision, images, labels):
    import torch

    torch.set_grad_enabled(True)
    module, x = _for_pytorch(case, images)
    optimizer = torch.optim.Adam(module.parameters(), 1e-3, fused=True)
    y = torch.from_numpy(labels)

    def epoch(count=case.steps):
        start = time.perf_counter()
        for chosen in torch.randperm(len(x)).split(case.batch)[:count]:
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
                loss = torch.nn.functional.cross_entropy(module(x[chosen]), y[chosen])
            loss.backward()
            optimizer.step()
        return time.perf_counter() - start

    epoch(2)  # it picks its kernels in the first steps
    yield epoch


def _for_pytorch(case, batch):
    """The network and its input, channels last where PyTorch has that layout."""
    import torch

    torch.set_num_threads(THREADS)
    x = torch.from_numpy(batch).movedim(-1, 1)
    return in_pytorch(case.model(backend="numpy")), x if x.ndim > 3 else x.contiguous()


def _channels_first(batch):
    return np.ascontiguousarray(np.moveaxis(batch, -1, 1))


INFERENCE = {
    "cnndsl": ours,
    "ONNX Runtime": onnx_runtime,
    "OpenVINO": open_vino,
    "ncnn": ncnn_engine,
    "PyTorch": pytorch,
}
TRAINING = {"cnndsl": ours_training, "PyTorch": pytorch_training}
# The peers at each precision.
PEERS = {
    "float32": ["ONNX Runtime", "OpenVINO", "ncnn", "PyTorch"],
    "bfloat16": ["OpenVINO"],
    "int8": ["ONNX Runtime", "OpenVINO"],
}
