"""The `network` stage, which runs another file's stages on whatever reaches it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from cnndsl.errors import nearest
from cnndsl.frontend import calls
from cnndsl.frontend.environment import Environment, State
from cnndsl.frontend.inputs import claim, input_call
from cnndsl.frontend.static_checks import ends
from cnndsl.language import syntax
from cnndsl.language.diagnostics import SourceError, Span, mistake
from cnndsl.language.expressions import Evaluator
from cnndsl.language.modules import Module
from cnndsl.language.values import BareWord, Value, show
from cnndsl.network.input_stage import input_
from cnndsl.network.network import Frame, Node, Subnetwork

# The other file's `input` stage, as a layer in the middle of this network.
_STANDARDIZE = replace(input_, name="standardize", family="normalization")


class Reached(Exception):
    """The stage that `until` names has been added. It holds its full name, node and span."""


class Request(NamedTuple):
    """What a `network` stage asks for."""

    module: Module
    until: str | None
    values: dict[str, Value]  # for the file's top-level `let`s
    caption: str | None
    arguments: Mapping[str, syntax.Argument]


def file_argument(arguments: Iterable[syntax.Argument]) -> syntax.Argument | None:
    return next((it for it in arguments if not it.name or it.name.text.lower() == "file"), None)


def requested(stage: syntax.Stage, env: Environment, evaluator: Evaluator) -> Request:
    if (file := file_argument(stage.arguments)) is None:
        help = 'write `network "zoo:resnet18"`, or `network "other.cnn"`'
        raise mistake("missing-argument", "`network` needs `file`", stage.head, help)
    path = evaluator.value(file.value)
    if not isinstance(path, str) or isinstance(path, BareWord):
        help = 'write it in quotes, as in `network "zoo:resnet18"` or `network "other.cnn"`'
        raise mistake("bad-argument", "`network` takes the name of a file", file.span, help)
    module = env.callees.module.loader.find(path, file.span, "network")
    if any(frame.span.source is module.file.source for frame in env.frames if frame.is_network):
        raise mistake("bad-use", f"{path} leads back to this file", file.span)
    _check_usable(module.file, path, file.span)

    own = [calls.Slot("file", True), calls.Slot("until", False, False)]
    lets = [name for name in syntax.let_names(module.file) if name not in ("file", "until")]
    slots = [*own, *(calls.Slot(name, False, False) for name in lets)]
    evaluator.budget.spend(len(module.file.statements), stage.head)
    arguments = calls.match(stage, slots, env.callees, env.names)
    calls.check_branches(stage, wanted=False)
    values = {name: evaluator.value(arguments[name].value) for name in lets if name in arguments}
    until = _stage_name(arguments["until"], evaluator) if "until" in arguments else None
    return Request(module, until, values, calls.caption(arguments, evaluator), arguments)


def _check_usable(file: syntax.File, path: str, span: Span) -> None:
    if not any(isinstance(each, syntax.Step) for each in file.statements):
        help = f"bring in its blocks with `use {show(path)}`"
        raise mistake("no-stages", f"{path} has no stages", span, help)
    if len(ends(file)[0]) > 1:
        help = f"a `network` stage has one; `use {show(path)}` brings in the file's blocks"
        raise mistake("bad-use", f"{path} has several inputs", span, help)


def _stage_name(argument: syntax.Argument, evaluator: Evaluator) -> str | None:
    value = evaluator.value(argument.value)
    if not isinstance(value, str | None):
        help = 'write it as in `until=basic8` or `until="basic8.add1"`'
        raise mistake("bad-argument", "`until` must be the name of a stage", argument.span, help)
    return value.span.text if isinstance(value, BareWord) else value  # labels keep their case


def environment_inside(
    request: Request, stage: syntax.Stage, name: str, labels: frozenset[str], outer: Environment
) -> Environment:
    """What the other file's top level sees, which is nothing of this file's."""
    title = f"network {PurePath(request.module.file.source.name).name}"
    frame = Frame("block", name, title, stage.span, caption=request.caption, is_network=True)
    space = replace(outer.space.inner(name, labels, None), top=None)
    inner = Environment.at_top(
        calls.Callees(request.module, outer.callees.layers), space, request.values
    )
    own = () if request.until is None else (space.prefix + request.until,)
    inner.top.until = (*outer.top.until, *own)
    return inner._replace(frames=(*outer.frames, frame), depth=outer.deeper(stage.head).depth)


def record(request: Request, inner: Environment, fed: str, nodes: tuple[str, ...]) -> Subnetwork:
    frame, scaling = inner.frames[-1], None if inner.top.input == fed else inner.top.input
    asked = request.module.file.source, request.values, request.until
    return Subnetwork(frame.name, frame.span, *asked, nodes, inner.space.owner_prefix, fed, scaling)


def enter(stage: syntax.Stage | None, current: str, env: Environment, state: State) -> str:
    """Stand in for the other file's `input`. Its shape is ignored, and its scaling applies.

    An input of the whole network that writes its own scaling overrides that. One that writes none
    is passed on as it is, since the values that training measures would scale it twice.
    """
    label = syntax.Name(env.frames[-1].span, "input")
    if stage:
        label = stage.label or label._replace(span=stage.name.span)
        call, nodes = input_call(stage, env), state.nodes
        scaling = call.values(state.evaluator(env, current), 2)
        scaling.pop("dims", None)
        fed = nodes.by_name[current]
        theirs = scaling.pop("order", None)
        ordered = {"order": order} if (order := fed.arguments.get("order", theirs)) else {}
        if not fed.inputs:
            fed = nodes.by_name[current] = replace(fed, arguments={**fed.arguments, **ordered})
        if scaling and (fed.inputs or not fed.standardizes or current in nodes.unscaled):
            if not fed.inputs:
                raw = Node.traced(
                    current, input_, {"std": np.ones((), np.float32), **ordered}, [fed.shape]
                )
                nodes.by_name[current] = replace(raw, span=fed.span, caption=fed.caption)
                nodes.unscaled.add(current)
            call = replace(call, layer=_STANDARDIZE)
            return nodes.add(claim(label, env), call, scaling, [fed], env.frames)
    env.space.remember(label, current)
    return current


def unfinished(request: Request, stage: syntax.Stage, inner: Environment) -> SourceError:
    """The error for a file that ran to its end, and gave no one result."""
    path, space = request.module.file.source.name, inner.space
    known = [
        name.removeprefix(space.prefix) for name in space.taken if name.startswith(space.prefix)
    ]
    if request.until is None:
        help = "name the last stage that you need with `until=`, and read others as `@label.stage`"
        return mistake("bad-use", f"{path} has several outputs", stage.head, help)
    meant = nearest(request.until, [it for it in (*known, *space.labels) if it != request.until])
    help = f"`cnndsl summary {path}` lists them"
    if meant:
        help = f"did you mean `{meant if meant.isidentifier() else show(meant)}`?"
    span = request.arguments["until"].value.span
    return mistake("unknown-label", f"{path} has no stage `{request.until}`", span, help)
