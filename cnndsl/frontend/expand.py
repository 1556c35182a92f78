"""Runs a program's blocks, loops and conditions, adding a node for each layer that it reaches.

Each step takes the name of the node that flows into it, and returns the one that flows out.
"""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cnndsl import limits
from cnndsl.errors import ShapeError
from cnndsl.frontend import calls
from cnndsl.frontend.input_shapes import FROM_FILE, ShapeChoice, written_shape
from cnndsl.frontend.naming import Namespace, labels_in
from cnndsl.frontend.nodes import Call, Nodes
from cnndsl.frontend.static_checks import check_place, ends
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Span, mistake
from cnndsl.language.expressions import Budget, Evaluator
from cnndsl.language.modules import Definition, Module
from cnndsl.language.suppressions import suppressions
from cnndsl.language.values import Value, number_of, show
from cnndsl.network.input_stage import input_
from cnndsl.network.layer import Layer
from cnndsl.network.network import Frame, Node
from cnndsl.ops import Shape

# Budget steps for the slower acts, so that the limit on steps is a limit on time and memory.
_CALL_STEPS = 6
_PASS_STEPS = 2
_CHARACTERS_PER_STEP = 50
_BYTES_PER_STEP = 500


class Place(NamedTuple):
    """What a statement can see."""

    callees: calls.Callees
    names: ChainMap[str, Value]
    space: Namespace
    block_input: str | None  # None before the `input` stage
    frames: tuple[Frame, ...] = ()
    depth: int = 0


class Expansion:
    """After `run`, even one that raised, the attributes hold all that was learned."""

    def __init__(self, module: Module, layers: Mapping[str, Layer], choice: ShapeChoice) -> None:
        self.nodes = Nodes()
        self.shapes: defaultdict[Span, list[Shape]] = defaultdict(list)
        self.definitions: dict[Span, Span] = {}
        self.shape_origin = ""
        self.frames: tuple[Frame, ...] = ()  # around the statement that was begun last
        self._module, self._layers, self._choice = module, layers, choice
        self._budget = Budget()
        self._globals: dict[Module, dict[str, Value]] = {module: {}}
        self._labels: dict[Definition, frozenset[str]] = {}

    def run(self) -> tuple[str, ...]:
        """Expand the file, and return the names of its outputs. Raises SourceError."""
        file = self._module.file
        inputs, last = ends(file)
        names = [_input_name(each, len(inputs)) for each in inputs] or ["input"]
        overrides = self._choice.overrides(names)
        input_spans = {each.span for each in inputs}
        space = Namespace("", _label_names(file.statements), set())
        callees = calls.Callees(self._module, self._layers)
        place = Place(callees, ChainMap(self._globals[self._module]), space, None)
        current = "" if inputs else self._implied_input(place, overrides)
        place = place._replace(block_input=current or None)
        outputs: list[str] = []
        for statement in file.statements:
            self.frames = ()
            if isinstance(statement, syntax.Stage) and statement.span in input_spans:
                current = self._input(statement, place, overrides, len(inputs) > 1)
                place = place._replace(block_input=current)
            elif statement is last:
                calls.match(last, [], callees, place.names)
                calls.check_branches(last, wanted=True)
                outputs = [self._chain(each, current, place) for each in last.branches or ()]
            else:
                current = self._statement(statement, current, place)
        return tuple(outputs or [current])

    def _implied_input(self, place: Place, overrides: Mapping[str, Shape]) -> str:
        name = _claim(syntax.Name(Span(self._module.file.source, 1, 1, 1, 1), "input"), place)
        shape, self.shape_origin = self._choice.settle(overrides.get(name), None, None)
        self.nodes.by_name[name] = Node.traced(name, input_, {}, [shape])
        return name

    def _input(
        self, stage: syntax.Stage, place: Place, overrides: Mapping[str, Shape], several: bool
    ) -> str:
        name = _claim(stage.label or syntax.Name(stage.name.span, "input"), place)
        slots = [calls.Slot("shape", several, words=()), *calls.slots_of(input_)]
        call = Call(input_, stage, calls.match(stage, slots, place.callees, place.names))
        calls.check_branches(stage, wanted=False)
        evaluator, written = self._evaluator(place), None
        values = call.values(evaluator, 2)
        dims = values.pop("dims", None)  # the shape says it from here on
        if "shape" in call.arguments:
            allowed = {each[:2] for each in suppressions(self._module.file)}
            literally = (stage.span.line, "channels-first") in allowed
            written = written_shape(call.arguments["shape"].value, evaluator, dims, literally)
        try:
            shape, origin = self._choice.settle(overrides.get(name), written, dims)
        except ShapeError as error:
            if dims is None:
                raise
            raise mistake(error.code, error.message, call.span_of("dims"), error.help) from None
        if self.shape_origin in ("", FROM_FILE):
            self.shape_origin = origin
        self.shapes[stage.span].append(shape)
        return self.nodes.add(name, call, values, [shape])

    def _chain(self, body: syntax.Body, current: str, place: Place) -> str:
        if place.depth >= limits.NESTING:
            message = f"blocks and braces are nested deeper than the limit of {limits.NESTING}"
            help = "a block that calls itself needs an `if` that stops it"
            raise mistake("limit", message, body.span, help)
        inner = place._replace(names=place.names.new_child(), depth=place.depth + 1)
        for statement in body.statements:
            current = self._statement(statement, current, inner)
        self.frames = place.frames
        return current

    def _statement(self, statement: syntax.Statement, current: str, place: Place) -> str:
        self.frames = place.frames
        self._budget.spend(1, statement.span)
        if isinstance(statement, syntax.Let):
            place.names[statement.name.text] = self._evaluator(place).value(statement.value)
        if not isinstance(statement, syntax.Step):
            return current
        match statement:
            case syntax.Stage():
                current = self._stage(statement, current, place)
                self.shapes[statement.span].append(self.nodes.shape(current))
            case syntax.Reference():
                label, current = place.space.recall(statement.name)
                self.definitions[statement.name.span] = label.span
            case syntax.If():
                evaluator = self._evaluator(place)
                chosen = (body for test, body in statement.arms if evaluator.truth(test))
                if body := next(chosen, statement.otherwise):
                    current = self._chain(body, current, place)
            case _:
                current = self._loop(statement, current, place)
        if statement.label:
            place.space.remember(statement.label, current)
        return current

    def _loop(self, loop: syntax.Repeat | syntax.For, current: str, place: Place) -> str:
        evaluator = self._evaluator(place)
        passes: Iterable[dict[str, Value]]
        if isinstance(loop, syntax.Repeat):
            count = evaluator.count(loop.times)
            passes = ({} for _ in range(count))
            frame = Frame("repeat", "", f"repeat {count}", loop.span, 0, count)
        else:
            items = evaluator.items(loop.items)
            passes = (_unpack(loop, item) for item in items)
            targets = ", ".join(target.text for target in loop.targets)
            frame = Frame("for", "", f"for {targets[:60]}", loop.span, 0, len(items))
        self._budget.spend(_PASS_STEPS * frame.count + len(frame.title) // 10, loop.span)
        name = f"{place.space.prefix}{frame.kind}#{self._budget.steps}"
        for index, values in enumerate(passes):
            this = Frame(frame.kind, name, frame.title, loop.span, index, frame.count)
            names = place.names.new_child(values) if values else place.names
            inner = place._replace(names=names, frames=(*place.frames, this))
            current = self._chain(loop.body, current, inner)
        return current

    def _stage(self, stage: syntax.Stage, current: str, place: Place) -> str:
        check_place(stage)
        called = stage.name.text
        if not place.callees.has(called) and isinstance(passed := place.names.get(called), str):
            called = passed  # a layer that was passed in, as in `act=relu`
        callee = place.callees.find(called, stage.name.span)
        arguments = calls.match(stage, calls.slots_of(callee), place.callees, place.names)
        calls.check_branches(stage, isinstance(callee, Layer) and callee.takes_branches)
        self._budget.spend(len(place.space.prefix) // _CHARACTERS_PER_STEP, stage.head)
        if isinstance(callee, Definition):
            return self._block(callee, stage, arguments, current, place)
        if callee.name == "id" and stage.label is None:
            return current
        call = Call(callee, stage, arguments)
        self._budget.spend(_CALL_STEPS * len(stage.branches or ()), stage.head)
        sources = [self._chain(each, current, place) for each in stage.branches or ()] or [current]
        inputs = [self.nodes.by_name[source] for source in sources]
        values = call.values(self._evaluator(place), inputs[0].dims)
        name = place.space.name(callee.name, stage.label)
        self.nodes.add(name, call, values, inputs, place.frames, place.space.owner(name))
        self._budget.spend(self.nodes.constant_bytes(name) // _BYTES_PER_STEP, stage.head)
        return name

    def _block(
        self,
        definition: Definition,
        stage: syntax.Stage,
        arguments: Mapping[str, syntax.Argument],
        current: str,
        place: Place,
    ) -> str:
        block = definition.block
        self._budget.spend(_CALL_STEPS, stage.head)
        self.definitions[stage.name.span] = block.name.span
        evaluator = self._evaluator(place)
        values = {key: evaluator.value(argument.value) for key, argument in arguments.items()}
        name = place.space.name(block.name.text, stage.label)
        shared = block.name.text if block.shared else None
        frame = Frame("block", name, _title(block, values), stage.span, shared=shared)
        if definition not in self._labels:
            self._labels[definition] = _label_names(block.body.statements)
        inner = Place(
            calls.Callees(definition.module, self._layers),
            ChainMap(values, self._file_values(definition.module, place)),
            place.space.inner(name, self._labels[definition], shared),
            current,
            (*place.frames, frame),
            place.depth,
        )
        self.frames = inner.frames
        for parameter in block.parameters:
            if parameter.default and parameter.name.text not in values:
                values[parameter.name.text] = self._evaluator(inner).value(parameter.default)
        return self._chain(block.body, current, inner)

    def _file_values(self, module: Module, place: Place) -> dict[str, Value]:
        """What the `let`s at the top level of a file have defined."""
        if module not in self._globals:
            values = self._globals[module] = {}
            first = next(iter(self.nodes.by_name))
            evaluator = self._evaluator(place._replace(names=ChainMap(values), block_input=first))
            for statement in module.file.statements:
                if isinstance(statement, syntax.Let):
                    values[statement.name.text] = evaluator.value(statement.value)
        return self._globals[module]

    def _evaluator(self, place: Place) -> Evaluator:
        shape = self.nodes.shape(place.block_input) if place.block_input else None
        return Evaluator(place.names, shape, self._budget)


def _input_name(stage: syntax.Stage, inputs: int) -> str:
    if stage.label is None and inputs > 1:
        message = "each of a network's several inputs needs a label"
        help = f"write `{stage.head.text} as NAME`, and start its chain with `@NAME`"
        raise mistake("unlabelled-input", message, stage.head, help)
    return stage.label.text if stage.label else "input"


def _claim(label: syntax.Name, place: Place) -> str:
    name = place.space.name("input", label)
    place.space.remember(label, name)
    return name


def _title(block: syntax.Block, values: Mapping[str, Value]) -> str:
    """A call with its values, as in `basic 128 stride=2`."""
    given = (each for each in block.parameters if each.name.text in values)
    words = (f"{p.name.text}=" * bool(p.default) + show(values[p.name.text]) for p in given)
    return " ".join([block.name.text, *words])


def _label_names(statements: tuple[syntax.Statement, ...]) -> frozenset[str]:
    return frozenset(label.text for label in labels_in(statements))


def _unpack(loop: syntax.For, item: Value) -> dict[str, Value]:
    names = [target.text for target in loop.targets]
    if len(names) == 1:
        return {names[0]: item}
    if not isinstance(item, tuple) or len(item) != len(names):
        message = f"`{show(item)}` does not unpack into {number_of(len(names), 'name')}"
        span = loop.targets[0].span.to(loop.targets[-1].span)
        raise mistake("bad-value", message, span, "give each item one value for each name")
    return dict(zip(names, item, strict=True))
