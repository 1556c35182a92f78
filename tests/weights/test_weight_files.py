"""The stored format, and files that are damaged or come from elsewhere."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from json_mutation import places
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import cnndsl
from cnndsl.data.fitting import Fitting
from cnndsl.errors import WeightsError
from cnndsl.weights import InputMetadata, Metadata, OutputMetadata

NETWORK = Path(__file__).parent / "stored" / "version1.cnn"
STORED = NETWORK.with_suffix(".safetensors")
BATCH = np.arange(60.0).reshape(1, 6, 5, 2)


def load(weights):
    return cnndsl.load(NETWORK, weights, backend="numpy")


def with_header(path, change, original=STORED):
    with safe_open(original, "numpy") as stored:
        header = json.loads(stored.metadata()["cnndsl"])
    change(header)
    save_file(load_file(STORED), path, {"cnndsl": json.dumps(header)})
    return path


def test_format_version_1_always_opens():
    model = load(None)
    fitting, classes = Fitting("crop", 0.9, "bicubic", 0, lossy_images=True), ("a", "b", "猫")
    assert model.metadata == Metadata(
        True,
        (InputMetadata((6, 5, 2), (1, 2), (3, 4), (0, 59), fitting),),
        (OutputMetadata("classes", classes),),
    )
    # As PyTorch computes them from the same arrays.
    np.testing.assert_allclose(model(BATCH), [[-0.7749, -1.8072, 2.2677]], atol=1e-4)
    assert list(model.weights)[:2] == ["conv1.weight", "batchnorm1.weight"]


def test_a_batch_on_another_scale_is_refused_on_every_call():
    model = load(None)
    for _ in range(20):
        model(BATCH)
    with pytest.raises(cnndsl.Error, match="trained on values from 0 to 59"):
        model(BATCH * 255)


def test_equal_weights_give_equal_files(tmp_path):
    load(None).save(tmp_path / "a.safetensors")
    load(tmp_path / "a.safetensors").save(tmp_path / "b.safetensors")
    assert (tmp_path / "a.safetensors").read_bytes() == (tmp_path / "b.safetensors").read_bytes()


def test_untrained_weights_stay_untrained_and_keep_their_input_shape(tmp_path):
    cnndsl.parse("dense 2", input_shape=(3, 2, 1)).save(tmp_path / "w.safetensors")
    model = cnndsl.parse("dense 2", tmp_path / "w.safetensors")
    assert (model.metadata.trained, model.input_shape) == (False, (3, 2, 1))


@pytest.mark.parametrize("kept", [0, 5, 8, 200, -1])
def test_a_cut_file_is_named(tmp_path, kept):
    (tmp_path / "cut.safetensors").write_bytes(STORED.read_bytes()[:kept])
    with pytest.raises(WeightsError, match=r"cut\.safetensors is damaged"):
        load(tmp_path / "cut.safetensors")


def test_a_pickle_is_refused_with_the_reason(tmp_path):
    (tmp_path / "model.pth").write_bytes(b"PK\x03\x04" + bytes(100))
    with pytest.raises(WeightsError, match="can run code"):
        load(tmp_path / "model.pth")


def test_a_newer_version_asks_for_an_upgrade_whatever_else_it_holds(tmp_path):
    path = with_header(tmp_path / "w", lambda it: it.update(format_version=3, metadata=None))
    with pytest.raises(WeightsError, match=r"format version 3(.|\n)*upgrade"):
        load(path)


def test_a_changed_list_of_layers_fails_the_fingerprint(tmp_path):
    with pytest.raises(WeightsError, match="fingerprint"):
        load(with_header(tmp_path / "w", lambda header: header["layers"].pop()))


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_a_file_from_pytorch_is_read_at_any_precision(tmp_path, dtype):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    arrays = load_file(STORED).items()
    tensors = {name: torch.tensor(each).to(getattr(torch, dtype)) for name, each in arrays}
    save_file(tensors, tmp_path / "w.safetensors", {"format": "pt"})
    for name, array in cnndsl.read_weights(tmp_path / "w.safetensors").items():
        assert array.dtype == np.float32
        np.testing.assert_array_equal(array, tensors[name].float().numpy())


def test_a_kind_of_number_that_is_not_read_is_not_called_damage(tmp_path):
    save_file({"dense1.bias": np.ones(3, np.complex64)}, tmp_path / "w.safetensors")
    with pytest.raises(WeightsError, match=r"holds `dense1\.bias` as C64"):
        load(tmp_path / "w.safetensors")


@pytest.fixture(scope="module")
def format2(tmp_path_factory):
    load(None).save(path := tmp_path_factory.mktemp("saved") / "w.safetensors")
    return path


def test_fields_that_a_file_lacks_take_their_defaults():
    assert Metadata.from_json({"inputs": [{}], "outputs": [{}]}) == Metadata()


def test_weights_that_describe_no_input_are_damaged(tmp_path, format2):
    with pytest.raises(cnndsl.Error, match="it lacks 'inputs'"):
        load(with_header(tmp_path / "w", lambda header: header["metadata"].pop("inputs"), format2))


def test_fields_from_a_later_release_are_harmless(tmp_path, format2):
    def add_fields(header):
        for container, key in [(header, None), *places(header)]:
            record = container if key is None else container[key]
            if isinstance(record, dict) and key not in ("arguments", "settings"):
                record["later"] = [1]

    model = load(with_header(tmp_path / "w", add_fields, format2))
    assert model.metadata == load(None).metadata
    np.testing.assert_array_equal(model(BATCH), load(None)(BATCH))


@given(st.integers(0, 1400), st.integers(0, 255))
def test_any_changed_byte_gives_a_model_that_runs_or_an_error(tmp_path, where, byte):
    content = bytearray(STORED.read_bytes())
    content[where] = byte
    (tmp_path / "w").write_bytes(content)
    with suppress(cnndsl.Error):
        assert load(tmp_path / "w")(BATCH).shape == (1, 3)


@pytest.fixture
def beside_damage(tmp_path):
    (tmp_path / "net.safetensors").write_bytes(STORED.read_bytes()[:100])
    return shutil.copy(NETWORK, tmp_path / "net.cnn")


@pytest.mark.parametrize(("command", "status"), [("check", 0), ("summary", 0), ("run", 1)])
def test_damaged_weights_stop_only_what_needs_them(cli, beside_damage, command, status):
    result = cli(command, beside_damage)
    assert result.exit_code == status
    assert "net.safetensors is damaged" in result.stderr


def test_a_broken_link_beside_a_network_is_not_taken_for_no_weights(tmp_path):
    (tmp_path / "net.safetensors").symlink_to(tmp_path / "moved.safetensors")
    with pytest.raises(cnndsl.Error, match=r"cannot read .*net\.safetensors"):
        cnndsl.load(shutil.copy(NETWORK, tmp_path / "net.cnn"))


def test_saving_does_not_destroy_a_network(tmp_path):
    path = shutil.copy(NETWORK, tmp_path / "net.cnn")
    with pytest.raises(WeightsError, match=r"net\.safetensors"):
        cnndsl.load(path).save(path)
    assert path.read_bytes() == NETWORK.read_bytes()
