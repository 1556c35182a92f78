"""Adds the network's `input` stages, written or implied."""

from collections.abc import Mapping, Sequence

from cnndsl.errors import ShapeError
from cnndsl.frontend import calls
from cnndsl.frontend.input_shapes import FROM_FILE, ShapeChoice, written_shape
from cnndsl.frontend.nodes import Call
from cnndsl.frontend.place import Place, Progress
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Span, mistake
from cnndsl.language.suppressions import suppressions
from cnndsl.network.input_stage import input_
from cnndsl.network.network import Node
from cnndsl.ops import Shape


class Inputs:
    """`origin` says where the shapes came from, in words."""

    def __init__(self, choice: ShapeChoice, progress: Progress) -> None:
        self.origin = ""
        self.overridden: dict[str, Shape] = {}
        self._choice, self._progress = choice, progress
        self._overrides: Mapping[str, Shape] = {}
        self._literal_lines: set[int] = set()  # where a shape may look channels-first

    def implied(self, place: Place) -> str:
        start = Span(place.callees.module.file.source, 1, 1, 1, 1)
        name = claim(syntax.Name(start, "input"), place)
        shape, self.origin = self._choice.settle(
            self._choice.overrides([name]).get(name), None, None
        )
        self._progress.nodes.by_name[name] = Node.traced(name, input_, {}, [shape])
        return name

    def written(
        self, stage: syntax.Stage, among: Sequence[syntax.Stage], current: str, place: Place
    ) -> str:
        if stage is among[0]:
            self._overrides = self._choice.overrides([_name(each, len(among)) for each in among])
            allowed = suppressions(place.callees.module.file)
            self._literal_lines = {line for line, code, _ in allowed if code == "channels-first"}
        name = claim(stage.label or syntax.Name(stage.name.span, "input"), place)
        call = input_call(stage, place, needs_shape=len(among) > 1)
        evaluator, written = self._progress.evaluator(place, current), None
        values = call.values(evaluator, 2)
        dims = values.pop("dims", None)  # the shape says it from here on
        if "shape" in call.arguments:
            literally = stage.span.line in self._literal_lines
            written = written_shape(call.arguments["shape"].value, evaluator, dims, literally)
        try:
            shape, origin = self._choice.settle(self._overrides.get(name), written, dims)
        except ShapeError as error:
            if dims is None:
                raise
            raise mistake(error.code, error.message, call.span_of("dims"), error.help) from None
        if written and written != shape:
            self.overridden[name] = written
        if self.origin in ("", FROM_FILE):
            self.origin = origin
        caption = calls.caption(call.arguments, evaluator)
        return self._progress.nodes.add(name, call, values, [shape], caption=caption)


def input_call(stage: syntax.Stage, place: Place, needs_shape: bool = False) -> Call:
    slots = [calls.Slot("shape", needs_shape, words=()), *calls.slots_of(input_)]
    call = Call(input_, stage, calls.match(stage, slots, place.callees, place.names))
    calls.check_branches(stage, wanted=False)
    return call


def claim(label: syntax.Name, place: Place) -> str:
    name = place.space.name("input", label)
    place.space.remember(label, name)
    return name


def _name(stage: syntax.Stage, inputs: int) -> str:
    if stage.label is None and inputs > 1:
        message = "each of a network's several inputs needs a label"
        help = f"write `{stage.head.text} as NAME`, and start its chain with `@NAME`"
        raise mistake("unlabelled-input", message, stage.head, help)
    return stage.label.text if stage.label else "input"
