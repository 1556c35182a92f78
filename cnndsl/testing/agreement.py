"""Runs a Program on a backend beside the ops' own NumPy rules."""

from collections.abc import Mapping, Sequence

import numpy as np

from cnndsl.ops import Array, Program
from cnndsl.plugging.backend import Backend, Options
from cnndsl.testing.samples import context, require

TOLERANCE = 1e-4  # of the largest value


def require_close(found: Array, expected: Array, what: str) -> None:
    require(isinstance(found, np.ndarray), f"{what} is a {type(found).__name__}, not an array")
    require(found.dtype == np.float32, f"{what} is {found.dtype}, not float32")
    require(found.shape == expected.shape, f"{what} has shape {found.shape}, not {expected.shape}")
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    close = np.isclose(found, expected, rtol=0, atol=TOLERANCE * largest + 1e-7, equal_nan=True)
    if not close.all():
        at = tuple(map(int, np.argwhere(~close)[0])) if close.ndim else ()
        raise AssertionError(
            f"{what} differs from the reference in {np.sum(~close)} of {close.size} values: "
            f"at {at} it is {found[at]:.6g}, not {expected[at]:.6g}"
        )


def check_agreement(
    backend: Backend,
    options: Options,
    program: Program,
    weights: Mapping[str, Array],
    calls: Sequence[Sequence[Array]],
) -> None:
    """Compile once, make each of the `calls`, and hold the executable to its whole contract."""
    given = {name: array.copy() for name, array in weights.items()}
    executable = backend.compile(program, given, options)
    state = {name: array.astype(np.float64) for name, array in weights.items()}
    returned: list[tuple[Array, Array]] = []
    for number, inputs in enumerate(calls, 1):
        with context(f"call {number}, on a batch of {len(inputs[0])}"):
            precise = [each.astype(np.float64) for each in inputs]
            results = [np.array(each) for each in program.evaluate(precise, state)]
            expected, updates = results[: len(program.outputs)], results[len(program.outputs) :]
            state.update(zip(program.updates, updates, strict=True))

            passed = [each.copy() for each in inputs]
            outputs = executable(*passed)
            require(
                isinstance(outputs, tuple) and len(outputs) == len(expected),
                f"it must return a tuple with an array for each of {len(expected)} outputs",
            )
            for index, (found, wanted) in enumerate(zip(outputs, expected, strict=True)):
                require_close(found, wanted, f"output {index}")
            held = executable.state()
            require(held.keys() == program.updates.keys(), "`state()` must hold what is updated")
            for name, array in held.items():
                require_close(array, state[name], f"the updated `{name}`")

            _require_unchanged(list(zip(passed, inputs, strict=True)), "it changed its input")
            _require_unchanged(returned, "it overwrote an array that it had returned")
            _require_unchanged(
                [(given[name], weights[name]) for name in weights],
                "it changed the weights that it was given",
            )
            others = [*passed, *given.values(), *(array for array, _ in returned)]
            for array in (*outputs, *held.values()):
                shared = any(np.may_share_memory(array, other) for other in others)
                require(not shared, "it must return new arrays, and not views of others")
                returned.append((array, array.copy()))


def _require_unchanged(pairs: Sequence[tuple[Array, Array]], message: str) -> None:
    require(all(np.array_equal(now, before, equal_nan=True) for now, before in pairs), message)
