import pytest
from building import analysis_of, error_of

from cnndsl.language.diagnostics import display_width

RESIDUAL = """block conv_bn k n { conv k n=n pad=k//2 bias=false | batchnorm }
block basic n { add { conv_bn 3 n | relu | conv_bn 3 n, conv_bn 1 n } }
"""

# The text, the code, what is underlined, and something that the message must say.
MISTAKES = [
    ("covn 3 n=8 | relu | dense 2", "unknown-layer", "covn", "did you mean `conv`?"),
    ("Conv2d 3 n=8", "unknown-layer", "Conv2d", "did you mean `conv`?"),
    ("linear 10", "unknown-layer", "linear", "did you mean `dense`?"),
    ("block never { rleu }\nrelu", "unknown-layer", "rleu", "did you mean `relu`?"),
    ("blok b { relu }", "unknown-layer", "blok", "did you mean `block`?"),
    ("blok b n=1 {\n relu\n tanh\n}", "unknown-layer", "blok", "did you mean `block`?"),
    ("conv 3 n=8 strde=2", "unknown-argument", "strde", "did you mean `stride`?"),
    ("conv 3 filters=8", "unknown-argument", "filters", "did you mean `n`?"),
    ("conv 3 n=8 activation=relu", "unknown-argument", "activation", "stage of its own"),
    ("input 8, 8, 1", "syntax", ",", "`input 224x224x3`"),
    ("dropout 0,5", "syntax", ",", "`0.5`"),
    ("conv 3 n=8 pad=smae", "bad-argument", "smae", "did you mean `same`?"),
    ("conv 3 n=8 bias=yes", "bad-argument", "yes", "true or false"),
    ("input 9 dims=1 | conv 3 n=8 pad=causal", "bad-argument", "causal", "`pad=[2, 0]`"),
    ("conv 3 n=int(0.35*32)", "unknown-name", "int", "`floor(…)`"),
    ("let w = [4, 8]\nconv 3 n=w[0]", "syntax", "[0]", "cannot be indexed"),
    ("let w = [4, 8]\nconv w[0] n=4", "syntax", "[0]", "cannot be indexed"),
    ("input 9 dims=1 | slice -1 9 axis=0", "bad-argument", "9", "`slice 8 9`"),
    ("let w = [4, 8]\nlet n = 2*w[0]", "syntax", "[", "cannot be indexed"),
    ("relu as a | gate @a", "missing-pipe", "@", "`block skip { @name }`"),
    ("relu as a | gate skip=@a", "syntax", "@", "`block skip { @name }`"),
    ("conv 3 n=0", "bad-argument", "0", "at least 1"),
    ("conv 3 n=5/2", "bad-argument", "5/2", "`//`"),
    ("conv 3 8 n=8", "bad-argument", "n=8", "given twice"),
    ("conv filter=[[1, 2], [3]]", "bad-argument", "[[1, 2], [3]]", "rows of one length"),
    ("conv 3 n=4 groups=3", "bad-argument", "groups=3", "does not divide"),
    ("conv 3", "missing-argument", "conv 3", "number of filters"),
    ("dense", "missing-argument", "dense", "needs `n`"),
    ("maxpool 2 2", "too-many-arguments", "2", "stride="),
    ("conv 3 n=8 relu", "missing-pipe", "relu", "`| relu`"),
    ("relu maxpool 2", "missing-pipe", "maxpool", "`| maxpool`"),
    ("conv 3 n=8 conv 3 n=8", "missing-pipe", "conv", "`| conv`"),
    ("input 8x8x1 conv 3 n=8", "missing-pipe", "conv", "`| conv`"),
    ("block b n s=1 { conv 3 n=n stride=s }\nb 8 relu", "missing-pipe", "relu", "`| relu`"),
    ("block b n s=1 { conv 3 n=n stride=s }\nb 8 maxpool 2", "missing-pipe", "maxpool", "`|"),
    ("add { id, id } relu", "missing-pipe", "relu", "add `|`"),
    ("add { id relu }", "missing-pipe", "relu", "`, relu`"),
    ("add {\n  relu\n  tanh\n}", "missing-comma", "", "another branch"),
    ("add { relu | tanh }", "too-few-branches", "add", "commas"),
    ("add", "too-few-branches", "add", "braces"),
    ("relu { id, id }", "unexpected-branches", "relu", "`add`"),
    ("conv 5*5 n=8", "syntax", "5*5", "`5x5`"),
    ("input 28*28*1", "syntax", "28*28*1", "`28x28x1`"),
    ("conv 5 x 5 n=8", "syntax", "x", "`5x5`"),
    ("conv 3 8 stride 2", "syntax", "stride", "`stride=2`"),
    ("conv 3 n=8, stride=2", "syntax", ",", "spaces between arguments"),
    ("conv(3, n=8)", "syntax", "conv", "no parentheses"),
    ("conv 3 n=8 -> relu", "syntax", ">", "chain stages with `|`"),
    ("block b n d { relu }\nb 2 d-1", "syntax", "d-1", "`(d-1)`"),
    ("let n = 2\ndense 2*n", "syntax", "2*n", "`(2*n)`"),
    ("repeat 2 { relu", "syntax", "{", "never closed"),
    ("dense (1+2 | relu", "syntax", "(", "never closed"),
    ("conv 3 n=", "syntax", "", "has no value"),
    ('relu as a caption="x"', "syntax", "caption", "before its braces and its `as`"),
    ('add { id, id } caption="x"', "syntax", "caption", "before its braces"),
    ("relu as 'x'", "syntax", "'", "double quotes"),
    ("add { id, conv 3 n=1 }", "branch-mismatch", "add", "28x28x1 and branch 2 gives 26x26x1"),
    ("concat { avgpool global, id }", "branch-mismatch", "concat", "with `resize 28x28`"),
    ("concat { maxpool 2, id }", "branch-mismatch", "concat", "`resize 28x28`, or give"),
    ("add { maxpool 2, id }", "branch-mismatch", "add", "stride=2`, or enlarge"),
    ("resnet18 | dense 2", "unknown-layer", "resnet18", '`network "zoo:resnet18"`'),
    ("network zoo:resnet18", "syntax", ":", "in quotes"),
    ('network "hf:timm/x"', "bad-use", '"hf:timm/x"', "`cnndsl import hf:timm/x"),
    ('network "zoo:lenet5" pretrained=true', "unknown-argument", "pretrained", "`--pretrained`"),
    ('network "zoo:lenet5" | conv 1 n=2', "needs-image", "conv 1 n=2", "`until=`"),
    ("adaptive_avg_pool2d 3", "unknown-layer", "adaptive_avg_pool2d", "mode=area"),
    ("mhsa heads=1", "unknown-layer", "mhsa", "`attention`"),
    ("nn.AdaptiveAvgPool2d((None, 1))", "syntax", "AdaptiveAvgPool2d((None, 1))", "here.h"),
    ("dense 4 | conv 1 n=1", "needs-image", "conv 1 n=1", "before the `dense`"),
    ("input 3x224x224 | conv 3 n=8 pad=1", "channels-first", "3x224x224", "`input 224x224x3`"),
    ("input 1x12x12 | conv 3 n=8", "window-too-large", "3", "is 12x12x1 meant?"),
    ("input 1x3x8x8", "channels-first", "1x3x8x8", "write `input 8x8x3`"),
    ("input 1x28x28x1", "channels-first", "1x28x28x1", "seems to hold a batch size"),
    ("input 4x64x64x32", "channels-first", "4x64x64x32", "write `input 64x64x32x4`"),
    ("input 2x8x8x8x1", "bad-shape", "2x8x8x8x1", "no batch size"),
    ("input 8x8x3 dims=1", "bad-shape", "8x8x3", "not length x channels"),
    ("input dims=1 | relu", "bad-shape", "dims=1", "the default is 28x28x1"),
    ("input 8x1000 dims=1 | conv 9 n=2", "window-too-large", "9", "is 1000x8 meant?"),
    ("input 50x2 dims=1 | conv 3x3 n=2", "bad-argument", "3x3", "its input is 1-D"),
    ("input 8x8x8x1 | conv 3x3 n=2", "bad-argument", "3x3", "3 or 1x3x3"),
    ("input 4 as a | input 4", "unlabelled-input", "input 4", "as NAME"),
    ("input 4 as a | input as b", "missing-argument", "input", "needs `shape`"),
    ("input 4 as a | input 5 as a", "defined-twice", "a", "defined twice"),
    ("shared block b { conv 1 n=2 }\nb | b", "shared-mismatch", "conv 1 n=2", "needs 2x2x1x1"),
    (
        "shared block b { dense 2 }\nblock c { dense 2 }\nb | c as b",
        "defined-twice",
        "dense 2",
        "`b.dense1`",
    ),
    ("relu | input 8x8x1", "misplaced", "input 8x8x1", "first stage"),
    ("outputs { id } | relu", "misplaced", "outputs", "last stage"),
    ("repeat 2 { block b {} }", "misplaced", "block b {}", "top level"),
    ("let width = 8\ndense widht", "unknown-name", "widht", "did you mean `width`?"),
    ("let s = 1\nif ss == 1 { relu }", "unknown-name", "ss", "did you mean `s`?"),
    ("dense in.channels", "unknown-name", "in.channels", "`in.c`"),
    ("relu as skip | add { id, @skpi }", "unknown-label", "skpi", "did you mean `@skip`?"),
    ("add { id, @a } as a", "unknown-label", "a", "before"),
    ("relu as a | tanh as a", "defined-twice", "a", "net.cnn:1:9"),
    ("block b {}\nblock b {}", "defined-twice", "b", "net.cnn:1:7"),
    ("for a, b in [1, 2] { relu }", "bad-value", "a, b", "2 names"),
    ("for i in 3 { relu }", "bad-value", "3", "`range(3)`"),
    ("repeat -1 { relu }", "bad-value", "-1", "0 or more"),
    ("dense (1//0)", "bad-value", "(1//0)", "1 // 0"),
    ("max pool 2", "unknown-layer", "max", "did you mean `maxpool`?"),
    ("max-pool 2", "syntax", "max-pool", "did you mean `maxpool`?"),
    ("conv5x5 n=10", "unknown-layer", "conv5x5", "did you mean `conv 5x5`?"),
    ("def b n { relu }", "unknown-layer", "def", "did you mean `block`?"),
    ("relu as a | add { id, a }", "unknown-layer", "a", "did you mean `@a`?"),
    ("add (id, id)", "too-many-arguments", "(id, id)", "braces"),
    ("dense 128 10", "too-many-arguments", "10", "size of its input"),
    ("batchnorm 32", "too-many-arguments", "32", "size of its input"),
    ("input 28 28 1", "too-many-arguments", "28", "`input 224x224x3`"),
    ("input 784 | conv 3 n=2", "needs-image", "conv 3 n=2", "28x28x1"),
    ("let k = 3\nconv kxk n=8", "unknown-name", "kxk", "`[k, k]`"),
    ("conv 3 n=8 // edges", "unknown-name", "edges", "`#`"),
    ("conv filter=[[1 0]]", "syntax", "0", "commas between the items"),
    ("if 0 { relu } elif 1 { tanh }", "syntax", "elif", "`else if`"),
    ("if in.c = 1 { relu }", "syntax", "=", "`==`"),
    ("for n in 16, 32 { dense n }", "syntax", ",", "`for n in [16, 32]"),
    ("for i in 1..3 { relu }", "syntax", "1..3", "`range(1, 4)`"),
    ("relu * 3", "syntax", "*", "`repeat 3"),
    ("use blocks.cnn", "syntax", ".", '`use "blocks.cnn"`'),
    ("relu \u200d", "syntax", "\u200d", "U+200D"),
    ("convtranspose 3 n=1 stride=2 pad=same output_pad=1", "bad-argument", "output_pad=1", "same"),
    ("reshape [7, 7, 2, 2, 4] | groupnorm 2", "needs-image", "groupnorm 2", "map or a vector"),
    ("# nothing", "no-stages", "", "no stages"),
    (
        RESIDUAL + "repeat 4 { basic 0 }",
        "bad-argument",
        "n",
        "in `basic 0`, called at net.cnn:3:12",
    ),
]


@pytest.mark.parametrize(("text", "code", "underlined", "says"), MISTAKES)
def test_one_mistake_gives_one_error(text, code, underlined, says):
    error = error_of(text)
    assert (error.code, error.span.text) == (code, underlined)
    assert says in str(error)


def test_a_shape_error_in_full():
    text = "input 28x28x1\nconv 5x5 n=8 | maxpool 2\nconv 5x5 n=16 | maxpool 2\nconv 5x5 n=32\nrelu"
    assert str(error_of(text)).splitlines() == [
        "error[window-too-large]: a 5x5 window does not fit a 4x4 input",
        " --> net.cnn:4:6",
        "  |",
        "4 | conv 5x5 n=32",
        "  |      ^^^ (4 + 2*0 - 5) / 1 + 1 = 0",
        "  |",
        "  = note: the input shrank 28 → 24 → 12 → 8 → 4",
        "  = help: add `pad=same`, or use a window of at most 4x4",
    ]


def test_the_chain_of_calls_runs_from_the_inside_out():
    text = "block a k { maxpool k }\nblock b { a 2 }\ninput 8x8x1\nrepeat 5 { b }"
    assert error_of(text).notes[1:] == (
        "in `a 2`, called at net.cnn:2:11",
        "in `b`, called at net.cnn:4:12",
        "in pass 4 of `repeat 5` at net.cnn:4:1",
    )


def test_separate_slips_are_reported_together():
    errors = analysis_of("covn 3 n=8\nmaxpool 2 strde=1\ndense 0").errors
    assert [error.span.line for error in errors] == [1, 2, 3]


def test_the_underline_stays_under_tabs_and_wide_characters():
    *_, line, marks = str(error_of('\trelu as "猫" | dense 0')).splitlines()[:5]
    assert marks.index("^") == line.index("0") + 1


@pytest.mark.parametrize(("text", "cells"), [("é", 1), ("e\u0301", 1), ("猫×", 3), ("a\u200bb", 2)])
def test_the_width_of_text_that_is_not_ascii(text, cells):
    assert display_width(text) == cells


def test_control_characters_stay_text():
    assert "\x1b" not in str(error_of('relu as "\x1b[31m" | @"\\u001b[0m" # \x1b[2J'))


def test_a_long_line_is_cut_around_the_mistake():
    shown = str(error_of("relu | " * 500 + "rleu" + " | relu" * 500))
    assert "rleu" in shown.splitlines()[3]
    assert len(shown) < 400
