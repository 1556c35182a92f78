"""The network so far, whose layers later sections name by number."""

from dataclasses import dataclass, field
from typing import Any

from cnndsl import limits
from cnndsl.errors import ShapeError
from cnndsl.importing import Stage, Stages
from cnndsl_plugins.darknet.config import Section
from cnndsl_plugins.darknet.weights_file import WeightsFile


@dataclass
class Net:
    stages: Stages
    weights: WeightsFile
    input: Stage
    outputs: list[Stage | None] = field(default_factory=list)  # of each layer; None for a head

    def add(self, kind: str, /, *inputs: Stage, **arguments: Any) -> Stage:
        return self.stages.add(kind, *inputs, **arguments)

    def last(self, section: Section) -> Stage:
        return self._output(section, None, -1) if self.outputs else self.input

    def named_by(self, section: Section, key: str) -> list[Stage]:
        """Layers count from 0, or back from this one."""
        return [self._output(section, key, index) for index in section.integers(key)]

    def _output(self, section: Section, key: str | None, index: int) -> Stage:
        count = len(self.outputs)
        if not -count <= index < count:
            raise section.error(f"reads layer {index}, but only {count} come before it", key)
        if (stage := self.outputs[index]) is None:
            raise section.error("reads the output of a detection head, which is not supported", key)
        return stage

    def as_map(self, x: Stage) -> Stage:
        """Darknet takes a vector for a map of one pixel."""
        if not x.dims and x.shape[0] > limits.SIDE:
            raise ShapeError(f"1x1x{x.shape[0]} has a size past the limit of {limits.SIDE:,}")
        return x if x.dims else self.add("reshape", x, shape=[1, 1, *x.shape])

    def last_map(self, section: Section) -> Stage:
        return self.as_map(self.last(section))
