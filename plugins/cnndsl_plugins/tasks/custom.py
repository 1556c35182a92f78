"""Targets as they are given, for a loss function of the user's own."""

from cnndsl import Error, Task, Tensor


class Custom(Task):
    name = "custom"

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        raise Error(
            "the task `custom` has no loss of its own", "in Python, give `loss=` a function"
        )
