"""The figures are those of torchvision 0.29.1's model metadata."""

import pytest

from cnndsl.analysis.checking import analyse
from cnndsl.language.diagnostics import read_source
from cnndsl.language.format import format_source
from cnndsl.plugging.registry import installed
from cnndsl.views.summary import summarize

PUBLISHED = {
    "alexnet": (61_100_840, 0.714),
    "vgg16": (138_357_544, 15.47),
    "resnet18": (11_689_512, 1.814),
    "resnet50": (25_557_032, 4.089),
    "mobilenetv2": (3_504_872, 0.301),
    "densenet121": (7_978_856, 2.834),
    "googlenet": (6_624_904, 1.498),
    "efficientnet_b0": (5_288_548, 0.386),
    "convnext_tiny": (28_589_128, 4.456),
}


def analysed(examples, name):
    return analyse(read_source(examples / "zoo" / f"{name}.cnn"), installed().layers)


@pytest.mark.parametrize("name", PUBLISHED)
def test_parameters_and_multiply_adds(examples, name):
    summary = summarize(analysed(examples, name).network)
    assert (summary.params, round(summary.macs / 1e9, 3)) == PUBLISHED[name]
    assert (summary.input, summary.outputs) == ((224, 224, 3), ((1000,),))


@pytest.mark.parametrize("name", [*PUBLISHED, "lenet5", "unet"])
def test_no_warning_and_already_formatted(examples, name):
    analysis = analysed(examples, name)
    assert analysis.diagnostics == []
    assert format_source(analysis.file.source) == analysis.file.source.text


def test_the_receptive_fields_of_vggs_pools(examples):
    rows = summarize(analysed(examples, "vgg16").network).layers
    fields = [row.receptive_field for row in rows if row.kind == "maxpool"]
    assert fields == [(side, side) for side in (6, 16, 44, 100, 212)]


def test_unet_maps_572_to_388(examples):
    network = analysed(examples, "unet").network
    assert (network.input_shape, network.output_shapes) == ((572, 572, 1), [(388, 388, 2)])
