"""Any weights file or checkpoint gives a result or an error, whatever its header holds."""

import json
import signal
from contextlib import suppress
from pathlib import Path
from random import Random

import numpy as np
import pytest
from json_mutation import mutated
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import cnndsl
from cnndsl import limits

X = np.random.default_rng(0).uniform(0, 9, (4, 6, 5, 2)).astype("f")
MASKS = np.where(X[..., 0] < 1, 255, X[..., 0] // 3).astype(int)
BODY = "let n = 2\ninput 6x5x2 | conv 3 n=n pad=1 | batchnorm | relu | "
RUNS = {
    "classes": ("dense 3", [0, 1, 2, 0], {"class_weights": "balanced", "optimizer": "muon"}),
    "labels": ("dense 2", [[0, 1], [1, 1], [0, 0], [1, 0]], {"label_smoothing": 0.1, "ema": True}),
    "pixels": ("conv 1 n=3", MASKS, {"loss": "dice", "classes": list("abc")}),
    "regression": ("dense 2", X[:, 0, 0] * 99, {"patience": 3, "validation": 0.25}),
    "boxes": ("detect classes=1 { id }", [[[1, 1, 4, 5, 0]]] * 4, {"augment": "none"}),
}
KINDS = [*RUNS, "int8", "format 1", *(f"{it} checkpoint" for it in ("classes", "regression"))]
FORMAT_1 = Path(__file__).parent / "stored" / "version1.cnn"


def stored(kind, folder):
    """A sound file, and what uses a file in its place."""
    head, y, settings = RUNS.get(kind.split()[0], RUNS["classes"])
    text, path, calls = BODY + head, folder / "sound", iter(range(99))

    def stop_within_the_second_epoch(x):
        if next(calls) == 2:
            signal.raise_signal(signal.SIGINT)
        return x

    def resume(path):
        more = {"epochs": 2, "transform": lambda x: x}
        cnndsl.parse(text, backend="numpy").fit(X, y, checkpoint=path, resume=True, **more)

    def run(path):
        model = cnndsl.parse(text, path, "numpy")
        model.predict(X)
        model.evaluate(X, y)
        model.save(folder / "again")

    model, settings = cnndsl.parse(text, backend="numpy"), {"batch_size": 2, **settings}
    if kind == "format 1":
        text, y = FORMAT_1.read_text(), list("abab")
        return FORMAT_1.with_suffix(".safetensors"), run
    if kind.endswith("checkpoint"):
        with suppress(KeyboardInterrupt):
            model.fit(X, y, checkpoint=path, transform=stop_within_the_second_epoch, **settings)
        return path, resume
    model.fit(X, y, epochs=1, **settings)
    (model.quantize(X, tolerance=9) if kind == "int8" else model).save(path)
    return path, run


def write_damaged(sound, path, random):
    with safe_open(sound, "numpy") as file:
        ((key, text),) = file.metadata().items()
    header, arrays = json.loads(text), load_file(sound)
    name, way = random.choice(sorted(arrays)), random.randrange(20)
    if way == 0:
        del arrays[name]
    elif way == 1:
        arrays[name] = arrays[name].astype(random.choice(["i1", "u8", "f2", "f8", "?"]))
    elif way == 2:
        arrays[name] = np.resize(arrays[name], random.choices([0, 1, 2, 3], k=random.randrange(5)))
    elif way == 3:
        arrays[name + random.choice(["x", ".scale"])] = arrays[random.choice(sorted(arrays))]
    else:  # The list of layers is most of a header, so each field gets an equal chance.
        field = random.choice([*header, "metadata", "metadata"])
        header |= mutated({field: header.pop(field)}, random)
    save_file(arrays, path, {key: json.dumps(header)})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_file_gives_a_result_or_an_error(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("cnndsl.quantizing.report.call_times", lambda *_: [1])
    (sound, use), random = stored(kind, tmp_path), Random(kind)
    (path := tmp_path / "damaged").write_bytes(sound.read_bytes())
    use(path)
    for _ in range(30):
        write_damaged(sound, path, random)
        with suppress(cnndsl.Error):
            use(path)


@pytest.mark.parametrize("kind", ["pixels", "labels"])
@pytest.mark.parametrize("classes", ["a", "abcd"])
def test_weights_that_name_another_number_of_classes_are_refused(kind, classes, tmp_path):
    sound, use = stored(kind, tmp_path)
    weights = cnndsl.read_weights(sound)
    weights.changed(metadata=weights.metadata.with_output(classes=tuple(classes))).save(sound)
    with pytest.raises(cnndsl.Error, match=f"the weights name {len(classes)} classes"):
        use(sound)


def test_a_header_past_the_limit_is_neither_read_nor_written(tmp_path, monkeypatch):
    model = cnndsl.parse("input 2 | dense 2")
    model.save(tmp_path / "w")
    monkeypatch.setattr(limits, "WEIGHTS_HEADER", 99)
    for use in (cnndsl.read_weights, model.save):
        with pytest.raises(cnndsl.Error, match="limit of 99 bytes"):
            use(tmp_path / "w")
