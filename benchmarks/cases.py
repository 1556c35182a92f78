"""A case of the benchmark, and the files that the engines read. Each file is made only once."""

import runpy
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import cnndsl

HERE = Path(__file__).parent
ZOO = HERE.parent / "cnndsl" / "zoo"
CALIBRATION = 8  # samples


@dataclass(frozen=True)
class Case:
    """Written as NAME:BATCH, then perhaps another input shape, and the steps of a training case."""

    name: str
    batch: int
    size: tuple[int, ...] | None
    steps: int
    cache: Path

    @staticmethod
    def parse(text, cache):
        name, batch, *more = text.split(":")
        size = next((tuple(map(int, each.split("x"))) for each in more if "x" in each), None)
        steps = next((int(each) for each in more if "x" not in each), 0)
        return Case(name, int(batch), size, steps, cache)

    @property
    def title(self):
        return f"{Path(self.name).stem} {'x'.join(map(str, self.size or ()))}".strip()

    @property
    def is_imported(self):
        return Path(self.name).suffix not in ("", ".cnn")

    def file(self, name):
        return self.cache / self.title.replace(" ", "_") / name

    def model(self, weights=None, **options):
        # Plain arrays, which any version of cnndsl takes.
        weights = weights or dict(np.load(self.file("weights.npz")))
        source = self.file("model.cnn")
        return cnndsl.load(source, weights, input_shape=self.size, check_scale=False, **options)

    def samples(self, count):
        shape = np.load(self.file("calibration.npy"), mmap_mode="r").shape[1:]
        return np.random.default_rng(0).standard_normal((count, *shape), np.float32)

    def expected(self):
        """The NumPy reference's outputs for the first two samples."""
        return list(np.load(self.file("expected.npz")).values())


def make_files(case, precision, outside):
    """`outside` is the folder that holds other people's models."""
    if not case.file("expected.npz").exists():
        case.file("").mkdir(parents=True, exist_ok=True)
        model = _read(case, outside)
        np.savez(case.file("weights.npz"), **model.weights)
        if not case.file("model.onnx").exists():
            model.export(case.file("model.onnx"))
        shape = (CALIBRATION, *model.input_shape)
        np.save(case.file("calibration.npy"), np.random.default_rng(1).standard_normal(shape, "f4"))
        outputs = case.model(backend="numpy")(case.samples(2))
        np.savez(case.file("expected.npz"), *outputs if isinstance(outputs, tuple) else [outputs])
    if precision == "int8" and not case.file("int8.onnx").exists():
        _quantize_for_the_peers(case)
    if precision == "int8" and not case.file("int8.safetensors").exists():
        samples = np.load(case.file("calibration.npy"))
        # The peers keep no layer in float32 either.
        case.model().quantize(samples, tolerance=np.inf).save(case.file("int8.safetensors"))


def in_pytorch(model):
    """As `cnndsl export` writes it, in plain `torch.nn` layers, and with the same weights."""
    import torch

    with tempfile.TemporaryDirectory() as folder:
        model.export(f"{folder}/net.py")
        net = runpy.run_path(f"{folder}/net.py")["Net"]()
    net.load_state_dict({name: torch.tensor(values) for name, values in model.weights.items()})
    layouts = {3: torch.channels_last, 4: torch.channels_last_3d}
    return net.to(memory_format=layouts.get(len(model.input_shape), torch.preserve_format))


def _command(*arguments):
    subprocess.run([Path(sys.executable).with_name("cnndsl"), *map(str, arguments)], check=True)


def _read(case, outside):
    """The peers get a plain ONNX file as it came, and any other as cnndsl exports it."""
    name, text, onnx = Path(case.name), case.file("model.cnn"), case.file("model.onnx")
    shape = ["--input-shape", "x".join(map(str, case.size))] if case.size else []
    if name.suffix in (".yaml", ".timm"):
        _export_from_pytorch(name, case.size, onnx)
        _command("import", onnx, "-o", text, "--overwrite")
    elif case.is_imported:
        found = next(outside.rglob(case.name), None) if outside else None
        if not found:
            raise SystemExit(f"give the folder that holds {name} with --files")
        _command("import", found, "-o", text, "--overwrite", *shape)
        if name.suffix == ".onnx" and _is_plain(found):
            onnx.write_bytes(found.read_bytes())
    else:
        places = (HERE / "networks" / f"{name}.cnn", ZOO / f"{name}.cnn", name)
        text.write_bytes(next(each for each in places if each.is_file()).read_bytes())
    model = cnndsl.load(text, backend="numpy", input_shape=case.size)
    if text.with_suffix(".safetensors").exists():
        return model
    # Doubled, the initial weights carry a signal to the output, so the check means something.
    return model.with_weights(
        {key: each * 2 if each.ndim > 1 else each for key, each in model.weights.items()}
    )


def _is_plain(path):
    """Whether an ONNX file is in float32, with standard operators only."""
    import onnx

    graph = onnx.load(path).graph
    kinds = {each.type.tensor_type.elem_type for each in graph.output}
    kinds |= {each.data_type for each in graph.initializer}
    return onnx.TensorProto.FLOAT16 not in kinds and all(
        onnx.defs.has(node.op_type) and not onnx.defs.get_schema(node.op_type).deprecated
        for node in graph.node
    )


def _export_from_pytorch(name, size, path):
    """An untrained model: NAME.yaml is one of Ultralytics', and NAME.timm one of timm's."""
    import torch

    for operator in ("nms", "qnms"):  # without these, torchvision fails beside a CPU-only PyTorch
        if not hasattr(torch.ops.torchvision, operator):
            torch.library.define(
                f"torchvision::{operator}", "(Tensor a, Tensor b, float c) -> Tensor"
            )
    torch.manual_seed(0)
    if name.suffix == ".yaml":
        from ultralytics.nn.tasks import DetectionModel

        module = DetectionModel(str(name), verbose=False)
        module.model[-1].export, module.model[-1].format = True, "onnx"
    else:
        import timm

        module = timm.create_model(name.stem)
    x = torch.randn(4, size[-1], *size[:-1])
    # With statistics that suit the weights, a signal reaches the output.
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.2, 0.6)
    with torch.no_grad():
        module.train()(x)
        torch.onnx.export(module.eval(), (x[:1],), path, opset_version=17, dynamo=False)


def _quantize_for_the_peers(case):
    """ONNX Runtime's static QDQ model: unsigned activations, and a scale for each filter."""
    import onnx
    from onnxruntime import quantization

    model, ready = onnx.load(case.file("model.onnx")), case.file("preprocessed.onnx")
    if model.opset_import[0].version < 13:  # the first with scales for each channel
        model = onnx.version_converter.convert_version(model, 13)
    onnx.save(model, ready)  # given the model itself, ONNX Runtime loses the data of its shapes
    quantization.quant_pre_process(ready, ready, skip_symbolic_shape=True)
    samples = np.moveaxis(np.load(case.file("calibration.npy")), -1, 1)
    feeds = ({model.graph.input[0].name: each[None].copy()} for each in samples)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    quantization.quantize_static(
        ready,
        case.file("int8.onnx"),
        Reader(),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
