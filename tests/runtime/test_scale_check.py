import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import cnndsl
from cnndsl.data.scale_check import Extremes, ScaleCheck
from cnndsl.errors import DataError

TEXT = "input 8x8x1 | dense 2"
PHOTOS = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 1)).astype(np.float32)
Y = np.arange(12) % 2


def trained(x, **options):
    model = cnndsl.parse(TEXT, backend="numpy", **options)
    model.fit(x, np.arange(len(x)) % 2, epochs=1)
    return model


def accepts(check, batch):
    try:
        check.require(batch, "the batch")
    except DataError:
        return False
    return True


def samples(seed, count, size):
    """Each on a scale of its own: dim or bright, signed or not, whole or in fractions."""
    random = np.random.default_rng(seed)
    x = random.random((count, size)) - random.choice([0, 0, 0.5], (count, 1))
    x *= random.choice([0, 0.01, 1, 4, 255, 255, 65535], (count, 1))
    return np.where(random.random((count, 1)) < 0.3, x.round(), x).astype(np.float32)


@pytest.mark.parametrize(
    ("values", "known", "advice"),
    [
        ([0, 0.5, 1], (0, 255), "multiply the data by 255"),
        ([0, 200], (0, 1), "divide the data by 255"),
        ([0.5, 200], (0, 1), "divide the data by 255"),
        ([-2.1, 2.6], (0, 255), "before it is standardised"),
        ([0, 100, 65535], (0, 255), "scale the data"),
        ([np.nan, 200], (0, 1), "divide the data by 255"),
    ],
)
def test_another_scale_is_named(values, known, advice):
    with pytest.raises(DataError, match=f"(?s)a.npy has values from .*{advice}"):
        ScaleCheck(known).require(np.float32([values]), "a.npy")


@pytest.mark.parametrize(
    ("values", "known"),
    [([0, 0], (0, 255)), ([0, 1, 2], (0, 255)), ([0.5, 300], (16, 235)), ([0, 255], None)],
)
def test_dark_or_bright_data_passes(values, known):
    assert accepts(ScaleCheck(known), np.float32([values]))


@given(st.integers(0, 10**6), st.sampled_from([1, 5, 64]), st.integers(1, 6))
def test_training_samples_pass_and_no_verdict_depends_on_the_batch(seed, size, count):
    training, extremes = samples(seed, count, size), Extremes()
    for part in np.array_split(training, min(count, 2)):
        extremes.add(part)
    check = ScaleCheck((extremes.low, extremes.high), extremes.faint_peak)
    assert accepts(check, training)
    others = np.concatenate([training, samples(seed + 1, 12, size)])
    alone = np.array([accepts(check, each[None]) for each in others])
    assert alone[:count].all()
    for rows in np.random.default_rng(seed).integers(0, len(others), (30, 3)):
        assert accepts(check, others[rows]) == alone[rows].all()


def test_one_fraction_does_not_hide_a_batch_of_bytes():
    model, batch = trained(PHOTOS / 255), PHOTOS.copy()
    batch[:, 1:] = 0.5
    for call in (model, model.predict, lambda x: model.evaluate(x, Y), lambda x: model.fit(x, Y)):
        with pytest.raises(DataError, match="divide the data by 255"):
            call(batch)


def test_the_one_sample_on_another_scale_is_named():
    model, batch = trained(PHOTOS), PHOTOS.copy()
    batch[7] /= 255
    with pytest.raises(DataError, match="sample 7 of the batch"):
        model(batch)
    with pytest.raises(DataError, match=r"the data\[7\]"):
        model.evaluate(batch, Y)


def test_the_range_covers_all_the_training_data():
    x = np.random.default_rng(0).random((9000, 8, 8, 1), np.float32)
    x[np.arange(0, 9000, 900), 0, 0, 0] = np.arange(10) * 50
    model = trained(x)
    assert model.metadata.value_range == (0, 450)
    assert model(x).shape == (9000, 2)
    model.fit(x[:8] * 500, Y[:8], epochs=1)
    assert model.metadata.value_range == (0, (x[:8] * 500).max())


def test_dim_16_bit_frames_pass_alone_and_standardised_ones_do_not(tmp_path):
    frames = np.random.default_rng(0).integers(90, 130, (12, 8, 8)).astype(np.uint16)
    frames[Y == 1, 2, 2] = 60000
    for at, frame in enumerate(frames):
        (tmp_path / str(Y[at])).mkdir(exist_ok=True)
        Image.fromarray(frame).save(tmp_path / str(Y[at]) / f"{at}.png")
    model = cnndsl.parse(TEXT, backend="numpy")
    model.fit(tmp_path, epochs=1)
    model.save(tmp_path / "w.safetensors")
    model = cnndsl.parse(TEXT, tmp_path / "w.safetensors", "numpy")
    together = model.predict(tmp_path)
    for each in together:
        assert model.predict(each.source)[0].probability == pytest.approx(each.probability)
    assert model(frames[:1, ..., None] / 257).shape == (1, 2)
    with pytest.raises(DataError, match="before it is standardised"):
        model((PHOTOS - 128) / 74)
    # A picture is on the scale of every picture, even for weights that never saw a dim one.
    assert len(trained(PHOTOS).predict(tmp_path)) == 12


def test_a_setting_turns_it_off(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.cnn").write_text(TEXT)
    trained(PHOTOS).save("net.safetensors")
    np.savez("unit.npz", x=PHOTOS / 255, y=Y)
    for command in (("run",), ("eval",), ("train", "--freeze", "-o", "b.safetensors")):
        line = (*command, "net.cnn", "unit.npz", "--backend", "numpy")
        assert "--no-check-scale" in cli(*line).stderr
        assert cli(*line, "--no-check-scale").exit_code == 0
    model = cnndsl.load("net.cnn", backend="numpy", check_scale=False)
    assert pickle.loads(pickle.dumps(model))(PHOTOS / 255).shape == (12, 2)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_samples_result_does_not_depend_on_its_batch(backend):
    text = "input 8x8x1 | conv 3 n=4 | batchnorm | relu | dropout 0.3 | dense 2"
    model, random = cnndsl.parse(text, backend=backend), np.random.default_rng(0)
    model.fit(PHOTOS, Y, epochs=2)
    alone = np.array([model.predict(each)[0].probability for each in PHOTOS])
    for count in (2, 7, 65, 130):
        rows = random.integers(0, len(PHOTOS), count)
        together = [each.probability for each in model.predict(PHOTOS[rows])]
        np.testing.assert_allclose(together, alone[rows], rtol=1e-5)


@pytest.mark.parametrize(("known", "peak"), [((0, 1), 255), ((0, 255), 65535)])
def test_training_on_bytes_is_advised_only_where_it_helps(known, peak):
    with pytest.raises(DataError) as caught:
        ScaleCheck(known).require(np.float32([[0, peak]]), "a.npy")
    assert ("train on 0 to 255" in caught.value.help) == (peak == 255)
