"""Adds the network's `input` stages, written or implied."""

from collections.abc import Mapping, Sequence

from cnndsl.errors import ShapeError
from cnndsl.frontend import calls
from cnndsl.frontend.environment import Environment, State
from cnndsl.frontend.input_shapes import FROM_FILE, ShapeChoice, written_shape
from cnndsl.frontend.nodes import Call
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Span, mistake
from cnndsl.language.suppressions import suppressions
from cnndsl.network.input_stage import input_
from cnndsl.network.network import Node
from cnndsl.ops import Shape


class Inputs:
    """`origin` says where the shapes came from, in words."""

    def __init__(self, choice: ShapeChoice, state: State) -> None:
        self.origin = ""
        self.overridden: dict[str, Shape] = {}
        self._choice, self._state = choice, state
        self._overrides: Mapping[str, Shape] = {}
        self._literal_lines: set[int] = set()  # where a shape may look channels-first

    def implied(self, env: Environment) -> str:
        start = Span(env.callees.module.file.source, 1, 1, 1, 1)
        name = claim(syntax.Name(start, "input"), env)
        shape, self.origin = self._choice.settle(
            self._choice.overrides([name]).get(name), None, None
        )
        self._state.nodes.by_name[name] = Node.traced(name, input_, {}, [shape])
        return name

    def written(
        self, stage: syntax.Stage, among: Sequence[syntax.Stage], current: str, env: Environment
    ) -> str:
        if stage is among[0]:
            self._overrides = self._choice.overrides([_name(each, len(among)) for each in among])
            allowed = suppressions(env.callees.module.file)
            self._literal_lines = {line for line, code, _ in allowed if code == "channels-first"}
        name = claim(stage.label or syntax.Name(stage.name.span, "input"), env)
        call = input_call(stage, env, needs_shape=len(among) > 1)
        evaluator, written = self._state.evaluator(env, current), None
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
        return self._state.nodes.add(name, call, values, [shape], caption=caption)


def input_call(stage: syntax.Stage, env: Environment, needs_shape: bool = False) -> Call:
    slots = [calls.Slot("shape", needs_shape, words=()), *calls.slots_of(input_)]
    call = Call(input_, stage, calls.match(stage, slots, env.callees, env.names))
    calls.check_branches(stage, wanted=False)
    return call


def claim(label: syntax.Name, env: Environment) -> str:
    name = env.space.name("input", label)
    env.space.remember(label, name)
    return name


def _name(stage: syntax.Stage, inputs: int) -> str:
    if stage.label is None and inputs > 1:
        message = "each of a network's several inputs needs a label"
        help = f"write `{stage.head.text} as NAME`, and start its chain with `@NAME`"
        raise mistake("unlabelled-input", message, stage.head, help)
    return stage.label.text if stage.label else "input"
