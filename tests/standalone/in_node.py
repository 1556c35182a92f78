"""Runs a WebAssembly module in Node. As a script, it does so for zoo networks at their own size.

python in_node.py [NAME...]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from driving import samples

import cnndsl

SCRIPT = """
import fs from "node:fs";
const {{ load }} = await import({address});
const given = JSON.parse(fs.readFileSync(0)), net = await load();
const plain = (key, value) => (ArrayBuffer.isView(value) ? [...value] : value);
const main = async () => {{ {body} }};
console.log(JSON.stringify(await main().catch((error) => String(error)), plain));
"""


def in_node(library, body, given=None):
    """What `body` returns or throws. It has `load`, `net` and `given`."""
    script = SCRIPT.format(address=json.dumps(library.files[1].as_uri()), body=body)
    command = ["node", "--input-type=module", "-e", script]
    done = subprocess.run(command, input=json.dumps(given), capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def compiled(model, path, **settings):
    path.with_name("package.json").write_text('{"type": "module"}')
    return model.compile_library(path, **settings)


def outputs_in_node(library, inputs):
    body = "return [net.run(given[1], given[0])].flat()"
    found = in_node(library, body, [len(inputs[0]), [each.ravel().tolist() for each in inputs]])
    return [np.array(each, np.float32) for each in found]


def error_in_node(library, model, count):
    """From the NumPy reference, as a share of an output's largest value."""
    inputs = samples(model, count)
    wanted = model.program().evaluate(inputs, model.weights)
    pairs = zip(outputs_in_node(library, inputs), wanted, strict=True)
    return np.max([np.abs(a - b.ravel()).max() / np.abs(b).max() for a, b in pairs])


if __name__ == "__main__":
    zoo = sorted(each.stem for each in Path(cnndsl.zoo.__file__).parent.glob("*.cnn"))
    for name in sys.argv[1:] or zoo:
        with tempfile.TemporaryDirectory() as folder:
            model = cnndsl.load(f"zoo:{name}")
            # Doubled, the initial weights carry a signal to the output.
            model = model.with_weights(
                {k: w * (1 + (w.ndim > 1)) for k, w in model.weights.items()}
            )
            library = compiled(model, Path(folder, "net.wasm"))
            error = error_in_node(library, model, 1)
            print(f"{name:20} {library.size / 1e6:7.1f} MB, error {error:.1e}", flush=True)
            assert error < 1e-4
