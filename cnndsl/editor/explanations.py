"""What the editor shows beside a stage, and when the pointer rests on one."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from cnndsl.analysis import costs
from cnndsl.editor import reference
from cnndsl.editor.document import Cursor, Document, covers
from cnndsl.frontend.build import Analysis
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Span
from cnndsl.language.expressions import FUNCTIONS, side_of
from cnndsl.language.values import number_of
from cnndsl.network.layer import Layer
from cnndsl.network.network import Node
from cnndsl.ops import Shape, show_shape

_MOST_CASES = 5
SIDES = {"h": "height", "w": "width", "c": "channels", "d": "depth", "l": "length"}
# How each statement that is no call is written, and what it does.
FORMS = {
    "block": ("block NAME PARAMETERS… { … }", "Name a chain. Each call has fresh weights."),
    "shared": ("shared block NAME PARAMETERS… { … }", "All calls use one set of weights."),
    "repeat": ("repeat COUNT { … }", "Chain the stages COUNT times."),
    "for": ("for NAME in LIST { … }", "Chain the stages, once for each item."),
    "each": ("each NAME in LIST { … }", "Make one branch for each item."),
    "if": ("if CONDITION { … }", "Take the stages only if the condition holds."),
    "else": ("else { … }", "Take the stages if no condition before holds."),
    "let": ("let NAME = VALUE", "Name a value. `--set` overrides one at the top level."),
    "use": ('use "FILE.cnn"', "Bring in the blocks of a file, or of zoo:NAME."),
    "network": (
        'network "FILE.cnn" until=STAGE',
        "Take the stages of a file, or of zoo:NAME. `@label.stage` reads one of them.",
    ),
    "outputs": ("outputs { BRANCH, BRANCH, … }", "End a network that has several outputs."),
}


class Text(NamedTuple):
    """One text in two forms, since not every editor shows Markdown."""

    plain: str
    markdown: str


def verbatim(text: str, language: str = "text") -> Text:
    """Users' text goes in a fence longer than any in it, so that it stays text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return Text(text, f"{fence}{language}\n{text}\n{fence}")


def shape_hints(document: Document) -> Iterator[tuple[Span, str]]:
    """Each stage of this file, with its output shape, or its first and last if it has several."""
    for span, shapes in document.analysis.shapes.items():
        if span.source is document.source:
            shown = [show_shape(each) for each in dict.fromkeys(shapes)]
            yield span, "→ " + (", ".join(shown) if len(shown) < 3 else f"{shown[0]} … {shown[-1]}")


def hover(document: Document, cursor: Cursor) -> tuple[Span, Text] | None:
    """A stage's sizes and arithmetic, and then what it calls."""
    for span, shapes in document.analysis.read_shapes.items():
        if span.source is document.source and covers(span, cursor):
            return span, verbatim(_shapes_read(span, shapes, document.analysis))
    file, word = document.analysis.file, document.scan.word_at(cursor)
    if word and word.type == "FUNCTION" and word.lower() in FUNCTIONS:
        return word.span, verbatim(FUNCTIONS[word.lower()][1])
    statements = syntax.walk(file.statements if file else ())
    stages = (each for each in statements if isinstance(each, syntax.Stage))
    if stage := next((each for each in stages if covers(each.head, cursor)), None):
        span, name, facts = stage.head, stage.name.text, _facts(stage, document.analysis)
        if not facts and not document.scan.callee(name):  # a value, whose block makes no layer
            shapes = dict.fromkeys(document.analysis.shapes.get(stage.span, ()))
            facts = _shapes_read(span, shapes, document.analysis)
    elif word:
        before = document.scan.context(word.span[1:3]).statement
        if before and before[-1].type not in ("BLOCK", "RBRACE", "_ELSE"):
            return None
        span, name, facts = word.span, str(word), ""
    else:
        return None
    callee = document.scan.callee(name)
    parts = [*([verbatim(facts)] if facts else []), *([about_callee(callee)] if callee else [])]
    if not callee and name.lower() in FORMS:
        parts.append(verbatim("\n\n".join(FORMS[name.lower()])))
    return (span, Text(*map("\n\n".join, zip(*parts, strict=True)))) if parts else None


def _shapes_read(span: Span, shapes: Collection[Shape], analysis: Analysis) -> str:
    """As in `@low: 8x8x4` and `@low.c = 4, of 8x8x4`."""
    tree = syntax.parts(analysis.file.statements if analysis.file else ())
    side = next((it.side for it in tree if isinstance(it, syntax.Side) and it.span == span), None)
    lines = [
        f"{span.text} = {side_of(shape, side)}, of {show_shape(shape)}"
        if side
        else f"{span.text}: {show_shape(shape)}"
        for shape in islice(shapes, _MOST_CASES)
    ]
    return "\n".join(lines) + "\n…" * (len(shapes) > _MOST_CASES)


def block_header(block: syntax.Block) -> str:
    keyword = "shared block" if block.shared else "block"
    return " ".join([keyword, block.name.text, *(each.span.text for each in block.parameters)])


def about_callee(callee: Layer | syntax.Block) -> Text:
    if isinstance(callee, Layer):
        return Text(reference.as_text(callee), reference.as_markdown(callee))
    lines, last = callee.span.source.lines, callee.span.line - 1
    first = last
    while first and lines[first - 1].lstrip().startswith("#"):
        first -= 1
    return verbatim("\n".join([*lines[first:last], block_header(callee)]), "cnn")


def _facts(stage: syntax.Stage, analysis: Analysis) -> str:
    """A paragraph for each different way in which the stage was expanded."""
    cases: dict[str, list[str]] = {}  # to the names of the expansions that it describes
    calls: dict[str, list[Node]] = {}
    for node in analysis.nodes.values():
        if node.span == stage.span:
            cases.setdefault(_layer_case(node, analysis), []).append(node.name)
        for frame in node.frames:
            if frame.span == stage.span:
                calls.setdefault(frame.name, []).append(node)
    for name, nodes in calls.items():
        title = f"{number_of(len(nodes), 'layer')} → {show_shape(nodes[-1].shape)}"
        cases.setdefault("\n  ".join([title, *_cost(nodes)]), []).append(name)

    paragraphs = [
        f"{names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}: {case}"
        for case, names in cases.items()
    ]
    if len(paragraphs) > _MOST_CASES:
        rest = number_of(len(paragraphs) - _MOST_CASES + 1, "other case")
        paragraphs[_MOST_CASES - 1 :] = [f"… and {rest}; `cnndsl summary --formulas` shows all"]
    return "\n".join(paragraphs)


def _layer_case(node: Node, analysis: Analysis) -> str:
    inputs = ", ".join(show_shape(analysis.nodes[name].shape) for name in node.inputs)
    title = " → ".join(filter(None, [inputs, show_shape(node.shape)]))
    return "\n  ".join([title, *costs.formulas(node), *_cost([node])])


def _cost(nodes: Sequence[Node]) -> list[str]:
    totals = {
        noun: sum(getattr(each, cost) for each in nodes) for cost, noun in costs.NOUNS.items()
    }
    line = ", ".join(f"{total:,} {noun}" for noun, total in totals.items() if total)
    return [line] if line else []
