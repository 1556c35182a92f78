"""Exported source computes and trains as the model does, with cnndsl out of reach."""

from pathlib import Path

import pytest
from exported import Exported, disturbed
from networks import generate

import cnndsl
from cnndsl import zoo
from cnndsl.frontend.build import build
from cnndsl.language.diagnostics import read_source
from cnndsl.plugging.registry import installed

RELEASED = sorted(Path(__file__).parents[1].glob("released/format1/*/*.cnn"))
GENERATED = {
    f"generated{seed}": generate(seed, 1 + seed % 3, twins=seed % 4 == 0) for seed in range(36)
}
# The smallest inputs that they take, where their own is slow.
SMALL = {"alexnet": 63, "unet": 188, "lenet5": None, "siamese": None}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    files = Exported(tmp_path_factory.mktemp("source"))
    for name, each in GENERATED.items():
        model = disturbed(cnndsl.parse(each.source, backend="numpy"))
        files.add(name, model, trace=each.seed < 6)
    for path in RELEASED:
        model = cnndsl.load(path, backend="numpy", check_scale=False)
        is_random = any(node.kind == "dropout" for node in model.network)
        files.add(f"{path.parent.name}_{path.stem}", model, trains_alike=not is_random)
    return files.run()


@pytest.fixture(scope="module")
def exported_zoo(tmp_path_factory):
    pytest.importorskip("torch")
    files = Exported(tmp_path_factory.mktemp("zoo"))
    networks = {name: build(read_source(f"zoo:{name}"), installed().layers) for name in zoo.names()}
    traced = set()
    for name, network in sorted(networks.items(), key=lambda pair: len(list(pair[1]))):
        *size, channels = next(iter(network.input_shapes.values()))
        side = SMALL.get(name, 64 if len(size) == 2 else 32)
        shape = (*[side] * len(size), channels) if side else None
        model = cnndsl.load(f"zoo:{name}", backend="torch", input_shape=shape)
        # `torch.export` is slow, so it gets the smallest network that has each kind of layer.
        kinds = {(node.kind, node.dims) for node in network}
        files.add(name, disturbed(model), batch=1, trace=not kinds <= traced)
        traced |= kinds
    return files.run()


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_network(exported, name):
    exported.check(name)


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_a_released_file(exported, path):
    exported.check(f"{path.parent.name}_{path.stem}")


@pytest.mark.parametrize("name", zoo.names())
def test_a_zoo_network(exported_zoo, name):
    exported_zoo.check(name)


def test_ruff_leaves_generated_and_released_networks_alone(exported):
    exported.check_style()


def test_ruff_leaves_the_zoo_alone(exported_zoo):
    exported_zoo.check_style()
