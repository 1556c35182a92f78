"""Completion, definitions and hover, asked in this process so that many cases are quick."""

import re
from contextlib import suppress

import pytest
from editing import marked, text_in
from hypothesis import given, settings
from hypothesis import strategies as st
from lsprotocol import types
from pygls.workspace import PositionCodec

from cnndsl.editor import explanations, navigation, renaming
from cnndsl.editor.completion import complete
from cnndsl.editor.document import Document
from cnndsl.errors import Error
from cnndsl.plugging.registry import installed


def opened(text, uri="untitled:a"):
    text, position = marked(text)
    document = Document(uri, text, installed().layers, PositionCodec(), lambda path: None)
    return document, document.cursor(position)


def suggested(text, uri="untitled:a"):
    document, cursor = opened(text, uri)
    return [each.text for each in complete(document.scan, cursor)[1]]


@pytest.mark.parametrize(
    ("text", "offered", "withheld"),
    [
        ("‸", "conv relu input block repeat", "n= in.c"),
        ("conv 3 n=8 | re‸", "relu", "n="),
        ("block Stem n { conv 3 n=n }\nadd { id, ‸", "Stem conv", "n"),
        ("‸\nblock later n=2\n{ relu", "later", ""),
        ("conv 3 ‸", "n= stride= pad=", "size= relu"),
        ("Conv 3 n=8 stride=2 p‸", "pad= groups=", "n= stride= in.c"),
        ("conv 3 (2*4) ‸", "stride=", "n= size="),
        ("conv 3 n=8 pad=‸", "same valid", "stride= true"),
        ("conv 3 n=8 bias=‸ | relu", "true false", "same"),
        ("avgpool ‸", "global stride=", "same"),
        ("upsample 2 mode=b‸", "nearest bilinear", ""),
        ("input 28x28x1 ‸", "mean= std=", ""),
        ("block b width depth=2 { relu }\nb 8 ‸", "depth=", "width="),
        ("let wide = 4\nblock b k=wide { conv k n=‸", "k wide in.c max", "stride="),
        ("block b k { relu }\nconv 3 n=‸", "in.c", "k"),
        ("for n, s in [(1, 2),\n(3, 4)] { conv 3 n=2*‸", "n s", "conv"),
        ("for n in [1] { relu }\nconv 3 n=‸", "in.c", "n"),
        ("let a = 1\nconv 3 n=max(a, ‸", "a", "relu stride="),
        ('relu as first | tanh as "a b"\nadd { @‸ } as later', 'first "a b"', "later relu"),
        ("block b { relu as inner }\nrelu as outer | @‸", "outer", "inner"),
        ("relu as outer\nblock b { add { relu as inner, id } | @‸", "outer inner", ""),
        ("conv $ ?\nconv 3 n=(1 | ‸", "relu", ""),
        ('relu as "#" | ‸', "relu", ""),
        ("concat { ‸", "each network", ""),
        ("concat { each r, s in [(1, 2)] { conv 3 n=‸", "r s here.c", "conv"),
        ("conv 3 n=here.‸", "here.c here.h", "relu"),
        ("dense 3 ‸", "caption=", ""),
        ("relu as low\nconv 3 n=@‸", "low.c low.h", "low"),
        ("relu as low\nconv 3 n=@low.‸", "low.c low.w", "low"),
        ('network "zoo:‸', "zoo:resnet18", "relu"),
        ('use "‸', "zoo:unet", "relu"),
        ('network "zoo:resnet18" ‸', "until= caption=", "relu"),
        ('network "zoo:resnet18" until=‸', "basic8 maxpool1", "relu"),
        ('network "zoo:resnet18" until=basic4 as e\n@e.‸', "e.basic4", "e.basic5 e.c"),
        ('network "zoo:resnet18" as e\nadd { id, @e.basic2.r‸ }', "e.basic2.relu1", ""),
        ("relu as early\ntanh $\n@‸", "early", ""),
        ('network "zoo:detector" ‸', "classes= until=", "relu"),
        ("shared ‸", "block", "relu in.c"),
        ("shared block t n { relu }\nt ‸", "n= caption=", ""),
        ("input 9x2 ‸", "dims= order= caption=", ""),
        ("input 8x8x3 order=‸", "rgb bgr", ""),
        ("input 4 as a\ninput 4 as b\nsub { @‸", "a b", "input"),
        ("relu as p3 | detect ‸", "classes= caption=", ""),
        ('attention caption="a" ‸', "heads=", "caption="),
        ("concat { each n ‸", "in", "relu in.c"),
        ("if 1 { relu } else ‸", "if", "in.c"),
        ("if 1 { relu } ‸", "else as", "relu"),
    ],
)
def test_completion(text, offered, withheld):
    found = suggested(text)
    assert set(offered.replace('"a b"', "").split()) <= set(found)
    assert ('"a b"' in offered) == ('"a b"' in found)
    assert not set(withheld.split()) & set(found)


@pytest.mark.parametrize(
    "text",
    ["# co‸", "relu # a‸", 'use "co‸', "relu as ‸", "block ‸", "block b ‸", "for a, ‸", "conv 3‸"],
)
def test_nothing_is_suggested_for_comments_numbers_and_new_names(text):
    assert suggested(text) == []


def test_completion_reaches_across_a_long_file_with_unreadable_lines():
    text = "relu as early\n" + ("relu\n" * 199 + "tanh $ as lost\n") * 3 + "relu as late | @‸"
    assert suggested(text) == ["early", "late"]


def test_blocks_of_used_files_complete_in_a_broken_file(tmp_path):
    (tmp_path / "blocks.cnn").write_text("block stem width { conv 3 n=width }")
    uri = (tmp_path / "a.cnn").as_uri()
    assert "stem" in suggested('use "blocks.cnn"\nuse "missing.cnn"\nadd { ‸', uri)
    assert "width=" in suggested('use "blocks.cnn"\nadd { stem ‸', uri)


@pytest.mark.parametrize(
    ("text", "name", "line"),
    [
        ("block stem { relu }\n‸stem", "stem", 0),
        ("block a { relu }\nblock never_called { A‸ }", "a", 0),
        ("relu\nblock a { relu }\nadd { a‸, conv n=", "a", 1),
        ("relu as x\nblock b {\n tanh as x | @x‸ }\nb", "x", 2),
        ("relu as x\nadd { id, @x‸", "x", 0),
        ("let n = 3\nconv 3 n=n‸", "n", 0),
        ("let n = 3\nblock b n {\nconv 3 n=‸n }", "n", 1),
        ("relu as x\ndense @x‸.c", "x", 0),
        ("relu as x\nadd { @x‸.a, conv n=", "x", 0),
        ("block b {\nrelu as r }\nb as x | @x.r‸", "r", 1),
        ("concat { each k in [1] {\nconv k‸ n=2 } }", "k", 0),
        ("relu\nfor k in [1] {\nconv k‸ n=2 }", "k", 1),
    ],
)
def test_definition(text, name, line):
    document, cursor = opened(text)
    found = document.range(navigation.definition(document, cursor))
    assert (text_in(document.text, found), found.start.line) == (name, line)


@pytest.mark.parametrize("text", ["re‸lu", "let n = 3\nconv 3 ‸n=8", 'use "mis‸sing.cnn"', "‸"])
def test_no_definition(text):
    assert navigation.definition(*opened(text)) is None


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ('network "zoo:res‸net18"', ""),
        ('network until=conv1 file="zoo:res‸net18"', ""),
        ('use "zoo:res‸net18"', ""),
        ('network "zoo:resnet18" until=bas‸ic2', "basic"),
        ('network "zoo:resnet18" as e | @e.maxp‸ool1', "maxpool"),
    ],
)
def test_definition_in_the_zoo(text, found):
    span = navigation.definition(*opened(text))
    assert (span.source.path.name, span.text) == ("resnet18.cnn", found)


def renamed(text, name="new"):
    document, cursor = opened(text)
    lines = list(document.source.lines)
    for (_, number, start, _, end), new in reversed(renaming.rename(document, cursor, name)):
        lines[number - 1] = lines[number - 1][: start - 1] + new + lines[number - 1][end - 1 :]
    return "\n".join(lines)


@pytest.mark.parametrize(
    "text",  # `old` is what changes, and `Old` too
    [
        "shared block old { conv 1 n=1 }\nOld | block_ act=old\nblock block_ act { act }",
        "let old = 2\nblock b n=old { conv (old) n=n }\nb | dense (old*Old)",
        "block b old=1 { conv old n=2 }\nb old=3",
        "block b old=relu { old }\nb old=tanh",
        "concat { each old, b in [(1, 2), (3, 4)] { conv 1 n=old*b } }",
        "relu as old | resize [@old.h, @old.w] | add { id, @old }",
        "input 4 as old\ninput 4 as b\nsub { @old, @b }",
        "block b { relu as old | tanh }\nb as x | dense @x.old.c | @x.old",
        'network "zoo:lenet5" as old | @old.conv1 | detect 2 { id }',
    ],
)
def test_rename_from_each_use(text):
    for found in re.finditer("old", text):
        marked_text = f"{text[: found.end()]}‸{text[found.end() :]}"
        assert renamed(marked_text) == re.sub("[Oo]ld", "new", text)


def test_rename_a_block_that_has_names_of_its_own():
    text = "block old‸ n { dense n as x | @x }\nold 3"
    assert renamed(text) == "block new n { dense n as x | @x }\nnew 3"


def test_rename_leaves_other_things_of_that_name():
    text = "let n‸ = 2\nblock b n { conv 1 n=n }\nb n=n as n | @n"
    assert renamed(text) == "let new = 2\nblock b n { conv 1 n=n }\nb n=new as n | @n"
    assert (
        renamed("relu as a | @a‸ | dense @a.c", "x y") == 'relu as "x y" | @"x y" | dense @"x y".c'
    )


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("re‸lu", "new", "only a block, a label or a value"),
        ('use "zoo:resnet18" | bas‸ic 8', "new", "that this file defines"),
        ("relu as a‸ | conv n=", "new", "syntax error"),
        ("let a‸ = 1 | dense a", "if", "cannot name a value"),
        ("relu as a‸ | tanh as b", "b", "already a label"),
        ("block a‸ { tanh }\na | relu", "relu", "would change the layer"),
        ("let a‸ = 1\nblock b k=2 { dense a }\nb", "k", "would change the layer"),
        ("block a‸ { relu }\nblock b { a }\nb as x | @x.a1", "new", "has no stage `a1`"),
        ("block a‸ { relu }\nif false { tanh } else { a }", "tanh", "what another `tanh`"),
        ("let a‸ = 2\nblock b { conv 3 n=4 pad=same }\ndense a", "same", "what another `same`"),
        ("let a‸ = 1\nblock b k { dense a }\nrelu", "k", "what another `k`"),
    ],
)
def test_a_rename_that_cannot_be_right_is_refused(text, name, cause):
    with pytest.raises(Error, match=cause):
        renamed(text, name)


def test_a_mistake_in_another_network_shows_at_its_stage():
    document, _ = opened('input 8x8x1 | network "zoo:lenet5"‸')
    [error] = document.analysis.errors
    assert navigation.own_span(document, error.span).text == '"zoo:lenet5"'


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("conv 3 n=4 as low | dense @lo‸w.h", "@low.h = 26, of 26x26x4"),
        ("conv 3 n=4 | dense he‸re.c", "here.c = 4"),
        ('network "zoo:lenet5" as e | @e.co‸nv1', "@e.conv1: 28x28x6"),
        ('net‸work "zoo:lenet5" until=conv1', "156 parameters"),
        ("concat { ea‸ch n in [1, 2] { dense n } }", "one branch for each item"),
    ],
)
def test_hover_on_shapes_networks_and_each(text, says):
    assert says in hovered(text).plain


def hovered(text):
    return explanations.hover(*opened(text))[1]


def test_hover_on_a_block_call_gives_its_comment_and_cost():
    text = hovered("# Two ``` layers.\nblock b n=4 { conv 3 n=n | relu }\nb‸ | dense 2")
    assert "b1: 2 layers → 26x26x4\n  40 parameters, 24,336 multiply-adds" in text.plain
    assert "````cnn\n# Two ``` layers.\nblock b n=4\n````" in text.markdown


def test_hover_groups_the_passes_of_a_loop():
    text = hovered("repeat 4 { conv‸ 3 n=2 pad=1 }").plain
    assert "conv1: 28x28x1 → 28x28x2" in text
    assert "conv2 and 2 more: 28x28x2 → 28x28x2\n  (28 + 2*1 - 3) / 1 + 1 = 28" in text
    assert "and 8 other cases" in hovered("repeat 12 { conv‸ 3 n=2 }").plain


def test_hover_describes_a_layer_in_a_broken_file():
    assert hovered("add { dense‸ n=").plain.startswith("dense N bias=true")


PIECES = [
    *("conv", "add", "input", "outputs", "a", "3", "5x5", "n=", "pad=", "in.", '"a.cnn"'),
    *("as", "block", "for", "in", "if", "else", "let", "use", "repeat"),
    *("each a in", "@a.", "@a.c", "here.c", "network", '"zoo:lenet5"', "until=", "caption="),
    *("block a n {", "relu as a", "let a = 1", "relu | relu"),
    *'|{},()[]@="#😀\\.-×\n\r\f\ufeff\x00\ud800',
]


@settings(max_examples=200)
@given(
    st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from(["", " ", " "])), max_size=12),
    st.integers(0, 2),
    st.integers(0, 40),
)
def test_any_text_gets_answers_that_lie_inside_it(pieces, line, character):
    text = "".join(piece + gap for piece, gap in pieces)
    document = Document("untitled:a", text, installed().layers, PositionCodec(), lambda path: None)
    cursor = document.cursor(types.Position(line, character))
    spans = [navigation.own_span(document, each.span) for each in document.analysis.diagnostics]
    spans += [span for span, _ in explanations.shape_hints(document)]
    spans += [complete(document.scan, cursor)[0], navigation.definition(document, cursor)]
    spans += (explanations.hover(document, cursor) or [])[:1]
    with suppress(Error):
        spans += [span for span, _ in renaming.rename(document, cursor, "new")]
    for span in filter(None, spans):
        found = document.range(span)
        assert found.start <= found.end <= document.whole.end
