"""Folds lines that repeat into loops. Unrolled, a loop gives back the very same lines."""

import re
from collections.abc import Sequence
from typing import Any

from cnndsl_plugins.torch_source.templates import Hole, Line, filled, holes_in, indented, skeleton

# Stages are numbered, and their weights are stored under those names.
_NUMBERED = re.compile(r"\bself\.(\w+?)([1-9]\d*)\b")
_ASSIGNMENT = re.compile(r'^getattr\(self, (f"[^{]*\{.*?\}")\) = (.*)')
_LONGEST_BODY = 32


def folded(lines: Sequence[Line], in_constructor: bool, eager: bool) -> list[Line]:
    """`eager` folds even two passes, so that calls with more or fewer come out alike."""
    keys = [(_NUMBERED.sub(r"self.\1#", skeleton(text)), origin) for text, origin in lines]
    if not (in_constructor or eager):
        keys = [(text, None) for text, _ in keys]
    numbers = [_numbers(line.text) for line in lines]
    result, start = [], 0
    while start < len(lines):
        best = 1, 1
        for period in range(1, min(_LONGEST_BODY, (len(lines) - start) // 2) + 1):
            passes = _passes(keys, numbers, start, period, in_constructor)
            if passes * period > best[0] * best[1] and passes > 1:
                two_passes = numbers[start : start + 2 * period]
                if passes >= _fewest_passes(two_passes[:period], two_passes[period:], eager):
                    best = passes, period
        passes, period = best
        body, second = lines[start : start + period], lines[start + period : start + 2 * period]
        result.append(_loop(body, second, passes, in_constructor) if passes > 1 else lines[start])
        start += passes * period
    return result


def _fewest_passes(first: Sequence[Any], second: Sequence[Any], eager: bool) -> int:
    """With fewer, a loop is harder to read than its lines, or its steps may be chance."""
    if [values for _, values in first] != [values for _, values in second]:
        return 3 if eager else 4
    steps = {b - a for x, y in zip(first, second) for a, b in zip(x[0], y[0])}  # noqa: B905
    return 2 if eager else 3 if len(first) > 1 and steps <= {0, 1} else 4


def _numbers(text: str) -> tuple[list[int], list[Any]]:
    stages = [int(number) for _, number in _NUMBERED.findall(text)]
    return stages, [hole.value for hole in holes_in(text)]


def _passes(
    keys: Sequence[Any], numbers: Sequence[Any], start: int, period: int, values_vary: bool
) -> int:
    """How often `period` lines repeat, with each number changing by a fixed step."""
    for place in range(start + period, len(keys)):
        turn, first = (place - start) // period, start + (place - start) % period
        if keys[place] != keys[first]:
            return turn
        for kind, may_vary in enumerate((True, values_vary)):
            rows = (numbers[each][kind] for each in (first, first + period, place))
            for a, b, value in zip(*rows, strict=True):
                steps = may_vary and type(a) is type(b) is int
                if value != (a + turn * (b - a) if steps else a):
                    return turn
    return (len(keys) - start) // period


def _loop(first: Sequence[Line], second: Sequence[Line], passes: int, in_constructor: bool) -> Line:
    text = "\n".join(line.text for line in first)
    stages, values = _numbers(text)
    next_stages, next_values = _numbers("\n".join(line.text for line in second))
    moving = {(a, b - a) for a, b in zip(stages, next_stages, strict=True) if a != b}
    # The counter is the stage's own number, where nothing else depends on it.
    is_number = values == next_values and [step for _, step in moving] == [1]
    later_stages, later_values = iter(next_stages), iter(next_values)

    def stage(found: re.Match[str]) -> str:
        start = int(found[2])
        if not (step := next(later_stages) - start):
            return found[0]
        number = "i" if is_number else f"{step} * i + {Hole('first', start)}"
        return f'getattr(self, f"{found[1]}{{{number}}}")'

    def value(hole: Hole) -> str:
        if (later := next(later_values)) == hole.value:
            return str(hole)
        step = Hole(f"{hole.name}_step", later - hole.value)
        return hole.written(f"{Hole(hole.name, hole.value)} + {step} * i")

    body = _NUMBERED.sub(stage, filled(text, value)).split("\n")
    are_modules = in_constructor and "nn.Parameter" not in text
    setter = "self.add_module(" if are_modules else "setattr(self, "
    body = [_ASSIGNMENT.sub(rf"{setter}\1, \2)", line) for line in body]
    span = str(Hole("repeats", passes))
    if is_number:
        ((start, _),) = moving
        span = f"{Hole('first', start)}, {Hole('stop', start + passes)}"
    return Line(f"for i in range({span}):\n" + indented("\n".join(body)), first[0].origin)
