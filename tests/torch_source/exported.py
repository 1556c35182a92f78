"""Exports many models, runs them all in one process without cnndsl, and compares the results."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from cnndsl.network.trace import index_counts


def disturbed(model):
    """Initial ones and zeros would hide a weight that is used in the wrong place."""
    random = np.random.default_rng(0)
    return model.with_weights(
        {
            key: each + random.uniform(0, 0.3, each.shape) if np.ptp(each) == 0 else each
            for key, each in model.weights.items()
        }
    )


def assert_close(found, expected, what, floor=1e-2):
    assert found.shape == expected.shape, what
    scale = max(np.abs(expected[np.isfinite(expected)]).max(initial=0), floor)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * scale, err_msg=what)


class Exported:
    def __init__(self, folder):
        self.folder, self.expected = folder, {}

    def add(self, name, model, batch=3, trace=False, trains_alike=True):
        """A batch of one is only run, and a larger one takes a training step too."""
        torch = pytest.importorskip("torch")
        path, random = self.folder / f"{name}.py", np.random.default_rng(1)
        model.export(path)
        model.export(path.with_suffix(".safetensors"))
        counts = index_counts(model.network)
        given = [
            np.float32(
                random.integers(counts[label], size=(batch, *shape))
                if label in counts
                else random.standard_normal((batch, *shape))
            )
            for label, shape in model.input_shapes.items()
        ]
        inputs = [np.ascontiguousarray(np.moveaxis(each, -1, 1)) for each in given]
        np.savez(path.with_suffix(".npz"), *inputs, trace=trace)
        outputs = model(*given) if len(model.network.outputs) > 1 else [model(*given)]
        expected = self.expected[name] = {
            f"{mode} {index}": np.moveaxis(each, -1, 1)
            for index, each in enumerate(outputs)
            for mode in ("eval", "traced")[: 1 + trace]
        }
        if batch > 1 and trains_alike:
            module = model.to_torch().train().double()
            found = module(*(torch.tensor(each).double() for each in inputs))
            found = found if isinstance(found, tuple) else (found,)
            if (loss := sum(each.sin().sum() for each in found)).requires_grad:
                loss.backward()
            tensors = {f"train {index}": each for index, each in enumerate(found)}
            for key, each in module.state_dict(keep_vars=True).items():
                tensors[f"state {key}"] = each
                if each.grad is not None:
                    tensors[f"gradient {key}"] = each.grad
            expected |= {key: each.detach().numpy() for key, each in tensors.items()}

    def run(self):
        script = Path(__file__).with_name("run_exported.py")
        subprocess.run([sys.executable, script, self.folder], check=True)
        return self

    def text(self, name):
        return (self.folder / f"{name}.py").read_text()

    def results(self, name):
        error = self.folder / f"{name}.error"
        assert not error.exists(), error.read_text() + self.text(name)
        return np.load(self.folder / f"{name}.out.npz")

    def check(self, name):
        found, expected = self.results(name), self.expected[name]
        # A gradient that cancels to nothing is judged on the scale of the others.
        gradients = [np.abs(it).max() for key, it in expected.items() if key.startswith("gradient")]
        for key, each in expected.items():
            bounds = (max(1, *gradients),) if key.startswith("gradient") else ()
            assert_close(found[key], each, f"{key} of\n{self.text(name)}", *bounds)

    def check_style(self):
        if not find_spec("ruff"):
            pytest.skip("needs ruff")
        for command in (["format", "--diff"], ["check", "--select", "E4,E7,E9,F,I"]):
            arguments = [sys.executable, "-m", "ruff", *command, "--isolated", "--no-cache"]
            result = subprocess.run([*arguments, self.folder], capture_output=True, text=True)
            assert result.returncode == 0, result.stdout + result.stderr
