"""Each engine, set up as its own documentation advises for float32 on a CPU.

An engine is a generator of (name of the setting, function that runs one batch). The benchmark
keeps the fastest. Each gets its input in its own layout, outside the timing.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

THREADS = 2


def ours(case, batch):
    model = case.model(threads=THREADS)
    yield "default", lambda: model(batch)


def onnx_runtime(case, batch):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(case.onnx, options, ["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: _channels_first(batch)}
    yield "all optimisations", lambda: session.run(None, feed)[0]


def open_vino(case, batch):
    import openvino

    x, core = _channels_first(batch), openvino.Core()
    model = core.read_model(case.onnx)
    model.reshape(x.shape)
    # Without the hint it drops to bfloat16 on processors that have it.
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": THREADS,
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = core.compile_model(
        model, "CPU", settings | {"ENABLE_CPU_PINNING": False}
    ).create_infer_request()
    yield "latency", lambda: request.infer([x], share_inputs=True, share_outputs=True)[0]


def ncnn_engine(case, batch):
    import ncnn

    x, stem = _channels_first(batch), case.onnx.with_suffix("")
    if not Path(f"{stem}.ncnn.bin").exists():
        shape = ",".join(map(str, (1, *x.shape[1:])))
        command = [
            Path(sys.executable).with_name("pnnx"),
            case.onnx,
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
        return np.array(extractor.extract("out0")[1])

    yield "one image at a time", lambda: [run(image) for image in x]


def pytorch(case, batch):
    import torch

    torch.set_grad_enabled(False)
    module, x = _for_pytorch(case, batch)
    module.eval()
    yield "eager", lambda: module(x)
    frozen = torch.jit.freeze(torch.jit.trace(module, x))  # folds batchnorm
    yield "frozen", lambda: frozen(x)


def ours_training(case, images, labels):
    model = case.model(threads=THREADS)
    yield (
        "default",
        lambda: model.fit(
            images, labels, epochs=1, batch_size=case.batch, optimizer="adam", lr=1e-3
        ),
    )


def pytorch_training(case, images, labels):
    import torch

    torch.set_grad_enabled(True)
    module, x = _for_pytorch(case, images)
    optimizer = torch.optim.Adam(module.parameters(), 1e-3, fused=True)
    y = torch.from_numpy(labels)

    def epoch():
        for chosen in torch.randperm(len(x)).split(case.batch):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(module(x[chosen]), y[chosen]).backward()
            optimizer.step()

    yield "eager", epoch


def _for_pytorch(case, batch):
    """The network and its input, channels last where PyTorch has that layout."""
    import torch
    from torch_twin import twin

    torch.set_num_threads(THREADS)
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    module = twin(case.model(backend="numpy"))
    if batch.ndim not in layouts:
        return module, torch.from_numpy(_channels_first(batch))
    return module.to(memory_format=layouts[batch.ndim]), torch.from_numpy(batch).movedim(-1, 1)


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
