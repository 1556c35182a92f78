"""Runs a program's blocks, loops and conditions, adding a node for each layer that it reaches.

Each step takes the name of the node that flows into it, and returns the one that flows out.
"""

from collections import ChainMap, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

from cnndsl.frontend import calls, subnetworks
from cnndsl.frontend.environment import Environment, State
from cnndsl.frontend.input_shapes import ShapeChoice
from cnndsl.frontend.inputs import Inputs
from cnndsl.frontend.loops import passes_of
from cnndsl.frontend.naming import Named, Namespace, label_names
from cnndsl.frontend.nodes import Call
from cnndsl.frontend.static_checks import check_place, ends
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Span, mistake
from cnndsl.language.modules import Definition, Module
from cnndsl.language.values import Value, show
from cnndsl.network.layer import Layer
from cnndsl.network.network import Frame, Subnetwork
from cnndsl.ops import Shape

# Budget steps for the slower acts, so that the limit on steps is a limit on time and memory.
_CALL_STEPS = 6
_FILE_STEPS = 100
_CHARACTERS_PER_STEP = 50
_BYTES_PER_STEP = 500

# A stage's full name, the node that flows out of it, and the names inside it.
_Added = tuple[str, str, Namespace | None]


class Expansion:
    """After `run`, even one that raised, the attributes hold all that was learned."""

    def __init__(self, module: Module, layers: Mapping[str, Layer], choice: ShapeChoice) -> None:
        self.state = State()
        self.nodes, self._budget = self.state.nodes, self.state.budget
        self.inputs = Inputs(choice, self.state)
        self.shapes: defaultdict[Span, list[Shape]] = defaultdict(list)
        self.subnetworks: list[Subnetwork] = []
        self.frames: tuple[Frame, ...] = ()  # around the statement that was begun last
        self._module, self._layers = module, layers
        self._labels: dict[Definition | Module, frozenset[str]] = {}

    def run(self) -> tuple[str, ...]:
        """Expand the file, and return the names of its outputs. Raises SourceError."""
        file = self._module.file
        space = Namespace("", label_names(file.statements), set())
        env = Environment.at_top(
            calls.Callees(self._module, self._layers), space, file.source.values
        )
        return tuple(self._file(env, None))

    def _file(self, env: Environment, fed: str | None) -> list[str]:
        """A file's top level. `fed` is what flows into it, if it is a `network` stage."""
        file = env.callees.module.file
        inputs, last = ends(file)
        input_spans = {each.span for each in inputs}
        current = fed or ""
        if not inputs:
            current = self._input(None, inputs, current, env)
        env = env._replace(block_input=current or None)
        outputs: list[str] = []
        for statement in file.statements:
            self.frames = env.frames
            if isinstance(statement, syntax.Stage) and statement.span in input_spans:
                current = self._input(statement, inputs, current, env)
                self.shapes[statement.span].append(self.nodes.shape(current))
                env = env._replace(block_input=current)
            elif statement is last:
                for argument in calls.match(last, [], env.callees, env.names).values():
                    help = "put it on a stage inside the braces"
                    raise mistake("bad-argument", "`outputs` takes no caption", argument.span, help)
                calls.check_branches(last, wanted=True)
                outputs = self._branches(last, current, env)
            elif isinstance(statement, syntax.Let) and statement.name.text in env.top.overrides:
                env.names[statement.name.text] = env.top.overrides.pop(statement.name.text)
            else:
                current = self._statement(statement, current, env)
        return outputs or [current]

    def _input(
        self, stage: syntax.Stage | None, among: list[syntax.Stage], current: str, env: Environment
    ) -> str:
        if env.frames:
            name = subnetworks.enter(stage, current, env, self.state)
        elif stage:
            name = self.inputs.written(stage, among, current, env)
        else:
            name = self.inputs.implied(env)
        env.top.input = env.top.input or name
        return name

    def _chain(self, body: syntax.Body, current: str, env: Environment) -> str:
        inner = env.deeper(body.span)._replace(names=env.names.new_child())
        for statement in body.statements:
            current = self._statement(statement, current, inner)
        self.frames = env.frames
        return current

    def _branches(self, stage: syntax.Stage, current: str, env: Environment) -> list[str]:
        found = [it for each in stage.branches or () for it in self._branch(each, current, env)]
        if stage.branches and not found:
            message = f"`{stage.name.text}` has no branches, since `each` was given no items"
            raise mistake("too-few-branches", message, stage.head, "give it at least one")
        return found

    def _branch(self, body: syntax.Body, current: str, env: Environment) -> list[str]:
        """The outputs of what stands between two commas."""
        self._budget.spend(_CALL_STEPS, body.span)
        loop = syntax.lone_loop(body)
        if loop is None or loop.kind != "each":
            return [self._chain(body, current, env)]
        passes = passes_of(loop, current, env.deeper(loop.span), self.state)
        found = [it for inner in passes for it in self._branch(loop.body, current, inner)]
        self.frames = env.frames
        return found

    def _statement(self, statement: syntax.Statement, current: str, env: Environment) -> str:
        self.frames = env.frames
        self._budget.spend(1, statement.span)
        inside = None
        match statement:
            case syntax.Stage():
                name, current, inside = self._stage(statement, current, env)
                self.shapes[statement.span].append(self.nodes.shape(current))
                if name:
                    written = statement.label or statement.name
                    local = name.removeprefix(env.space.prefix)
                    env.space.stages[local] = Named(written, current, inside)
                    if name in env.top.until:
                        raise subnetworks.Reached(name, current, written.span)
            case syntax.Reference():
                current = self.state.recall(statement.path, env)
                self.state.read_shapes[statement.span][self.nodes.shape(current)] = None
            case syntax.If():
                evaluator = self.state.evaluator(env, current)
                chosen = (body for test, body in statement.arms if evaluator.truth(test))
                if body := next(chosen, statement.otherwise):
                    current = self._chain(body, current, env)
            case syntax.Repeat() | syntax.For():
                for inner in passes_of(statement, current, env, self.state):
                    current = self._chain(statement.body, current, inner)
            case _:
                if isinstance(statement, syntax.Let):
                    evaluator = self.state.evaluator(env, current)
                    env.names[statement.name.text] = evaluator.value(statement.value)
                return current
        if statement.label:
            env.space.remember(statement.label, current, inside)
            if (name := env.space.prefix + statement.label.text) in env.top.until:
                raise subnetworks.Reached(name, current, statement.label.span)
        return current

    def _stage(self, stage: syntax.Stage, current: str, env: Environment) -> _Added:
        check_place(stage)
        called = env.callees.called(stage.name.text, env.names)
        self._budget.spend(len(env.space.prefix) // _CHARACTERS_PER_STEP, stage.head)
        if env.callees.is_network(called):
            return self._network(stage, current, env)
        callee = env.callees.find(called, stage.name.span)
        arguments = calls.match(stage, calls.slots_of(callee), env.callees, env.names)
        calls.check_branches(stage, isinstance(callee, Layer) and callee.takes_branches)
        if isinstance(callee, Definition):
            return self._block(callee, stage, arguments, current, env)
        evaluator = self.state.evaluator(env, current)
        caption = calls.caption(arguments, evaluator)
        if callee.name == "id" and stage.label is None and not caption:
            return "", current, None
        call = Call(callee, stage, arguments)
        sources = self._branches(stage, current, env) or [current]
        inputs = [self.nodes.by_name[source] for source in sources]
        values = call.values(evaluator, inputs[0].dims)
        name = env.space.name(callee.name, stage.label)
        self.nodes.add(name, call, values, inputs, env.frames, env.space.owner(name), caption)
        self._budget.spend(self.nodes.constant_bytes(name) // _BYTES_PER_STEP, stage.head)
        return name, name, None

    def _block(
        self,
        definition: Definition,
        stage: syntax.Stage,
        arguments: Mapping[str, syntax.Argument],
        current: str,
        env: Environment,
    ) -> _Added:
        block = definition.block
        self._budget.spend(_CALL_STEPS, stage.head)
        if stage.name.text.lower() == block.name.text.lower():  # not a value that holds the block
            self.state.definitions[stage.name.span] = block.name.span
        evaluator = self.state.evaluator(env, current)
        given = (each.name.text for each in block.parameters if each.name.text in arguments)
        values = {key: evaluator.value(arguments[key].value) for key in given}
        name = env.space.name(block.name.text, stage.label)
        shared = env.space.shared_name(block.name.text) if block.shared else None
        caption = calls.caption(arguments, evaluator)
        frame = Frame("block", name, _title(block, values), stage.span, 0, 1, shared, caption)
        frame = replace(frame, values=values, given=frozenset(values))  # defaults are added below
        inner = env._replace(
            callees=calls.Callees(definition.module, self._layers),
            names=ChainMap(values, self.state.file_values(definition.module, env)),
            space=env.space.inner(name, self._declared(definition), shared),
            block_input=current,
            frames=(*env.frames, frame),
        )
        self.frames = inner.frames
        defaults = self.state.evaluator(inner, current)
        for parameter in block.parameters:
            if parameter.default and parameter.name.text not in values:
                values[parameter.name.text] = defaults.value(parameter.default)
        return name, self._chain(block.body, current, inner), inner.space

    def _network(self, stage: syntax.Stage, current: str, env: Environment) -> _Added:
        self._budget.spend(_FILE_STEPS, stage.head)
        request = subnetworks.requested(stage, env, self.state.evaluator(env, current))
        name = env.space.name("network", stage.label)
        inner = subnetworks.environment_inside(
            request, stage, name, self._declared(request.module), env
        )
        before = len(self.nodes.by_name)
        try:
            output, *others = self._file(inner, current)
            self.frames = env.frames
            if others or request.until is not None:
                raise subnetworks.unfinished(request, stage, inner)
        except subnetworks.Reached as reached:
            last, output, defined = reached.args
            if last in env.top.until:  # a file around this one ends here
                request = request._replace(until=last.removeprefix(inner.space.prefix))
                raise
            self.state.definitions[request.arguments["until"].value.span] = defined
        finally:
            added = islice(reversed(self.nodes.by_name), len(self.nodes.by_name) - before)
            self.subnetworks.append(subnetworks.record(request, inner, current, tuple(added)[::-1]))
        return name, output, inner.space

    def _declared(self, of: Definition | Module) -> frozenset[str]:
        if of not in self._labels:
            body = of.block.body if isinstance(of, Definition) else of.file
            self._labels[of] = label_names(body.statements)
        return self._labels[of]


def _title(block: syntax.Block, values: Mapping[str, Value]) -> str:
    """A call with its values, as in `basic 128 stride=2`."""
    given = (each for each in block.parameters if each.name.text in values)
    words = (f"{p.name.text}=" * bool(p.default) + show(values[p.name.text]) for p in given)
    return " ".join([block.name.text, *words])
