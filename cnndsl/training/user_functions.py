"""The functions that a user can put into the training loop."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cnndsl.data.arrays import as_array, as_batch, shape_text
from cnndsl.errors import DataError, Error
from cnndsl.ops import Array
from cnndsl.plugging.task import Task
from cnndsl.training.history import Epoch
from cnndsl.training.settings import for_each_output


@dataclass(frozen=True)
class Functions:
    loss: Any = None  # a function, or one by output
    transform: Callable[..., Any] | None = None
    callbacks: Sequence[Callable[[Epoch], Any]] = ()

    @staticmethod
    def of(loss: Any, transform: Any = None, callbacks: Any = None) -> tuple["Functions", Any]:
        """Those, and what is left of `loss`: the names of built-in losses."""
        callbacks = callbacks if isinstance(callbacks, list | tuple) else [callbacks]
        for each in (transform, *callbacks):
            if each is not None and not callable(each):
                raise Error(f"`transform` and `callbacks` take functions, not {each!r:.60}")
        if any(_required(each) > 1 for each in filter(None, callbacks)):
            raise Error("a callback gets one argument: the finished epoch, with its measures")
        own, names = (loss, None) if callable(loss) else (None, loss)
        if isinstance(loss, Mapping):
            own = {output: it for output, it in loss.items() if callable(it)}
            names = {output: it for output, it in loss.items() if output not in own}
        return Functions(own or None, transform, [*filter(None, callbacks)]), names or None

    @property
    def names(self) -> tuple[str, ...]:
        """Of those that change the weights. No checkpoint can hold them."""
        return tuple(name for name in ("loss", "transform") if getattr(self, name))

    def give_losses(self, tasks: Sequence[Task]) -> None:
        losses = for_each_output("loss", self.loss, [task.output.name for task in tasks], None)
        for task, loss in zip(tasks, losses, strict=True):
            # Keras's order would train on, and learn nothing.
            if loss and next(iter(inspect.signature(loss).parameters), "") == "y_true":
                raise Error("a loss takes (output, target)", "swap `y_true` and `y_pred`")
            task.own_loss = loss

    def transformed(
        self, xs: list[Array], ys: list[Array], random: np.random.Generator
    ) -> tuple[list[Array], list[Array]]:
        """`transform` takes x, or x and y, or those and the run's generator."""
        if not self.transform:
            return xs, ys
        count = max(1, _required(self.transform))
        given = [each if each[1:] else each[0] for each in (xs, ys)]
        result = self.transform(*[*given, random][:count])
        result = (result, given[1]) if count == 1 else result
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise Error(f"`transform` must give (x, y), not {type(result).__name__}")
        called = "what `transform` gave"
        new_xs, new_ys = (
            [as_array(each, called) for each in (new if old[1:] else [new])]
            for old, new in zip((xs, ys), result, strict=True)
        )
        if [len(it) if it.ndim else 0 for it in new_xs + new_ys] != [len(it) for it in xs + ys]:
            shapes = " and ".join(shape_text(it.shape) for it in new_xs + new_ys)
            raise DataError(f"`transform` must keep a batch's {len(xs[0])} samples, not {shapes}")
        batches = (
            as_batch(new, called, old.shape[1:]) for old, new in zip(xs, new_xs, strict=True)
        )
        return [np.ascontiguousarray(each, np.float32) for each in batches], new_ys

    def stop_after(self, epoch: Epoch) -> bool:
        """Every callback is called. Only True stops, and not a count that `write` gave."""
        answers = [callback(epoch) for callback in self.callbacks]
        return any(each is True or each is np.True_ for each in answers)


def _required(function: Callable[..., Any]) -> int:
    """How many arguments it must be given."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some that are written in C do not say.
        return 1
    return sum(each.default is each.empty and each.kind < 2 for each in parameters)
