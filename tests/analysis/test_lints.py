import pytest
from checked import analysis_of

from cnndsl import ops
from cnndsl.network.layer import layer, layer_in

PAIR = "input 8x8x1 as a | input 8x8x1 as b"


def codes(text):
    return [each.code for each in analysis_of(text).diagnostics]


WARNED = [
    ("maxpool 3", "dropped-pixels"),
    ("input 8x9x1 | conv 2 n=1 stride=2", "dropped-pixels"),
    ("conv 1 n=1 stride=3", "dropped-pixels"),
    ("conv 3 n=4 | batchnorm", "bias-before-batchnorm"),
    ("block b { conv 3 n=4 | batchnorm | relu } | repeat 3 { b }", "bias-before-batchnorm"),
    ("dense 8 | dense 4", "stacked-linear"),
    ("conv 3 n=4 | conv 3 n=4", "stacked-linear"),
    ("conv 3 n=4 | flatten | dropout | dense 4", "stacked-linear"),
    ("input 8x8x1 | repeat 9 { conv 3 n=4 pad=1 | relu }", "input-covered"),
    ("block b { b } | relu", "unused-block"),
    ("relu as x | tanh", "unused-label"),
    ("relu as x | tanh | @x", "unused-layer"),
    ("let n = 4 | repeat 2 { let n = n*2 | dense n | tanh }", "lost-let"),
    ("let n = 4 | if true { let n = 8 } | dense n", "lost-let"),
    ("input 100 dims=1 | maxpool 3", "dropped-pixels"),
    ("input 9x8x8x1 | maxpool 2", "dropped-pixels"),
    ("input 100 | dense 4 | batchnorm", "bias-before-batchnorm"),
    ("input 8x8x8x1 | conv 3 n=4 | instancenorm", "bias-before-batchnorm"),
    ("input 100 dims=1 | conv 3 n=4 | conv 3 n=4", "stacked-linear"),
    ("input 8 dims=1 | repeat 9 { conv 3 n=4 pad=1 | relu }", "input-covered"),
    ("input 4x4x4x1 | repeat 3 { conv 3 n=4 pad=1 | relu }", "input-covered"),
    (f"{PAIR} | add {{ @a, @b }} | repeat 9 {{ conv 3 n=4 pad=1 | relu }}", "input-covered"),
    (f"{PAIR} | relu", "unused-input"),
    (f"{PAIR} | @a | relu", "unused-input"),
    ("shared block t { dense 4 } | input 4 | add { t, dense 4 | t }", "stacked-linear"),
    ("concat { id, for r in [1, 2] { conv 3 n=2 pad=r dilation=r | relu } }", "for-as-branch"),
    ("input 8x8x2 | conv 3 n=8 | relu | conv 3 n=8 groups=in.c", "stale-channels"),
    ("conv 3 n=8 | relu | conv 1 n=in.c*2 | relu | dense 3", "stale-channels"),
    ("conv 3 n=8 | relu | add { id, conv 1 n=in.c }", "stale-channels"),
    ("conv 3 n=8 | if in.c > 4 { relu }", "stale-channels"),
    ("input 9x4 dims=1 | add { id, layernorm | dense 8 | gelu | dense 4 }", "flattened-residual"),
    ("dense 10 | relu", "final-relu"),
    ("conv 1 n=10 | avgpool global | flatten | relu", "final-relu"),
    ("conv 1 n=10 | maxpool global | dropout 0.2", "final-dropout"),
    ("dense 10 | relu6 | softmax", "final-relu"),
    ("avgpool global | conv 1 n=10 | relu | flatten", "final-relu"),
    ("dense 10 | dropout 0.2 | softmax", "final-dropout"),
    ("dense 10 | softmax | softmax", "double-softmax"),
    ("conv 1 n=3 | softmax | logsoftmax", "double-softmax"),
    ("input 64x64x3 | conv 32 3", "keras-order"),
    ("conv 32 3 pad=same", "keras-order"),
    ("input 65x65x3 | conv 16 5 stride=2", "keras-order"),
    ("input 500 dims=1 | conv 64 7", "keras-order"),
    ("block b k n { conv k n=n pad=same } | b 32 3", "keras-order"),
]


@pytest.mark.parametrize(("text", "code"), WARNED)
def test_a_lint_warns_once_with_a_reason_and_a_fix_and_can_be_silenced(text, code):
    [warning] = analysis_of(text).diagnostics
    assert (warning.severity, warning.code) == ("warning", code)
    assert warning.notes and warning.help
    assert codes(f"{text}  # allow: unused-block, {code} (on purpose)") == []
    assert codes(f"# allow: {code}\n{text}") == []
    assert codes(f"let a = 1  # allow: {code}\n{text}") == [code]


@pytest.mark.parametrize(
    "text",
    [
        "conv 5x5 n=10 stride=1 | maxpool 2 | dense 10",
        "maxpool 3 ceil=true",
        "add { id, id | for n in [2, 1] { conv 1 n=n | relu } }",
        "conv 3 n=8 | relu | conv 3 n=in.c*4 | pixelshuffle 2 | sigmoid",
        "conv 3 n=8 pad=1 | relu | conv 1 n=in.c | add { id, @input } | relu | dense 2",
        "conv 3 n=8 | relu | conv 3 n=@input.c | relu | resize [in.h, in.w] | dense 2",
        "input 20 | dense 4 | relu | dense in.c",
        "dense 1 | relu",
        "conv 1 n=10 | relu | avgpool global | flatten | softmax",
        "conv 1 n=3 | softmax axis=0 | softmax",
        "conv 9 3 | relu | conv 16 n=3",
        "convtranspose 16 3 stride=8",
        "for n in [2, 3] { let n = n*2 | let m = n | let m = m+1 | dense m | tanh }",
        "conv 3 n=1 stride=2 pad=1",
        "add { conv 3 n=2 stride=2 pad=1, conv 1 n=2 stride=2 }",
        "conv 3 n=4 bias=false | batchnorm",
        "conv 3 n=4 | add { id, batchnorm }",
        "conv 3 n=4 | layernorm",
        "input 9x9x4 | conv 3 n=4 groups=4 | conv 1 n=8",
        "conv 1x7 n=4 | conv 7x1 n=4",
        "conv filter=[[1, -1]] | conv 3 n=2",
        "input 8x8x1 | repeat 9 { add { id, conv 3 n=1 pad=1 | relu } }",
        "avgpool global | upsample 8 | conv 3 n=1",
        "block b f { f }\nblock c { relu }\nb c",
        "block b { @x }\nrelu as x | b",
        "outputs { dense 2 as classes, dense 4 as boxes }",
        "input 8x8x8x1 | conv 1x3x3 n=4 | conv 3x1x1 n=4",
        "input 4x64x64x1 | repeat 3 { conv 3 n=4 pad=1 | relu }",
        "input 8 as a | relu as r | input 8x8x1 as b | concat { flatten, @r }",
        f"{PAIR} | outputs {{ @a, relu }}",
        f"{PAIR} | add {{ @b, @a | repeat 4 {{ conv 3 n=1 pad=1 | relu }} }} | conv 3 n=1",
        "shared block t { conv 3 n=4 } | add { t | batchnorm, t | relu }",
    ],
)
def test_sound_designs_raise_no_warning(text):
    assert codes(text) == []


def test_the_first_idle_layer_is_the_one_named():
    [warning] = analysis_of("input 8x8x1 | repeat 9 { conv 3 n=4 pad=1 | relu }").diagnostics
    assert "`conv5`" in str(warning)
    assert "9x9" in str(warning)


def test_a_warning_inside_a_block_can_be_silenced_for_one_call():
    text = "block down { maxpool 3 }\ndown  # allow: dropped-pixels\n"
    assert codes(text) == []
    assert codes(text + "pad 1 | down") == ["dropped-pixels"]


def test_a_misspelt_code_is_pointed_out():
    assert codes("maxpool 3 # allow: droped-pixels") == ["dropped-pixels", "unknown-lint"]


@pytest.mark.parametrize(
    ("shape", "lost"), [("100 dims=1", "sample of 100"), ("10x9x9x1", "slice of 10")]
)
def test_what_is_dropped_is_named_by_the_rank(shape, lost):
    [warning] = analysis_of(f"input {shape} | maxpool 3").diagnostics
    assert warning.message == f"no window covers the last {lost}"


@layer
def project(scope, x, /):
    return ops.linear(x, scope.weight("w", (4, x.channels))) + scope.weight("offset", (4,))


@layer_in("dense")
def bent(scope, x, /):
    return ops.relu(project(scope, x))


@layer
def whiten(scope, x, /):
    return ops.GroupNorm(x.channels)(x, ops.constant(1), ops.constant(0))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("project | dense 2", ["stacked-linear"]),
        ("project | whiten", ["bias-before-batchnorm"]),
        ("bent | dense 2", []),
        ("bent | batchnorm", []),
    ],
)
def test_a_plugins_layer_is_judged_by_its_ops(text, expected):
    found = analysis_of(text, project, bent, whiten).diagnostics
    assert [each.code for each in found] == expected


def test_a_dense_autoencoder_may_count_its_input():
    assert not codes("dense 32 | relu | dense (in.h*in.w*in.c) | sigmoid")


@pytest.mark.parametrize("first", ["flatten", "avgpool global"])
def test_a_vector_that_is_made_on_purpose_may_be_added_to_a_map(first):
    assert codes(f"input 9x4 dims=1 | add {{ id, {first} | dense 4 }}") == []
