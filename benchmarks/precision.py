"""What bfloat16 and int8 cost in accuracy, for the zoo's published ImageNet weights.

    python benchmarks/precision.py FOLDER [NAME...]

FOLDER holds `calibrate/` and `test/`, with photos that are named by their class, as in 207.jpg.
"""

import sys
import time
from pathlib import Path

import numpy as np

import cnndsl

NETWORKS = ("resnet18", "resnet50", "mobilenetv2")
COLUMNS = ("Network", "Precision", "Top-1", "Same answer", "Logit error", "Wide layers", "Size")


def logits_of(model, photos):
    return np.array([next(iter(each.outputs.values())) for each in model.predict(photos)])


def rows(name, folder):
    photos = sorted((folder / "test").glob("*.jpg"))
    labels = np.array([int(each.stem) for each in photos])
    wide = cnndsl.load(f"zoo:{name}", pretrained=True)
    start = time.perf_counter()
    small = wide.quantize(folder / "calibrate")
    print(f"{name}: quantised in {time.perf_counter() - start:.0f} s", file=sys.stderr)
    report, exact = small.report, logits_of(wide, photos)
    yield name, "float32", f"{np.mean(exact.argmax(1) == labels):.2%}", "", "", "", ""
    for model in (cnndsl.load(f"zoo:{name}", wide.weights, precision="bfloat16"), small):
        found = logits_of(model, photos)
        layers = len(report.int8_layers + report.wide_layers)
        kept = f"{len(report.wide_layers)} of {layers}"
        yield (
            "",
            model.precision,  # float32, where this machine gains nothing from bfloat16
            f"{np.mean(found.argmax(1) == labels):.2%}",
            f"{np.mean(found.argmax(1) == exact.argmax(1)):.2%}",
            f"{np.sqrt(np.mean((found - exact) ** 2)) / exact.std():.3f}",
            *(
                (kept, f"{report.after.bytes / report.before.bytes:.2f}")
                if model is small
                else ("", "")
            ),
        )


def main(folder, *names):
    for row in (COLUMNS, ["---"] * len(COLUMNS)):
        print("|", " | ".join(row), "|")
    for name in names or NETWORKS:
        for row in rows(name, Path(folder)):
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
