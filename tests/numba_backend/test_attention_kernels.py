"""Attention, products and embeddings run on kernels, forward and backward."""

import pytest

import cnndsl
from cnndsl.testing import samples


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "input 6x5x6 | coords radius=true | noise | attention heads=3",
        "input 3x4x2x5 | coords | attention heads=2",
        "input 20 | embedding 50 7 | coords | attention heads=2 | conv 3 n=4",
        "input 3x7x7 | matmul { id, transpose [0, 2, 1] } | softmax",
        "input 3x7x7 | matmul { id, slice 0 1 axis=0 }",
        "input 2x3x4x4 | matmul { slice 0 1 axis=0, slice 0 1 axis=1 }",
        "input 3x7x7 | matmul { slice 0 1 axis=0 | reshape [7, 7], id }",
    ],
)
def test_every_step_has_a_kernel(text, training):
    model = cnndsl.parse(text)
    traced = model.trace(lambda node: training)
    program = samples.descent(traced) if training else traced.program()
    if training:  # less the joined gradients, which only the kit asks for
        outputs = [each for each in program.outputs if each.batched]
        program = cnndsl.ops.Program(program.inputs, outputs, program.updates, program.labels)
    steps = model.compile(program).profile(*samples.sample_inputs(program, 3))
    assert [step.layers for step in steps if step.fallback] == []
