"""The figures are those of torchvision 0.29.1's model metadata."""

import pytest

from cnndsl import zoo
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
    "mobilenetv3_large": (5_483_032, 0.217),
    "mobilenetv3_small": (2_542_856, 0.057),
}
PARAMETERS = {
    "seresnext50": 27_559_896,  # timm's seresnext50_32x4d
    "fpn": 26_852_416,  # torchvision's resnet_fpn_backbone, with batchnorm that learns
    "deeplabv3plus": 26_682_725,  # segmentation_models.pytorch 0.6, on resnet50 with 21 classes
    "unet_resnet18": 14_328_354,  # the same library, with 2 classes
}


def analysed(name):
    return analyse(read_source(f"zoo:{name}"), installed().layers)


@pytest.mark.parametrize("name", PUBLISHED)
def test_parameters_and_multiply_adds(name):
    summary = summarize(analysed(name).network)
    assert (summary.params, round(summary.macs / 1e9, 3)) == PUBLISHED[name]
    assert (summary.input, summary.outputs) == ((224, 224, 3), ((1000,),))


@pytest.mark.parametrize("name", zoo.names())
def test_no_warning_and_already_formatted(name):
    analysis = analysed(name)
    assert analysis.diagnostics == []
    assert format_source(analysis.file.source) == analysis.file.source.text


@pytest.mark.parametrize("name", PARAMETERS)
def test_parameters(name):
    assert summarize(analysed(name).network).params == PARAMETERS[name]


@pytest.mark.parametrize(("name", "classes"), [("unet_resnet18", 2), ("deeplabv3plus", 21)])
def test_every_pixel_is_scored_at_any_size(name, classes):
    analysis = analyse(read_source(f"zoo:{name}"), installed().layers, (359, 481, 3))
    assert analysis.network.output_shapes == [(359, 481, classes)]


def test_the_receptive_fields_of_vggs_pools():
    rows = summarize(analysed("vgg16").network).layers
    fields = [row.receptive_field for row in rows if row.kind == "maxpool"]
    assert fields == [(side, side) for side in (6, 16, 44, 100, 212)]


def test_unet_maps_572_to_388():
    network = analysed("unet").network
    assert (network.input_shape, network.output_shapes) == ((572, 572, 1), [(388, 388, 2)])
