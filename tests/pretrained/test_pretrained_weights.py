"""Name tables, timm's config.json and the Hub's failures. Nothing here uses the network."""

import json

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

import cnndsl
from cnndsl.data.fitting import Fitting
from cnndsl_plugins.pretrained.config import read_config

SOURCE = """
block unit { conv 1 n=3 bias=false | batchnorm }
input 4x4x3
unit | relu | unit | dense 2
"""
TABLE = """
architectures = ["tiny"]
[names]
unit1 = "body.1"
unit2 = "body.0"
"unit*.conv1" = "conv"
"unit*.batchnorm1" = "norm"
"unit2.batchnorm1" = "last"
dense1 = "fc"
"""
THEIRS = {
    "unit1.conv1": "body.1.conv",
    "unit1.batchnorm1": "body.1.norm",
    "unit2.conv1": "body.0.conv",
    "unit2.batchnorm1": "body.0.last",
    "dense1": "fc",
}
PUBLISHED = {"mean": [0.2, 0.4, 1], "std": [1, 1, 0.2], "crop_pct": 0.9, "interpolation": "bicubic"}
CONFIG = {"architecture": "tiny", "label_names": ["no", "yes"], "pretrained_cfg": PUBLISHED}


class Project:
    """A network with a table beside it, and a folder as the Hub would hold it."""

    def __init__(self, root):
        self.network, self.table = root / "tiny.cnn", root / "tiny.names.toml"
        self.folder = root / "download"
        self.folder.mkdir()
        self.network.write_text(SOURCE)
        self.table.write_text(TABLE)
        self.write_config(CONFIG)
        random = np.random.default_rng(0)
        shapes = {name: each.shape for name, each in cnndsl.parse(SOURCE).weights.items()}
        self.ours = {name: random.random(shape, np.float32) for name, shape in shapes.items()}
        self.theirs = {"body.1.norm.num_batches_tracked": np.array([7])}
        for name, values in self.ours.items():
            stage, _, suffix = name.rpartition(".")
            self.theirs[f"{THEIRS[stage]}.{suffix}"] = values
        self.write_weights(self.theirs)

    def write_config(self, config):
        (self.folder / "config.json").write_text(json.dumps(config))

    def write_weights(self, arrays):
        save_file(arrays, self.folder / "model.safetensors")

    def load(self, weights=None):
        return cnndsl.load(self.network, weights or self.folder, "numpy")

    def check(self, model):
        np.testing.assert_equal(dict(model.weights), self.ours)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize("name", ["", "model.safetensors"])
def test_names_and_preprocessing_come_across(project, name):
    model = project.load(project.folder / name)
    project.check(model)
    assert model.metadata.mean == pytest.approx((51, 102, 255))
    assert model.metadata.std == pytest.approx((255, 255, 51))
    assert model.metadata.fitting == Fitting("crop", 0.9, "bicubic")
    assert model.metadata.classes == ("no", "yes")


def test_saved_again_they_need_no_table(project, tmp_path):
    model = project.load()
    model.save(tmp_path / "tiny.safetensors")
    project.table.unlink()
    again = cnndsl.load(project.network)
    project.check(again)
    assert again.metadata == model.metadata


def test_fine_tuning_a_new_head_keeps_the_rest(project, cli, tmp_path):
    for index, colour in enumerate(["red", "green", "blue"] * 4):
        (tmp_path / "data" / colour).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (9, 6), colour).save(tmp_path / "data" / colour / f"{index}.png")
    project.network.write_text(SOURCE.replace("dense 2", "dense 3"))
    command = ("train", project.network, tmp_path / "data", "--epochs", 1, "--backend", "numpy")
    assert cli(*command, "--weights", project.folder, "--freeze").exit_code == 0

    tuned = cnndsl.load(project.network)
    assert tuned.metadata.classes == ("blue", "green", "red")
    assert tuned.metadata.mean == pytest.approx((51, 102, 255))
    assert tuned.metadata.fitting == Fitting("crop", 0.9, "bicubic", order="rgb")
    for name, values in project.ours.items():
        assert np.array_equal(tuned.weights[name], values) != name.startswith("dense1")


def test_weights_with_our_names_skip_the_table(project):
    project.write_weights(project.ours)
    project.check(project.load())


def test_a_config_is_not_applied_to_another_file_in_its_folder(project):
    save_file(project.theirs, project.folder / "other.safetensors")
    with pytest.raises(cnndsl.Error, match="does not say how to scale the input"):
        project.load(project.folder / "other.safetensors")


def test_a_channel_order_is_no_scaling(project):
    project.write_config({"id2label": {"0": "no", "1": "yes"}})
    project.network.write_text(SOURCE.replace("4x4x3", "4x4x3 order=bgr"))
    with pytest.raises(cnndsl.Error, match="does not say how to scale the input"):
        project.load()


def test_a_table_saved_on_windows(project):
    project.table.write_bytes(TABLE.replace("\n", "\r\n").encode("utf-8-sig"))
    project.check(project.load())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.replace('"fc"', '"fcc"'), "no `fcc.weight`(.|\n)*did you mean `fc.weight`"),
        (TABLE.replace('"body.0"', '"body.1"'), "gives `body.1.conv.weight` to `unit2.conv1"),
        (TABLE.replace('dense1 = "fc"', ""), "`dense1.weight` is missing"),
        (TABLE.replace('"fc"', "fc"), "not a table of names.*line 9"),
        (TABLE.replace('"fc"', "3"), "`dense1` must be in quotes"),
        (TABLE.replace("[names]", ""), r"needs a `\[names\]` line"),
        (TABLE.replace("architectures", "architecture"), "`architecture` is not one of"),
        (TABLE.replace('"tiny"', '"tf_tiny"'), "holds a tiny, but .* is for tf_tiny"),
        ("version = 2" + TABLE, "version 2"),
    ],
)
def test_a_wrong_table_is_named(project, table, message):
    project.table.write_text(table)
    with pytest.raises(cnndsl.Error, match=message):
        project.load()


def test_with_no_table_the_error_says_where_one_goes(project):
    project.table.unlink()
    with pytest.raises(cnndsl.Error, match=r"map ours to them in .*tiny\.names\.toml"):
        project.load()


@pytest.mark.parametrize(
    ("name", "message"),
    [("body.2.conv.weight", "no place for `body.2.conv.weight`"), ("fc.bias", "is 5, but")],
)
def test_nothing_loads_in_part(project, name, message):
    project.write_weights(project.theirs | {name: np.ones(5, np.float32)})
    with pytest.raises(cnndsl.Error, match=message):
        project.load()


@pytest.mark.parametrize(
    "change", [{"std": [0, 1, 1]}, {"mean": 0.5}, {"crop_mode": "border"}, {"crop_pct": "a"}]
)
def test_preprocessing_that_cannot_be_followed_is_refused(project, change):
    project.write_config(CONFIG | {"pretrained_cfg": PUBLISHED | change})
    with pytest.raises(cnndsl.Error, match=r"cannot use .*config\.json"):
        project.load()


@pytest.mark.parametrize(
    ("config", "classes"),
    [
        (CONFIG | {"label_names": {"1": "yes", "0": "no"}}, ("no", "yes")),
        (CONFIG | {"label_names": {"0": "no"}, "num_classes": 2}, ("no", "1")),
        (CONFIG | {"label_descriptions": {"no": "not at all"}}, ("not at all", "yes")),
        ({"architecture": "tiny", "labels": ["a", "b"], **PUBLISHED}, ("a", "b")),
    ],
)
def test_the_forms_of_timms_config(project, config, classes):
    project.write_config(config)
    metadata = project.load().metadata
    assert (metadata.classes, metadata.fitting) == (classes, Fitting("crop", 0.9, "bicubic"))


def test_what_timm_leaves_out_has_its_default(project):
    project.write_config(CONFIG | {"pretrained_cfg": {"mean": [0.5] * 3, "crop_mode": None}})
    assert project.load().metadata.fitting == Fitting("crop", 0.875, "bicubic")


def test_transformers_config_gives_classes_but_no_scaling(project):
    project.write_config({"architectures": ["Tiny"], "id2label": {"0": "no", "1": "yes"}})
    with pytest.raises(cnndsl.Error, match="does not say how to scale the input"):
        project.load()
    project.network.write_text(SOURCE.replace("4x4x3", "4x4x3 std=255"))
    assert project.load().metadata.classes == ("no", "yes")


@pytest.mark.parametrize("shape", [(9, 2), (4, 5, 6, 2)])
def test_state_dicts_of_signals_and_volumes(shape, tmp_path):
    torch = pytest.importorskip("torch")
    kinds = ("Conv", "BatchNorm", "ConvTranspose")
    conv, norm, up = (getattr(torch.nn, f"{kind}{len(shape) - 1}d") for kind in kinds)
    module = torch.nn.Sequential(conv(2, 4, 3), norm(4), up(4, 3, 2, 2))
    a, b = torch.randn(2, 3, *shape)
    module(a.movedim(-1, 1))  # which moves the running averages
    state = {name: each.numpy() for name, each in module.eval().state_dict().items()}
    save_file(state, tmp_path / "net.safetensors")
    start = f"input {'x'.join(map(str, shape))} dims={len(shape) - 1}"
    (tmp_path / "net.cnn").write_text(
        "shared block tower { conv 3 n=4 | batchnorm | convtranspose 2 n=3 stride=2 }\n"
        f"{start} as a\n{start} as b\nsub {{ @a | tower, @b | tower }}"
    )
    names = (
        '"tower" = ""\n"tower.conv1" = "0"\n"tower.batchnorm1" = "1"\n"tower.convtranspose1" = "2"'
    )
    (tmp_path / "net.names.toml").write_text(f"[names]\n{names}")
    expected = (module(a.movedim(-1, 1)) - module(b.movedim(-1, 1))).movedim(1, -1)
    found = cnndsl.load(tmp_path / "net.cnn", backend="numpy")(a.numpy(), b.numpy())
    np.testing.assert_allclose(found, expected.detach(), atol=1e-5)


def test_imagenet_classes(project):
    published = PUBLISHED | {"tag": "a1_in1k"}
    project.write_config({"architecture": "a", "num_classes": 1000, "pretrained_cfg": published})
    classes = read_config(project.folder / "config.json").classes
    assert len(classes) == len(set(classes)) == 1000
    assert (classes[285], classes[967]) == ("Egyptian cat", "espresso")


@pytest.fixture
def client(monkeypatch):
    client = pytest.importorskip("huggingface_hub")
    monkeypatch.setattr(client, "try_to_load_from_cache", lambda *args, **kwargs: None)
    return client


@pytest.mark.parametrize("named", ["v2", "refs/pr/1"])
def test_the_hub_is_asked_for_safetensors_only(named, project, client, monkeypatch):
    asked = []

    def download(repository, filename, revision):
        asked.append((repository, filename, revision))
        return project.folder / filename

    monkeypatch.setattr(client, "hf_hub_download", download)
    project.check(project.load(f"hf:someone/tiny@{named}"))
    assert asked == [("someone/tiny", each, named) for each in ("config.json", "model.safetensors")]


def test_fit_starts_from_the_hubs_weights_under_a_resized_head(project, client, monkeypatch):
    monkeypatch.setattr(client, "hf_hub_download", lambda _, name, revision: project.folder / name)
    model, x = cnndsl.load(project.network), np.random.default_rng(0).integers(0, 256, (9, 4, 4, 3))
    model.fit(x, list("abc") * 3, weights="hf:someone/tiny", freeze=True, epochs=1)
    assert (model.metadata.classes, model.metadata.fitting.crop_fraction) == (tuple("abc"), 0.9)
    assert np.array_equal(model.weights["unit1.conv1.weight"], project.ours["unit1.conv1.weight"])


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("RepositoryNotFoundError", "has no hf:someone/tiny"),
        ("RemoteEntryNotFoundError", "has no model.safetensors"),
        ("LocalEntryNotFoundError", "cannot download hf:someone/tiny"),
    ],
)
def test_the_hubs_failures_are_explained(project, client, monkeypatch, failure, message):
    def download(*args, **kwargs):
        kind = getattr(client.errors, failure)
        raise kind.__new__(kind)  # made without the HTTP response that it would hold

    monkeypatch.setattr(client, "hf_hub_download", download)
    with pytest.raises(cnndsl.Error, match=message):
        project.load("hf:someone/tiny")


@pytest.mark.parametrize("name", ["hf:", "hf:resnet18", "hf:../x", "hf:a/b/c", "hf:a/b@c/../d"])
def test_a_malformed_name(project, name):
    with pytest.raises(cnndsl.Error, match="write it as hf:OWNER/NAME"):
        project.load(name)
