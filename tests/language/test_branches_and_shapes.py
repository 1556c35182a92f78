"""`each`, `here.c`, `@label.c` and `caption=`."""

import pytest
from building import analysis_of, error_of, graph_of, network_of

import cnndsl
from cnndsl.language.diagnostics import Source
from cnndsl.language.format import format_source
from cnndsl.views.drawing import to_svg


@pytest.mark.parametrize(
    ("short", "spelled"),
    [
        (
            "concat { conv 1 n=8, each r in [2, 4] { conv 3 n=8 dilation=r pad=r | relu } }",
            "concat { conv 1 n=8, conv 3 n=8 dilation=2 pad=2 | relu,"
            " conv 3 n=8 dilation=4 pad=4 | relu }",
        ),
        (
            "concat { EACH (k, n) in [(1, 2), (3, 4)] { conv k n=n pad=same }, id }",
            "concat { conv 1 n=2 pad=same, conv 3 n=4 pad=same, id }",
        ),
        (
            "concat { each a in [1, 2] { each b in range(a) { conv 1 n=10*a+b } } }",
            "concat { conv 1 n=10, conv 1 n=20, conv 1 n=21 }",
        ),
        ("concat { id, relu, each n in [] { dense n } }", "concat { id, relu }"),
        ("outputs { each n in [2, 3] { dense n } }", "outputs { dense 2, dense 3 }"),
        (
            "conv 3x5 n=4 as low | maxpool 2 | conv [@low.c, 1] n=@low.h-@low.w | dense @low.C",
            "conv 3x5 n=4 as low | maxpool 2 | conv 4x1 n=2 | dense 4",
        ),
        (
            "conv 3 n=4 | let c = here.c | conv 1 n=here.c*2 | if here.c > c { dense HERE.h }",
            "conv 3 n=4 | conv 1 n=8 | dense 26",
        ),
        (
            'input 9x2 dims=1 as "a.b" | conv 1 n=@"a.b".l',
            'input 9x2 dims=1 as "a.b" | conv 1 n=9',
        ),
        (
            "block b n=here.c { conv 1 n=n+1 as c | conv 1 n=here.c+in.c }\nb as x | dense @x.c.c",
            "block b { conv 1 n=2 as c | conv 1 n=3 }\nb as x | dense 2",
        ),
        ('conv 3 n=4 caption="A" | dense 2 CAPTION=none', "conv 3 n=4 | dense 2"),
    ],
)
def test_a_form_means_what_it_spells_out(short, spelled):
    assert graph_of(short) == graph_of(spelled)
    assert graph_of(format_source(Source("", short))) == graph_of(spelled)


@pytest.mark.parametrize(
    "text",
    [
        "block WORD n { dense n }\nlet r = 3\nWORD r",
        "block WORD a in=1 { dense a }\nWORD 3",
        "block WORD a b { dense b }\nlet r = 1\nWORD r in.c | dense 3",
        "let WORD = 3\ndense WORD",
        "for WORD in [3] { dense WORD }",
        "for a, WORD in [(1, 3)] { dense WORD }",
        "dense 3 as WORD | @WORD",
        "block b n p { dense n | dropout p }\nlet WORD = 3\nb WORD.5",
        "block b WORD { dense 3 | WORD }\nb relu",
    ],
)
@pytest.mark.parametrize("word", ["each", "here", "network", "caption"])
def test_the_words_are_not_reserved(text, word):
    assert network_of(text.replace("WORD", word)).output_shapes == [(3,)]


@pytest.mark.parametrize(
    ("text", "code", "marked", "advice"),
    [
        ("each n in [1, 2] { dense n }", "misplaced", "each", "concat { each"),
        ("concat { each n in [1, 2] { dense n } | relu }", "misplaced", "each", "inner braces"),
        ("concat { each n in [1, 2] { dense n } as x }", "misplaced", "x", "joins them"),
        ("concat { each n in [] { dense n } }", "too-few-branches", "concat", "at least one"),
        ("concat { each n in 3 { dense n } }", "bad-value", "3", "range(3)"),
        ("concat { each n in range(400000) { id } }", "limit", None, "runs away"),
        ("relu as low | dense @lou.c", "unknown-label", "lou", "`@low`"),
        ("relu as low | dense @low.x", "unknown-name", "@low.x", "`@low.h`"),
        ("relu as low | dense n=@low", "syntax", "@", "`@name.c`"),
        ("relu as low | dense low.c", "syntax", ".", "`@low.c`"),
        ("relu as low | @low.c", "unknown-label", "c", "`@low`"),
        ("let n = here.c\ninput 8x8", "unknown-name", "here.c", "below it"),
        ("dense 3 caption=Head", "bad-argument", "Head", 'caption="Head"'),
        ('dense 3 captoin="Head"', "unknown-argument", "captoin", "`caption`"),
    ],
)
def test_mistakes(text, code, marked, advice):
    error = error_of(text)
    assert (error.code, error.span.text) == (code, marked or error.span.text)
    assert advice in error.help


def test_reading_a_size_uses_the_label():
    assert not analysis_of("conv 3 n=4 as low | relu | dense @low.c").diagnostics


def test_a_caption_is_drawn_and_changes_no_weight():
    text = "block b { conv 3 n=2 | relu | maxpool 2 }\ninput 8x8 A | b B | dense 2 C"
    plain = cnndsl.parse(text.replace(" A", "").replace(" B", "").replace(" C", ""))
    for mark, caption in zip("ABC", ["Photo", "Stem", "<Head>"], strict=True):
        text = text.replace(f" {mark}", f' caption="{caption}"')
    model = cnndsl.parse(text, plain.weights)
    assert list(model.network.nodes) == list(plain.network.nodes)
    assert all(word in to_svg(model.network) for word in ("Photo", "Stem", "&lt;Head&gt;"))


def test_a_block_keeps_its_own_caption_parameter():
    network = network_of("block b caption { dense caption }\nb caption=7")
    assert network.output_shapes == [(7,)]
    assert network.nodes["b1.dense1"].frames[0].caption is None


def test_branches_that_are_alike_are_not_drawn_as_a_repeat():
    svg = to_svg(network_of("concat { each i in range(3) { conv 3 n=5 } }"))
    assert svg.count("conv 3×3, 5") == 3
