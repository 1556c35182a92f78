"""What a statement can see: values, labels, shapes, and the calls and loops around it."""

from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cnndsl import limits
from cnndsl.frontend.calls import Callees
from cnndsl.frontend.naming import Namespace
from cnndsl.frontend.nodes import Nodes
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Span, mistake
from cnndsl.language.expressions import Budget, Evaluator
from cnndsl.language.modules import Module
from cnndsl.language.values import Value
from cnndsl.network.network import Frame
from cnndsl.ops import Shape


@dataclass
class TopLevel:
    """One run through a file's stages: the whole network's, or those of a `network` stage."""

    overrides: dict[str, Value]  # of the `let`s that have not run yet
    input: str | None = None  # the node that its first chain starts from
    until: tuple[str, ...] = ()  # full names of the stages that end it, or a file around it, early
    values: dict[Module, dict[str, Value]] = field(default_factory=dict)  # each file's `let`s


class Environment(NamedTuple):
    callees: Callees
    names: ChainMap[str, Value]
    space: Namespace
    top: TopLevel
    block_input: str | None  # None before the `input` stage
    frames: tuple[Frame, ...] = ()
    depth: int = 0

    @staticmethod
    def at_top(callees: Callees, space: Namespace, overrides: Mapping[str, Value]) -> "Environment":
        top = TopLevel(dict(overrides), values={callees.module: {}})
        return Environment(callees, ChainMap(top.values[callees.module]), space, top, None)

    def deeper(self, span: Span) -> "Environment":
        if self.depth >= limits.NESTING:
            message = f"blocks and braces are nested deeper than the limit of {limits.NESTING}"
            help = "a block that calls itself needs an `if` that stops it"
            raise mistake("limit", message, span, help)
        return self._replace(depth=self.depth + 1)


@dataclass
class State:
    """What an expansion has made and spent so far."""

    nodes: Nodes = field(default_factory=Nodes)
    budget: Budget = field(default_factory=Budget)
    definitions: dict[Span, Span] = field(default_factory=dict)  # from each name that was read
    # The shapes behind each `@label`, `@label.c`, `here.c` and `in.c`, with no repeats.
    read_shapes: defaultdict[Span, dict[Shape, None]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    # Each `in.c` and its kin, with the shape that it read and the one that `here` had.
    input_sides: list[tuple[syntax.Side, Shape, Shape]] = field(default_factory=list)

    def recall(self, path: tuple[syntax.Name, ...], env: Environment) -> str:
        """The node that `@label` or `@label.stage` stands for."""
        self.budget.spend(len(path) - 1, path[0].span)
        found = env.space.follow(path)
        self.definitions |= {name.span: it.name.span for name, it in zip(path, found, strict=True)}
        return found[-1].node

    def evaluator(self, env: Environment, here: str | None) -> Evaluator:
        """`here` is the node that flows into the statement."""

        def shape_of(side: syntax.Side) -> Shape:
            shape = look_up(side)
            self.read_shapes[side.span][shape] = None
            return shape

        def look_up(side: syntax.Side) -> Shape:
            if isinstance(side.of, tuple):
                return self.nodes.shape(self.recall(side.of, env))
            if not (here and env.block_input):
                message = f"`{side.span.text}` is not known before the `input` stage"
                raise mistake("unknown-name", message, side.span, "move this below it")
            shape = self.nodes.shape(here if side.of == "here" else env.block_input)
            if side.of == "in" and not any(frame.kind == "block" for frame in env.frames):
                self.input_sides.append((side, shape, self.nodes.shape(here)))
            return shape

        return Evaluator(env.names, shape_of, self.budget)

    def file_values(self, module: Module, env: Environment) -> dict[str, Value]:
        """What the `let`s at the top level of a file have defined."""
        if module not in env.top.values:
            values = env.top.values[module] = {}
            first = env.top.input
            evaluator = self.evaluator(
                env._replace(names=ChainMap(values), block_input=first), first
            )
            for let in _lets_without_stages(module.file):
                values[let.name.text] = evaluator.value(let.value)
        return env.top.values[module]


def _lets_without_stages(file: syntax.File) -> Iterator[syntax.Let]:
    """A used file's stages are ignored, and so is each value that comes from their shapes."""
    skipped: set[str] = set()
    for let in (each for each in file.statements if isinstance(each, syntax.Let)):
        if any(
            (isinstance(part, syntax.Side) and part.of != "in")
            or (isinstance(part, syntax.Name) and part.text in skipped)
            for part in syntax.parts(let.value)
        ):
            skipped.add(let.name.text)
        else:
            skipped.discard(let.name.text)
            yield let
