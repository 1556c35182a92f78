"""Warnings about programs that check, yet probably do not do what was meant."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from cnndsl.analysis import habit_lints, head_lints, layer_lints
from cnndsl.errors import did_you_mean, listed
from cnndsl.frontend.build import Analysis
from cnndsl.frontend.naming import labels_in
from cnndsl.frontend.static_checks import ends
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Diagnostic, Span
from cnndsl.language.parser import parse
from cnndsl.language.suppressions import suppressions
from cnndsl.network.network import Network

_LAYER_RULES = layer_lints.RULES | {
    "final-relu": head_lints.final_relu,
    "final-dropout": head_lints.final_dropout,
    "double-softmax": head_lints.double_softmax,
}
CODES = (*_LAYER_RULES, *habit_lints.CODES, "unused-block", "unused-label", "lost-let")


class _Warning(NamedTuple):
    diagnostic: Diagnostic
    callers: tuple[Span, ...] = ()  # it can be silenced on these lines too


def lint(file: syntax.File, analysis: Analysis) -> list[Diagnostic]:
    """The warnings that no comment silences, one for each place, in the order of the source."""
    network = analysis.network
    found = [*_unused_labels(file, network), *_lost_lets(file), *_unknown_codes(file)]
    found += map(_Warning, habit_lints.habits(file, analysis))
    if network:
        # What follows from a window of the wrong size is no mistake of its own.
        echoes = ("dropped-pixels", "input-covered") if analysis.swapped else ()
        layers = (each for each in _about_layers(network) if each.diagnostic.code not in echoes)
        found += [*_unused_blocks(file), *layers]
    suppressed = {file.source: _suppressed(file)}

    def silenced(code: str, span: Span) -> bool:
        if span.source not in suppressed:
            suppressed[span.source] = _suppressed(parse(span.source))
        return (span.line, code) in suppressed[span.source]

    kept: dict[tuple[str, Span], Diagnostic] = {}
    for diagnostic, callers in found:
        if not any(silenced(diagnostic.code, span) for span in (diagnostic.span, *callers)):
            kept.setdefault((diagnostic.code, diagnostic.span), diagnostic)
    return sorted(kept.values(), key=lambda each: (each.span.source.name, each.span[1:3]))


def _suppressed(file: syntax.File) -> set[tuple[int, str]]:
    return {(line, code) for line, code, _ in suppressions(file)}


def _warning(code: str, message: str, span: Span, reason: str, help: str) -> _Warning:
    return _Warning(Diagnostic("warning", code, message, span, None, (reason,), help))


def _about_layers(network: Network) -> Iterator[_Warning]:
    for code, rule in _LAYER_RULES.items():
        for node, message, reason, help, detail in rule(network):
            assert node.span
            callers = tuple(frame.span for frame in node.frames if frame.kind == "block")
            notes = (reason, f"the layer is `{node.name}`") if node.frames else (reason,)
            diagnostic = Diagnostic("warning", code, message, node.span, detail, notes, help)
            yield _Warning(diagnostic, callers)


def _unknown_codes(file: syntax.File) -> Iterator[_Warning]:
    for _, code, span in suppressions(file):
        if code not in (*CODES, "channels-first", "constant-softmax"):
            help = did_you_mean(code, CODES) or f"the codes are {listed(CODES, len(CODES))}"
            message = f"there is no lint `{code}`"
            yield _warning("unknown-lint", message, span, "this comment silences nothing", help)


def _unused_labels(file: syntax.File, network: Network | None) -> Iterator[_Warning]:
    _, outputs = ends(file)
    naming_outputs = {label.span for label in labels_in((outputs,) if outputs else ())}
    # The label of a `network` stage is what its weights are found by.
    networks = {each.name for each in network.subnetworks} if network else set()
    inputs = network.inputs if network and len(network.inputs) > 1 else {}  # these need labels
    blocks = [each.body.statements for each in file.statements if isinstance(each, syntax.Block)]
    tapped = {name.text for path in _label_paths(file.statements) for name in path[1:]}
    for statements in (file.statements, *blocks):
        read = {path[0].text for path in _label_paths(statements)}
        read.update(tapped)
        read.update({*inputs, *networks} if statements is file.statements else ())
        for label in labels_in(statements):
            if label.text not in read and label.span not in naming_outputs:
                yield _warning(
                    "unused-label",
                    f"the label `{label.text}` is never read",
                    label.span,
                    f"no `@{label.span.text}` follows, so a connection may be missing",
                    "remove it, or add `# allow: unused-label` if it only names the stage",
                )


def _label_paths(statements: tuple[syntax.Statement, ...]) -> Iterator[tuple[syntax.Name, ...]]:
    for each in syntax.parts(statements):
        if isinstance(each, syntax.Reference):
            yield each.path
        elif isinstance(each, syntax.Side) and isinstance(each.of, tuple):
            yield each.of


def _lost_lets(file: syntax.File) -> Iterator[_Warning]:
    """Finds a `let` that is used as an assignment would be in Python."""
    for outer in syntax.walk(file.statements):
        if not isinstance(outer, syntax.If | syntax.Repeat | syntax.For):
            continue
        for body in syntax.bodies(outer):
            for let in _lost_in(body, outer):
                yield _warning(
                    "lost-let",
                    f"this `let` does not change `{let.name.text}` outside its braces",
                    let.span,
                    "a value ends at the closing brace, and each pass of a loop starts afresh",
                    "work it out in one go, as in `16*2**i` or `(32 if wide else 16)`",
                )


def _lost_in(body: syntax.Body, outer: syntax.Statement) -> Iterator[syntax.Let]:
    read_later: set[str] = set()
    for statement in reversed(body.statements):
        if isinstance(statement, syntax.Let) and statement.name.text.lower() not in read_later:
            yield statement
        read_later.update(_mentions(statement))
    if not isinstance(outer, syntax.If):
        fresh = set(_mentions(outer.targets if isinstance(outer, syntax.For) else ()))
        for let in (each for each in body.statements if isinstance(each, syntax.Let)):
            name = let.name.text.lower()
            if name not in fresh and name in _mentions(let.value):
                yield let
            fresh.add(name)


def _unused_blocks(file: syntax.File) -> Iterator[_Warning]:
    blocks = [each for each in file.statements if isinstance(each, syntax.Block)]
    mentions: defaultdict[str, set[str]] = defaultdict(set)
    for top in file.statements if blocks else ():
        owner = top.name.text.lower() if isinstance(top, syntax.Block) else ""
        mentions[owner].update(_mentions(top))
    reached: set[str] = set()
    pending = [""]
    while pending:
        fresh = mentions[pending.pop()] - reached
        reached |= fresh
        pending += fresh
    for block in blocks:
        if block.name.text.lower() not in reached:
            yield _warning(
                "unused-block",
                f"the block `{block.name.text}` is never called",
                block.name.span,
                "defining a block adds nothing to the network",
                "call it as a stage, or remove it",
            )


def _mentions(node: object) -> Iterator[str]:
    """Every name in a piece of the tree, since a block may be passed on as a value."""
    return (each.text.lower() for each in syntax.parts(node) if isinstance(each, syntax.Name))
