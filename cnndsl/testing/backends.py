"""`check_backend`"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from cnndsl import ops
from cnndsl.frontend.build import build
from cnndsl.language.diagnostics import Source
from cnndsl.network.network import Network
from cnndsl.network.trace import trace
from cnndsl.ops import BATCH, Program
from cnndsl.plugging.backend import Backend, Options
from cnndsl.plugging.registry import installed
from cnndsl.testing import samples
from cnndsl.testing.agreement import check_agreement, require_close
from cnndsl.testing.samples import context, require

# Sizes are odd and the height is not the width, since that is where kernels go wrong.
_INPUT = (11, 9, 6)
_BATCHES = (3, 1, 5)
# A backend may leave out a rounding to bfloat16, but must follow those to int8.
_ALLOWANCES = {"bfloat16": 1.5, "int8": 0.6}
_NETWORKS = (
    "id",
    "conv 3 n=19 pad=1 | batchnorm | relu | conv 1 n=5 bias=false",
    "conv 2x3 n=4 stride=2x1 pad=[1, 0, 2, 2] dilation=2x1 groups=2",
    "conv 3 n=6 groups=6 stride=2 pad=same | relu6",
    "convtranspose 3 n=4 stride=2 pad=1 output_pad=1 groups=2",
    "maxpool 2 pad=1 ceil=true | maxpool 2 stride=1 dilation=2 | maxpool global",
    "avgpool 3 stride=2 pad=1 count_pad=false | avgpool 2x3 pad=1 ceil=true | avgpool global",
    "flatten | dense 7 | batchnorm | tanh | dropout 0.3 | dense 3 | softmax",
    "concat { leakyrelu, prelu 6, elu, gelu, silu, hardswish, hardsigmoid, sigmoid, softmax }",
    "concat { layernorm, groupnorm 2, instancenorm, lrn 3 alpha=0.5 }",
    "add { upsample 2, upsample 2 mode=bilinear } | pad [1, 2, 0, 3] mode=reflect | crop 1",
    "conv 1 n=8 | channelshuffle 2 | pixelshuffle 2 | dense 2",
    "add { id, id, mul { id, avgpool global | conv 1 n=6 | sigmoid } }",
    "conv 3 n=4 as a | relu as b | outputs { dense 3, @a, @b, @a }",
    "input 13x5 dims=1 | conv 4 n=6 stride=2 pad=same | batchnorm | maxpool 2 | dense 3",
    "input 9x4 dims=1 | convtranspose 3 n=2 stride=2 | avgpool 3 pad=1 | upsample 2 mode=linear",
    "input 5x7x6x3 | conv 3 n=5 pad=1 | relu | maxpool 1x2x2 | conv 2x1x3 n=4 | dense 2",
    "input 3x4x5x2 | convtranspose 2 n=4 stride=2 | instancenorm | avgpool 3 stride=2 | pad 1",
    "coords | attention heads=2 | noise | matmul { id, tanh | transpose [0, 2, 1] }",
    "detect classes=2 { id, maxpool 2 }",
    "input 13 | embedding 7 5 | conv 3 n=4 | maxpool global | dense 2",
    "shared block b { conv 3 n=4 bias=false | batchnorm | dense 3 }\n"
    "input 5x6x2 as left | b as one | input 5x6x2 as right | b | sub { @one, id } | tanh",
)


def check_backend(
    backend: Backend | str, options: Options | None = None, *, training: bool = True
) -> None:
    """Check that a backend agrees with the reference, and keeps the rules of an `Executable`.

    It runs networks with every kind of op, and reports all that fail. `training=False` leaves
    out Programs with `updates`, for a backend that cannot train.
    """
    chosen = installed().backends.named(backend) if isinstance(backend, str) else backend
    failures = []
    options = options or Options()
    precisions = ["int8", "bfloat16"] if chosen.gains_from_bfloat16(options) else ["int8"]
    for title, check in _cases(training, precisions):
        try:
            with context(title):
                check(chosen, options)
        except AssertionError as error:
            failures.append(error)
    if failures:
        listed = "".join(f"\n  {each}" for each in failures)
        raise AssertionError(f"the {chosen.name} backend fails:{listed}") from failures[0].__cause__


def _cases(
    training: bool, precisions: Iterable[str]
) -> Iterator[tuple[str, Callable[[Backend, Options], None]]]:
    for text in _NETWORKS:
        yield f"running `{text}`", partial(_check_network, text, False)
        if training:
            yield f"training `{text}`", partial(_check_network, text, True)
    for precision in precisions:
        yield f"running in {precision}", partial(_check_precision, precision)
    yield "NaN and infinity", _check_special_values
    yield "a plugin's own op", _check_unknown_op
    yield "calls from several threads", _check_threads
    if training:
        yield "updates that read one another", _check_simultaneous_updates


def _network(text: str, shape: ops.Shape = _INPUT) -> Network:
    return build(Source("<network>", text), installed().layers, None, (shape, "the default"))


def _check_network(text: str, training: bool, backend: Backend, options: Options) -> None:
    network = _network(text)
    traced = trace(network, training=lambda node: training)
    program = samples.descent(traced) if training else traced.program()
    calls = [samples.sample_inputs(program, batch) for batch in _BATCHES]
    check_agreement(backend, options, program, samples.sample_weights(network), calls)


def _check_precision(precision: str, backend: Backend, options: Options) -> None:
    """Rounding is not repeatable to the bit, so it is judged beside the precision's own error."""
    network = _network("conv 3 n=8 stride=2 | batchnorm | relu | maxpool 2 | conv 1 n=5 | dense 9")
    exact, weights = trace(network).program(), samples.sample_weights(network)
    inputs = samples.sample_inputs(exact, 16)
    program = samples.narrowed(exact, weights, precision, inputs)
    (expected,), (found,) = (
        program.evaluate(inputs, weights),
        backend.compile(program, weights, options)(*inputs),
    )
    miss, rounding = (
        np.linalg.norm(it - expected) for it in (found, *exact.evaluate(inputs, weights))
    )
    message = f"it is {miss:.3g} from the reference, which is only {rounding:.3g} from float32"
    require(miss <= _ALLOWANCES[precision] * rounding, message)


def _check_special_values(backend: Backend, options: Options) -> None:
    program = trace(_network("outputs { maxpool 1x4, relu }", (1, 4, 1))).program()
    rows = [[np.nan, 1, 2, 3], [3, 2, 1, np.nan], [-np.inf] * 4, [np.inf, -1, 0, 1]]
    batch = np.array(rows, np.float32).reshape(4, 1, 4, 1)
    check_agreement(backend, options, program, {}, [[batch]])


def _check_unknown_op(backend: Backend, options: Options) -> None:
    sine = ops.Elementwise("sine", np.sin, lambda grad, y, x: [None])
    x = ops.Input("input", (BATCH, *_INPUT))()
    program = Program([x], [ops.relu(sine(x * 2))])
    check_agreement(backend, options, program, {}, [samples.sample_inputs(program, 2)])


def _check_threads(backend: Backend, options: Options) -> None:
    network = _network("conv 3 n=8 | relu | maxpool 2 | dense 4")
    program, weights = trace(network).program(), samples.sample_weights(network)
    executable = backend.compile(program, weights, options)
    calls = [[each + shift] for each in samples.sample_inputs(program, 4) for shift in range(32)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda inputs: executable(*inputs), calls))
    for inputs, outputs in zip(calls, results, strict=True):
        require(len(outputs) == 1, "it must return a tuple of one array")
        require_close(outputs[0], program.evaluate(inputs, weights)[0], "the output")


def _check_simultaneous_updates(backend: Backend, options: Options) -> None:
    """Outputs and updates all see the weights as they were before the call."""
    x, rate = ops.Input("input", (BATCH, 3))(), ops.Input("rate", ())()
    a, b, c = (ops.Weight(name, (3,))() for name in "abc")
    program = Program([x, rate], [x * a + b, c], {"a": b, "b": a, "c": c + a * rate})
    weights = dict(zip("abc", np.arange(9, dtype=np.float32).reshape(3, 3), strict=True))
    calls = [samples.sample_inputs(program, batch) for batch in _BATCHES]
    check_agreement(backend, options, program, weights, calls)
