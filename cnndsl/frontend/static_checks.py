"""Checks that need no shapes. They reach every line once, even in a block that nothing calls."""

from collections import ChainMap
from collections.abc import Container, Iterator

from cnndsl.frontend import calls
from cnndsl.frontend.conversion import convert, fits
from cnndsl.frontend.habits import swapped_sizes
from cnndsl.frontend.naming import value_names
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Diagnostic, SourceError, mistake
from cnndsl.language.modules import Definition
from cnndsl.network.layer import Count, Parameter

# Each report looks for the nearest name, which is slow, and nobody reads more than this many.
_MOST_ERRORS = 50
_PLACES = {
    "input": (
        "`input` must be the network's first stage",
        "write it outside any braces; further inputs may follow it, each with a label",
    ),
    "outputs": ("`outputs` must be the network's last stage", "write it once, outside any braces"),
}


def ends(file: syntax.File) -> tuple[list[syntax.Stage], syntax.Stage | None]:
    """The file's `input` stages and its `outputs` stage, if they are in their places."""
    steps = [each for each in file.statements if isinstance(each, syntax.Step)]

    def named(name: str, among: list[syntax.Step]) -> list[syntax.Stage]:
        stages = (each for each in among if isinstance(each, syntax.Stage))
        return [each for each in stages if each.name.text.lower() == name]

    inputs = named("input", steps) if named("input", steps[:1]) else []
    return inputs, next(iter(named("outputs", steps[-1:])), None)


def check_place(stage: syntax.Stage) -> None:
    if found := _PLACES.get(stage.name.text.lower()):
        raise mistake("misplaced", found[0], stage.head, found[1])


def check_statically(callees: calls.Callees) -> list[Diagnostic]:
    inputs, last = ends(callees.module.file)
    placed = {each.span for each in (*inputs, last) if each}
    errors: list[Diagnostic] = []
    for stage, values in _stages(callees.module.file):
        if stage.span not in placed and len(errors) < _MOST_ERRORS:
            try:
                _check(stage, callees, values)
            except SourceError as error:
                errors += error.diagnostics
    return errors


def _check(stage: syntax.Stage, callees: calls.Callees, values: Container[str]) -> None:
    check_place(stage)
    if stage.name.text in values and callees.yields(stage.name.text):
        return  # a layer that is passed in, as in `act=relu`
    if callees.is_network(stage.name.text):
        return  # its arguments depend on the file that it names
    callee = callees.find(stage.name.text, stage.name.span)
    arguments = calls.match(stage, calls.slots_of(callee), callees, values)
    calls.check_branches(stage, not isinstance(callee, Definition) and callee.takes_branches)
    if not isinstance(callee, Definition):
        counts = any(
            each.name == "n" and each.annotation == Count | None for each in callee.parameters
        )
        if counts and (help := swapped_sizes(stage, arguments)):
            raise mistake("bad-argument", "`n` must be one number", arguments["n"].span, help)
        for parameter in callee.parameters:
            given = arguments.get(parameter.name)
            if given and isinstance(given.value, syntax.Literal):
                _convert_at_any_rank(given.value, parameter)


def _convert_at_any_rank(written: syntax.Literal, parameter: Parameter) -> None:
    if not any(fits(written.value, parameter, dims) for dims in (1, 3)):
        convert(written.value, parameter, written, 2)


def _stages(file: syntax.File) -> Iterator[tuple[syntax.Stage, Container[str]]]:
    """Every stage, with the names that may hold values there."""
    outer = value_names(file)
    for top in file.statements:
        values = ChainMap(value_names(top), outer) if isinstance(top, syntax.Block) else outer
        for statement in syntax.walk((top,)):
            if isinstance(statement, syntax.Stage):
                yield statement, values
