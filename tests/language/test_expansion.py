import pickle
from typing import Literal

import pytest
from building import analysis_of, error_of, graph_of, network_of
from hypothesis import given
from hypothesis import strategies as st

import cnndsl
from cnndsl.analysis.checking import analyse
from cnndsl.frontend.build import build
from cnndsl.language.diagnostics import Source, SourceError, read_source
from cnndsl.language.parser import quote
from cnndsl.plugging.registry import installed


def names(text):
    return list(network_of(text).nodes)[1:]


def test_one_line_is_a_whole_program():
    network = network_of("conv 5x5 n=10 stride=1 | maxpool 2 | dense 10")
    assert [node.shape for node in network] == [(28, 28, 1), (24, 24, 10), (12, 12, 10), (10,)]
    assert sum(node.params for node in network) == 14_670


@pytest.mark.parametrize(
    "text",
    [
        "conv 5x5 n=4\nrelu\ndense 2",
        "conv 5x5 n=4 |\n  relu |\n  dense 2 |\n",
        "| conv 5x5 n=4 # a\n\n  # b\n| relu |\n| dense 2",
        "\ufeffCONV\t5X5 N = 4\r\nReLU\r\nDense\xa02\r\n",
        "conv 5×5 n=4\rrelu|dense 2",
        "conv 5 × 5 4 | id | relu | if false { tanh } | dense n=2",
        "let k = 5\nconv [k,\n k] n=8/2 | repeat 1\n{\n relu\n}\nrepeat 0 { tanh } | dense (1+1)",
    ],
)
def test_spellings_read_like_the_plain_form(text):
    assert graph_of(text) == graph_of("conv 5x5 n=4 | relu | dense 2")


@pytest.mark.parametrize(
    "expression",
    [
        "2+3*4-1",
        "20-3-2",
        "100//7//2",
        "2*3**2",
        "-2**2+9",
        "17%5+7/7",
        "max(1, min(9, 4), 2)+abs(-3)+round(2.6)",
        "(3 if 1 < 2 <= 2 else 4)",
        "(3 if not 1 == 1 or 0 else 4 if 2 != 2 and 1//0 else 5)",
        "1e2*2**-1",
    ],
)
def test_arithmetic_agrees_with_python(expression):
    assert network_of(f"dense n={expression}").output_shapes == [(eval(expression),)]


def test_stages_are_named_by_label_or_by_kind_and_count():
    text = """
        block pair { conv 1 n=2 | relu6 | conv 1 n=2 as last }
        pair | conv 1 n=2 | repeat 2 { pair } | pair as head | conv 1 n=2 as conv1
    """
    inside = ["conv1", "relu6_1", "last"]
    pairs = [[f"{pair}.{n}" for n in inside] for pair in ("pair1", "pair2", "pair3", "head")]
    assert names(text) == [*pairs[0], "conv2", *pairs[1], *pairs[2], *pairs[3], "conv1"]


@given(st.text(st.characters(codec="utf-8"), min_size=1).filter(lambda text: text != "input"))
def test_any_text_can_label_a_stage(text):
    network = network_of(f"relu as {quote(text)} | add {{ tanh, @{quote(text)} }}")
    assert list(network)[-1].inputs[1] == text


def test_a_label_in_a_loop_reads_the_latest_pass():
    network = network_of("repeat 2 { relu as skip | tanh | add { id, @skip } }")
    assert network.nodes["add1"].inputs == ("tanh1", "skip")
    assert network.nodes["add2"].inputs == ("tanh2", "skip_2")


def test_a_block_reads_its_own_labels_then_the_top_levels():
    network = network_of(
        "block b { tanh as x | add { @x, @y, @input } }\nrelu as y | silu as x | b"
    )
    assert network.nodes["b1.add1"].inputs == ("b1.x", "y", "input")


def test_branches_keep_order_and_repeats():
    assert network_of("concat { id, relu, id, }").nodes["concat1"].inputs == (
        "input",
        "relu1",
        "input",
    )


def test_several_outputs():
    network = network_of("conv 3 n=2 as a | dense 4 as b\noutputs { @b, @a, softmax }")
    assert network.outputs == ("b", "a", "softmax1")


def test_in_is_the_enclosing_blocks_input():
    text = "block b n=in.c*2 { conv 3 n=n | dense (in.h*100+in.w*10+in.c) }\ninput 7x6x3\nb"
    assert [node.shape for node in network_of(text)][1:] == [(5, 4, 6), (763,)]


def test_loops_unpack_and_let_is_scoped():
    text = """
        let n = 1
        for a, b in [(2, 3), [4, 5]] { let n = a*b | dense n }
        for i in range(6, 1, -3) { if i > 5 { dense i } else if i > 2 { dense 30 } else { relu } }
        dense n
    """
    assert [node.shape[0] for node in network_of(text)][1:] == [6, 20, 6, 30, 1]


def test_layers_and_choices_pass_through_blocks():
    text = "block b act pad=same { conv 3 n=1 pad=pad | act }\nb relu | b tanh valid | b id 1"
    assert [(node.kind, node.shape[0]) for node in network_of(text)][1:] == [
        ("conv", 28),
        ("relu", 28),
        ("conv", 26),
        ("tanh", 26),
        ("conv", 26),
    ]


def test_frames_record_calls_and_passes():
    network = network_of("block b n s=1 { relu }\nrepeat 2 { b 4 s=2 }")
    loop, call = network.nodes["b2.relu1"].frames
    assert (loop.title, loop.index, loop.count) == ("repeat 2", 1, 2)
    assert (call.name, call.title) == ("b2", "b 4 s=2")


@pytest.mark.parametrize(
    ("text", "override", "default", "shape", "origin"),
    [
        ("relu", None, None, (28, 28, 1), "the default"),
        ("relu", None, ((5, 6, 7), "the data"), (5, 6, 7), "the data"),
        ("input mean=1 std=2", None, ((5, 6, 7), "the data"), (5, 6, 7), "the data"),
        ("input 8x9", None, ((5, 6, 7), "the data"), (8, 9, 1), "the file's input stage"),
        ("input 8x9x3 | relu", (4, 4, 2), None, (4, 4, 2), "the given input shape"),
    ],
)
def test_which_input_shape_applies(text, override, default, shape, origin):
    network = network_of(text, override, default)
    assert (network.input_shape, network.shape_origin) == (shape, origin)


@pytest.mark.parametrize(
    "shape", [(0, 1, 1), (1, 2, 3, 4, 5), (), (2.5, 1, 1), "28x28", (10**6, 1)]
)
def test_a_bad_input_shape_is_an_error(shape):
    with pytest.raises(cnndsl.Error):
        network_of("relu", shape)


def write(folder, **texts):
    for name, text in texts.items():
        path = folder / f"{name.replace('__', '/')}.cnn"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    return analyse(read_source(folder / "main.cnn"), installed().layers)


def test_use_is_relative_to_the_file_that_names_it(tmp_path):
    analysis = write(
        tmp_path,
        main='use "lib/a.cnn"\nuse "lib/b.cnn"\nblock inner { tanh }\nouter | inner',
        lib__a='use "b.cnn"\nlet width = 7\nblock outer { inner | dense width }\nsoftmax',
        lib__b="block inner { relu }",
    )
    assert [node.kind for node in analysis.network] == ["input", "relu", "dense", "tanh"]
    assert analysis.network.output_shapes == [(7,)]


@pytest.mark.parametrize(
    ("files", "code", "where"),
    [
        ({"main": 'use "main.cnn"'}, "bad-use", "main.cnn"),
        ({"main": 'use "a.cnn"', "a": 'use "main.cnn"'}, "bad-use", "a.cnn"),
        ({"main": 'use "absent.cnn"'}, "bad-use", "main.cnn"),
        ({"main": 'use "a\\u0000.cnn"'}, "bad-use", "main.cnn"),
        ({"main": 'use "notes.txt"'}, "bad-use", "main.cnn"),
        ({"main": 'use "a.cnn"\nb', "a": "block b { rleu }"}, "unknown-layer", "a.cnn"),
        (
            {"main": 'use "a.cnn"\nuse "c.cnn"\nb', "a": "block b {}", "c": "block b {}"},
            "defined-twice",
            "main.cnn",
        ),
    ],
)
def test_faults_in_use(tmp_path, files, code, where):
    [error] = write(tmp_path, **files).errors
    assert (error.code, error.span.source.path.name) == (code, where)


def test_a_file_of_blocks_checks_but_does_not_build():
    assert analysis_of("block b { relu }").diagnostics == []
    with pytest.raises(SourceError, match="no stages") as caught:
        network_of("block b { relu }")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_analysis_keeps_what_checked_before_an_error():
    analysis = analysis_of("block b { maxpool 2 }\nb as x | b | @x | rleu")
    assert analysis.network is None
    assert list(analysis.nodes) == ["input", "x.maxpool1", "b2.maxpool1"]
    assert analysis.shapes[analysis.blocks["b"].body.statements[0].span] == [(14, 14, 1), (7, 7, 1)]
    assert {(k.column, v.line, v.column) for k, v in analysis.definitions.items()} == {
        (1, 1, 7),
        (10, 1, 7),
        (15, 2, 6),
    }


def test_a_plugins_annotations_convert_its_arguments():
    @cnndsl.layer
    def probe(
        scope: cnndsl.Scope,
        x: cnndsl.Tensor,
        /,
        shift: float,
        rates: list[int],
        *,
        pad: cnndsl.Padding = "same",
        mode: Literal["up", "down"] = "up",
        repeat: str = "",
        limit: int | None = 1,
    ) -> cnndsl.Tensor:
        return x

    text = 'probe -2 [1, 2] pad=1x2 mode=DOWN repeat="A b" limit=none'
    network = build(Source("net.cnn", text), {"probe": probe})
    assert repr(network.nodes["probe1"].arguments) == (
        "{'shift': -2.0, 'rates': [1, 2], 'pad': (1, 2, 1, 2), 'mode': 'down',"
        " 'repeat': 'A b', 'limit': None}"
    )


def test_a_layer_that_crashes_is_named():
    @cnndsl.layer
    def broken(scope: cnndsl.Scope, x: cnndsl.Tensor, /) -> cnndsl.Tensor:
        return x / (1 // 0)

    [error] = analyse(Source("net.cnn", "broken"), {"broken": broken}).errors
    assert error.code == "layer-failed"
    assert "`broken` raised ZeroDivisionError" in error.message


def test_a_signal_can_insist_on_its_shape():
    assert error_of("input 1x64x64").code == "channels-first"
    assert network_of("input 1x64x64  # allow: channels-first").input_shape == (1, 64, 64)


def test_a_given_shape_that_looks_channels_first_is_pointed_out(caplog):
    network_of("relu", (3, 224, 224))
    assert "is 224x224x3 meant?" in caplog.text


@pytest.mark.parametrize("name", ["attention", "coords", "embedding", "matmul", "noise"])
def test_a_passed_stage_hides_a_layer_that_yields(name):
    network = network_of(f"block se n {{ dense n }}\nblock unit {name}=se {{ {name} 3 }}\nunit")
    assert list(network.nodes) == ["input", "unit1.se1.dense1"]


def test_other_values_hide_no_layer():
    text = 'let noise = "mild"\nblock unit relu=tanh { relu | noise 0.1 }\nunit'
    assert [node.kind for node in network_of(text)] == ["input", "relu", "noise"]
