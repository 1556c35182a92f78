"""Runs exported source where cnndsl cannot be imported: `python run_exported.py FOLDER`.

Each NAME.py there comes with NAME.safetensors and NAME.npz, and gets a NAME.out.npz or NAME.error.
"""

import runpy
import sys
import traceback
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file


def results(path):
    stored = np.load(path.with_suffix(".npz"))
    inputs = tuple(torch.tensor(stored[key]) for key in stored if key != "trace")
    net = runpy.run_path(str(path))["Net"]().eval()
    net.load_state_dict(load_file(path.with_suffix(".safetensors")), strict=True)

    def outputs(module, mode):
        found = module(*inputs)
        found = found if isinstance(found, tuple) else (found,)
        return {f"{mode} {index}": each for index, each in enumerate(found)}

    with torch.no_grad():
        found = outputs(net, "eval")
        if stored["trace"]:
            found |= outputs(torch.export.export(net, inputs).module(), "traced")
    if len(inputs[0]) > 1:
        torch.manual_seed(0)
        # Doubles, since batchnorm over a few values magnifies rounding.
        inputs = tuple(each.double() for each in inputs)
        trained = outputs(net.double().train(), "train")
        loss = sum(each.sin().sum() for each in trained.values())
        if loss.requires_grad:
            loss.backward()
        for key, each in net.state_dict(keep_vars=True).items():
            found[f"state {key}"] = each
            if each.grad is not None:
                found[f"gradient {key}"] = each.grad
        found |= trained
    return {key: each.detach().numpy() for key, each in found.items()}


if __name__ == "__main__":
    sys.modules.update(cnndsl=None, cnndsl_plugins=None)
    torch.set_num_threads(1)
    for path in Path(sys.argv[1]).glob("*.py"):
        try:
            np.savez(path.with_suffix(".out.npz"), **results(path))
        except Exception:
            path.with_suffix(".error").write_text(traceback.format_exc())
        path.with_suffix(".safetensors").unlink()
