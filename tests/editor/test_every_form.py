"""Keeps the formatter, the highlighter and the editor in step with the grammar.

`TOUR` must hold every rule and token of cnn.lark, so a new form fails here until each tool has it.
"""

import re
from functools import cache
from importlib.resources import files
from pathlib import Path

import pytest
from lark import Lark
from pygls.workspace import PositionCodec
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String

from cnndsl.analysis.diff import diff
from cnndsl.editor import explanations, navigation, symbols
from cnndsl.editor.completion import complete
from cnndsl.editor.document import Document
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Source
from cnndsl.language.expressions import FUNCTIONS
from cnndsl.language.format import format_source
from cnndsl.language.layout import tidy
from cnndsl.language.parser import KEYWORDS, words
from cnndsl.language.tree import TreeBuilder
from cnndsl.plugging.registry import installed

TOUR = """\
use "zoo:resnet18"  # for `basic`
let width = 2**3
let sizes = [(1, 2), (3, 4)]
let deep = true if width > 4 and not width%2 == 1 or false else none

shared block tower n act=relu { conv 3 n=n pad=same | act as bent }

input 32x32x3 order=bgr as photo
network "zoo:resnet18" until=basic2 caption="Encoder" as encoder
basic 64 | tower width act=silu as left
input 6 as "side facts"
@encoder.basic1 | tower (min(width, 64)) as right
add { @left, @right.bent } | leakyrelu -0.5
repeat @left.c//4 { relu } as repeated
for k, scale in sizes { conv [1, k] n=width*scale+1 pad=same }
concat {
  id,
  each (rate, n) in sizes { conv 3 n=n dilation=rate pad=rate },
  relu
    | tanh
}
if not deep { tanh } else if here.c >= 8 { rescale (2**-1) } else { rescale (-width) }
for step in range(2) { conv 1 n=max(abs(-in.c), round(2.5), floor(1e1), ceil(@photo.h/3)) }
dense 10 as classes
outputs { @classes, @"side facts" | dense @encoder.basic1.c, @repeated }
"""
PAGE = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8")
PROGRAMS = [TOUR, *re.findall(r"```cnn\n(.*?)```", PAGE, re.DOTALL)]
each_program = pytest.mark.parametrize("text", PROGRAMS, ids=range(len(PROGRAMS)))

COLOURS = {
    Keyword: " ".join(["SHARED EACH", *(word.upper() for word in KEYWORDS)]),
    Number: "NUMBER SIZE",
    String: "STRING",
    Comment: "COMMENT",
    Operator: "COMPARE POWER TIMES PLUS MINUS EQUALS",
    Punctuation: "LBRACE RBRACE LPAR RPAR LSQB RSQB COMMA PIPE",
    Name.Label: "AT PATH",
    Name.Builtin: "SIDE FUNCTION",
    Name.Attribute: "KEY",
    Name: "NAME",
}


@cache
def opened(text):
    document = Document("untitled:a", text, installed().layers, PositionCodec(), lambda path: None)
    assert document.analysis.errors == []
    return document


def nodes(text, kind):
    statements = opened(text).analysis.file.statements
    return [each for each in syntax.parts(statements) if isinstance(each, kind)]


def defined_names(text):
    """Where a block, a parameter, a value or a label gets its name."""
    names = [it.name for it in nodes(text, syntax.Block | syntax.Parameter | syntax.Let)]
    names += [name for loop in nodes(text, syntax.For) for name in loop.targets]
    return names + [step.label for step in nodes(text, syntax.Step) if step.label]


def test_the_tour_has_every_form():
    grammar = files("cnndsl_grammars").joinpath("cnn.lark").read_text(encoding="utf-8")
    lark, tokens = Lark(grammar, parser="lalr", lexer="basic"), words(Source("", TOUR))
    kinds = {each.name for each in lark.terminals} - set(lark.ignore_tokens)
    assert kinds - {word.type for word in tokens} == set()
    parser = lark.parse_interactive()
    for word in tidy(word for word in tokens if word.type != "COMMENT"):
        parser.feed_token(word)
    rules = {each.data for each in parser.feed_eof().iter_subtrees()}
    assert {it for it in vars(TreeBuilder) if not it.startswith("_")} - rules == {"operation"}
    assert {*KEYWORDS, *FUNCTIONS, *explanations.FORMS} - set(tokens) == set()


def test_the_page_names_every_keyword_and_function():
    assert f"`{' '.join(sorted(KEYWORDS))}`" in PAGE
    assert ", ".join(f"`{name}`" for name in FUNCTIONS) in PAGE


@each_program
def test_fmt_restores_each_form(text):
    def untidy(word):
        is_caseless = word.type.strip("_") in [*COLOURS[Keyword].split(), "SIDE", "SIZE"]
        touches_the_next = word.type in ("FUNCTION", "MINUS", "_NEWLINE")
        return (word.upper() if is_caseless else word) + "\t " * (not touches_the_next)

    loose = "".join(map(untidy, words(Source("", text))))
    tidied = format_source(Source("", loose))
    assert tidied == format_source(Source("", text))
    assert diff(opened(text).analysis.network, opened(tidied).analysis.network) == []


@each_program
def test_pygments_colours_each_word_as_the_parser_reads_it(text):
    colours = [kind for kind, part in get_lexer_by_name("cnn").get_tokens(text) for _ in part]
    starts = [0, *(found.end() for found in re.finditer("\n", text))]
    wanted = {kind: colour for colour, kinds in COLOURS.items() for kind in kinds.split()}
    special = {stage.name.span: Name.Function for stage in nodes(text, syntax.Stage)}
    special |= {block.name.span: Name.Class for block in nodes(text, syntax.Block)}
    special |= {it.label.span: Name.Label for it in nodes(text, syntax.Step) if it.label}
    special |= {it.path[0].span: Name.Label for it in nodes(text, syntax.Reference)}
    for word in words(opened(text).source):
        if word != "\n":
            start = starts[word.span.line - 1] + word.span.column - 1
            [found] = set(colours[start : start + len(word)])
            colour = special.get(word.span) or wanted[word.type.strip("_")]
            assert found in (Keyword.Constant if word in ("true", "false", "none") else colour), (
                word
            )


@each_program
def test_completion_offers_each_word_that_is_no_new_name(text):
    document, new = opened(text), {name.span for name in defined_names(text)}
    missed = []
    for word in words(document.source):
        is_name = word.isidentifier() or word.type in ("SIDE", "PATH")
        if is_name and word.span not in new:
            cursor = word.span[3:] if word.type == "PATH" else word.span[1:3]
            offered = {each.text.rstrip("=") for each in complete(document.scan, cursor)[1]}
            missed += [f"{word} at {word.span}"] * (word.lstrip("@") not in offered)
    assert not missed, ", ".join(missed)


@each_program
def test_hover_explains_each_statement_and_shape(text):
    document = opened(text)
    places = [each.span for each in nodes(text, syntax.Statement | syntax.Side)]
    places += [word.span for word in words(document.source) if word.type in ("BLOCK", "FUNCTION")]
    assert [str(span) for span in places if not explanations.hover(document, span[1:3])] == []


@each_program
def test_each_use_of_a_name_leads_to_its_definition(text):
    document, defined = opened(text), defined_names(text)
    paths = [it.path for it in nodes(text, syntax.Reference)]
    paths += [it.of for it in nodes(text, syntax.Side) if isinstance(it.of, tuple)]
    known = {name.text for name in defined} | document.analysis.blocks.keys()
    uses = [name for name in nodes(text, syntax.Name) if name.text in known and name not in defined]
    for name in (*uses, *(name for path in paths for name in path)):
        found = navigation.definition(document, (name.span.line, name.span.end_column - 1))
        assert found, f"{name.text} at {name.span}"
        assert name.text.startswith(found.text.strip('"')), name
    for word in words(document.source):
        if word.startswith('"zoo:'):
            assert navigation.definition(document, word.span[1:3]).source.path.is_file()


@each_program
def test_the_outline_lists_each_block_value_and_label(text):
    found = symbols.symbols(opened(text))
    listed = {each.name for top in found for each in (top, *top.children)}
    wanted = {each.name.text for each in nodes(text, syntax.Block | syntax.Let)}
    assert listed == wanted | {step.label.text for step in nodes(text, syntax.Step) if step.label}
