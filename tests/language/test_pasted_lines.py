"""Lines from Keras and PyTorch, and habits from them, get the line to write."""

import re
from pathlib import Path

import pytest
from building import analysis_of, error_of, network_of
from hypothesis import given
from hypothesis import strategies as st

PASTED = [
    ("Conv2D(32, 3, activation='relu')", "conv 3 n=32 | relu"),
    (
        'model.add(layers.Conv2D(32, (3, 5), strides=(2, 2), padding="same", use_bias=False))',
        "conv 3x5 n=32 stride=2 pad=same bias=false",
    ),
    ("x = Conv2D(filters=8,\n  kernel_size=1, activation='swish')(x)", "conv 1 n=8 | silu"),
    ("Conv2D(8, 3, input_shape=(9, 9, 1)),", "input 9x9x1 | conv 3 n=8"),
    ("Conv1D(8, 3, input_shape=(9, 2))", "input 9x2 dims=1 | conv 3 n=8"),
    ("keras.Input(shape=(8, 8, 8))", "input 8x8x8"),
    ("DepthwiseConv2D(3)", "conv 3 n=here.c groups=here.c"),
    ("MaxPooling2D()", "maxpool 2"),
    ("AveragePooling2D(pool_size=(3, 3), strides=1)", "avgpool 3 stride=1"),
    ("AveragePooling2D(3, 1, 'same')", "avgpool 3 stride=1 pad=same count_pad=false"),
    ("Dense(4, activation='leaky_relu')", "dense 4 | leakyrelu 0.2"),
    ("Dense(4, activation='softsign')", "dense 4"),
    (
        "nn.Upsample(scale_factor=2, mode='bilinear', align_corners=True)",
        "upsample 2 mode=bilinear coordinates=align_corners",
    ),
    ("GlobalAveragePooling2D()", "avgpool global | flatten"),
    ("Flatten(), Dense(10, activation=tf.nn.softmax)", "flatten | dense 10 | softmax"),
    ("Dropout(rate=0.25)", "dropout 0.25"),
    ("BatchNormalization(momentum=0.9)", "batchnorm momentum=0.1 eps=0.001"),
    ("Activation('relu')", "relu"),
    ("nn.Conv2d(1, 32, 3)", "conv 3 n=32"),
    (
        "self.conv1 = nn.Conv2d(c, 2 * 4, 3, 2, 1, bias=False)",
        "conv 3 n=(2*4) stride=2 pad=1 bias=false",
    ),
    ("torch.nn.MaxPool2d(3, 2, ceil_mode=True)", "maxpool 3 stride=2 ceil=true"),
    ("nn.AdaptiveAvgPool2d((1, 1))", "avgpool global"),
    ("nn.Embedding(200, 24)", "embedding 200 24"),
    ("nn.MultiheadAttention(8, 1)", "attention heads=1"),
    ("nn.AdaptiveAvgPool2d((3, 5))", "resize 3x5 mode=area"),
    ("self.fc = nn.Linear(64 * 7 * 7, 10)  # head", "dense 10"),
    ("nn.BatchNorm2d(32), nn.ReLU(inplace=True),", "batchnorm | relu"),
    ("nn.Dropout()", "dropout 0.5"),
    ("nn.LogSoftmax(dim=1)", "logsoftmax"),
    ("x = F.max_pool2d(x, 2)", "maxpool 2"),
    ("class Net(nn.Module):\n  def __init__(self):\n    self.a = nn.Linear(4, 2)", "dense 2"),
    ("model = Sequential([\n  Dense(2),\n])", "dense 2"),
    ("dropout 50%", "dropout 0.5"),
    ("relu | dropout p=12.5% | dense 2", "dropout p=0.125"),
    ("id + conv 3 n=1 pad=1", "add { id, conv 3 n=1 pad=1 }"),
    ("relu | conv 3 n=1 pad=1+0 + id | relu", "add { conv 3 n=1 pad=1+0, id }"),
    ("x + (conv 1 n=1 | relu)", "add { id, conv 1 n=1 | relu }"),
    ("@input * sigmoid", "mul { @input, sigmoid }"),
    ("conv 32 3", "conv 3 n=32"),
    ("conv 32 3x3", "conv 3x3 n=32"),
    ("conv 32 (3, 3)", "conv 3x3 n=32"),
    ("conv 24 3 | maxpool 2 | conv 3 8", "conv 3 n=24"),
]


@pytest.mark.parametrize(("pasted", "line"), PASTED)
def test_the_advice_is_a_line_that_works(pasted, line):
    error = error_of(pasted)
    assert re.search("write `(.*?)`", error.help)[1] == line
    assert "pad=same" not in error.help.replace(line, "")
    assert not analysis_of(line).errors


@pytest.mark.parametrize(
    "call",
    [
        "Conv2d(4, 6, (3, 5), 2, (1, 2), 1, 2)",
        "ConvTranspose2d(4, 6, 3, 2, 1, 1, bias=False)",
        "AvgPool2d(3, 2, 1, True)",
        "GroupNorm(2, 4)",
    ],
)
def test_the_advice_gives_pytorchs_shape_and_parameters(call):
    torch = pytest.importorskip("torch")
    module = eval(f"torch.nn.{call}")
    network = network_of(f"input 12x12x4 | {re.search('`(.*?)`', error_of(call).help)[1]}")
    assert network.output_shapes == [module(torch.ones(1, 4, 12, 12))[0].movedim(0, -1).shape]
    assert sum(node.params for node in network) == sum(it.numel() for it in module.parameters())


def test_what_is_left_out_is_said_and_never_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    error = error_of("# Dense(3)\nrelu\nDense(2, kernel_initializer=open('made', 'w'))\nnn.ReLU()")
    assert (error.span.line, error.help) == (3, "write `dense 2`")
    assert "kernel_initializer" in error.notes[0]
    assert not list(Path().iterdir())


@pytest.mark.parametrize("call", ["ZeroPadding2D(((0, 1), (0, 1)))", "MaxPooling2D(size())"])
def test_no_line_is_given_for_a_size_that_is_not_understood(call):
    assert "`cnndsl layers`" in error_of(call).help


def test_a_window_of_three_sizes_is_told_of_volumes():
    volume = re.search("`(input .*)`", error_of("input 32x32x32 | conv 3x3x3").help)[1]
    assert network_of(f"{volume} | conv 3x3x3 n=2").output_shapes == [(30, 30, 30, 2)]


def test_other_python_is_called_that():
    assert "looks like Python" in error_of("self.memory = nn.LSTM(3, 4)").help


def test_a_product_of_values_is_not_taken_for_stages():
    assert error_of("let scale = 2\nconv 3 n=widht * scale").span.text == "widht"


def test_a_lone_for_is_told_of_each():
    assert "`each`" in error_of("concat { for n in [1, 2] { conv 1 n=n } }").help


def test_padding_is_not_advised_for_a_map_that_has_run_out():
    assert "pad" not in error_of("avgpool global | maxpool 2").help


PIECES = ["Conv2D(", "nn.Linear(", "Input(", "relu(", "id", "x", "3", "1e999", "'a'", "p=", "**"]


@given(st.lists(st.sampled_from([*PIECES, *"()[],+*-%@| \n\\"]), max_size=12))
def test_any_scrap_gets_an_answer(pieces):
    analysis = analysis_of("".join(pieces))
    assert analysis.network or analysis.errors
