"""The steps that lowering has emitted so far."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cnndsl_plugins.numba_backend.arguments.schedule import Bundle, Step
from cnndsl_plugins.numba_backend.machine import whole_lines
from cnndsl_plugins.numba_backend.plan import Fallback, StepInfo


class Steps:
    def __init__(self) -> None:
        self.records: list[Step] = []
        self.infos: list[StepInfo] = []
        self.scratch = 0  # the most that any needs, for each thread
        self._layers = [""]

    def begin(self, label: str) -> None:
        """The next steps belong to these layers, given a line each."""
        self._layers = label.split("\n")

    def add(
        self,
        kernel: str | Fallback,
        arguments: Any,
        tasks: int,
        title: str,
        macs: int,
        scratch: int,
    ) -> None:
        self.records.append(Step(kernel=kernel, arguments=[arguments], tasks=tasks))
        self.infos.append(StepInfo(title, self._layers[0], tuple(self._layers[1:]), macs, tasks))
        self.scratch = max(self.scratch, whole_lines(scratch))

    def bundle(self, independent: Sequence[int], tasks: int) -> None:
        """Make one last step of the steps at these places, none of which anything has read yet."""
        taken = [(self.records.pop(at), self.infos.pop(at)) for at in reversed(independent)]
        records, infos = zip(*reversed(taken), strict=True)
        arguments = Bundle(steps=records, count=len(records))
        self.records.append(Step(kernel="bundle", arguments=[arguments], tasks=tasks))
        title = ", ".join(dict.fromkeys(each.title for each in infos))
        macs = sum(each.macs for each in infos)
        self.infos.append(replace(infos[0], title=title, macs=macs, tasks=tasks))

    def alternate(self, threads: int) -> None:
        """Have each long step start where the one before it ended, which is still in the cache."""
        for step in [each for each in self.records if each.tasks > threads][1::2]:
            step.backwards = True
