"""`check_task`"""

import json
from collections.abc import Mapping
from dataclasses import is_dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from cnndsl import ops
from cnndsl.data.move import Move
from cnndsl.loading import parse
from cnndsl.ops import BATCH, Array, Program
from cnndsl.plugging.registry import Plugin, Registry, require_task
from cnndsl.plugging.task import Task
from cnndsl.testing.agreement import require_close
from cnndsl.testing.gradients import check_gradients
from cnndsl.testing.layers import check_independence
from cnndsl.testing.samples import context, require


def check_task(
    task: type[Task],
    network: str,
    x: Any,
    y: Any = None,
    *,
    gradients: bool = True,
    **settings: Any,
) -> None:
    """Train the `.cnn` text `network` for a task, and check the task's side of the contract.

    `x`, `y` and `settings` are as for `fit`; a few dozen samples are enough. The task need not be
    installed. Pass `gradients=False` for a loss that cuts a gradient on purpose.
    """
    seen: list[tuple[Task, Array]] = []

    def encode(self: Task, y: Array) -> Array:
        seen.append((self, y))
        return task.encode(self, y)

    with context("the task"):
        require_task(task)
    registry, watched = Registry(), type(task.__name__, (task,), {"encode": encode})
    registry.tasks.claims[task.name] = [(watched, Plugin(task.name, lambda: "under test"))]
    with context(f"training `{task.name}`"):
        model = parse(network, backend="numpy", registry=registry)
        model.fit(x, y, **{"task": task.name, "epochs": 2, "verbose": False} | settings)
    trained, targets = max(seen, key=lambda each: len(each[1]))
    with context(f"the loss and metrics of `{task.name}`"):
        _check_measures(trained, targets, model.weights, gradients)
    with context(f"the `move` of `{task.name}`"):
        size = trained.output.input_shape[:-1]
        still = Move.shifting(size, np.zeros((len(targets), len(size))), trained.gap)
        if size and (moved := trained.move(targets, still)) is not None:
            encoded = (np.asarray(trained.encode(each), np.float32) for each in (moved, targets))
            require_close(next(encoded), next(encoded), "a target that nothing moved")
    with context(f"`{task.name}` with its stored weights"), TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "trained.safetensors")
        again = parse(network, path, "numpy", registry=registry)
        loss = again.evaluate(x, y).loss
        require(loss is not None and np.isfinite(loss), "its loss is not finite")
        answers = [_as_json(each.answer) for each in again.predict(x)]
        require(answers == [_as_json(each.answer) for each in model.predict(x)], "answers change")


def _check_measures(task: Task, y: Array, weights: Mapping[str, Array], gradients: bool) -> None:
    encoded, random = np.asarray(task.encode(y), np.float32), np.random.default_rng(0)
    require_close(np.asarray(task.encode(y[-1:]), np.float32), encoded[-1:], "a lone target")
    output, target = task.output.tensor, ops.Input("target", (BATCH, *encoded.shape[1:]))()
    loss = task.loss(output, target)
    leaves = ops.in_order([output])
    point = {
        it: random.random((len(y), *it.shape[1:]), np.float32)
        for it in leaves
        if isinstance(it.op, ops.Input)
    } | {target: encoded}
    program = Program(list(point), [loss, *task.metrics(output, target).values()])
    check_independence(program, list(point.values()), weights)
    if gradients:
        stored = {it: weights[it.op.key] for it in program.tensors if isinstance(it.op, ops.Weight)}
        check_gradients(loss, point | stored, fixed=point)


def _as_json(answer: object) -> str:
    def plain(value: Any) -> Any:
        is_array = isinstance(value, np.ndarray | np.generic)
        require(is_array or is_dataclass(value), f"{value!r:.60} is no JSON value or array")
        return value.tolist() if is_array else vars(value)

    return json.dumps(answer, default=plain)
