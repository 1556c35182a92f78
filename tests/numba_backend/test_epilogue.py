import pytest
from numba_cases import compare

ACTIVATIONS = ["sigmoid", "tanh", "silu", "mish", "gelu", "hardswish"]
ACTIVATIONS += ["gelu approximate=true", "leakyrelu 0.2"]
METHODS = {
    "direct": "input 9x10x20 | add { id, conv 1 n=20 | ACT } | relu",
    "direct, in several parts": "input 2x3x2100 | add { conv 1 n=64, conv 1 n=64 | ACT }",
    "direct, pooled": "input 8x10x5 | conv 2 n=32 pad=same | ACT | maxpool 2",
    "winograd": "input 24x22x48 | add { id, conv 3 n=48 pad=1 | ACT }",
    "winograd, pooled": "input 24x24x48 | conv 3 n=48 pad=1 | ACT | maxpool 2",
    "depthwise": "input 9x10x20 | conv 3 n=20 groups=20 | ACT",
    "planar": "input 40x40x1 | conv 5 n=2 | ACT | maxpool 2",
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("method", METHODS)
def test_an_activation_joins_the_convolution_before_it(method, activation):
    ran = compare(METHODS[method].replace("ACT", activation), batch=2, gradients=False)
    assert method.partition(", ")[0] in " ".join(ran) and "elementwise" not in ran


@pytest.mark.parametrize(
    "tail",
    ["maxpool 2 | silu", "relu6 | silu", "silu | gelu", "silu | batchnorm", "leakyrelu | relu6"],
)
def test_what_follows_a_convolution_keeps_its_order(tail):
    compare(f"input 8x8x6 | conv 3 n=16 | {tail}", batch=2)


def test_an_activation_after_a_residual_sees_the_sum():
    compare("input 8x8x16 | add { id, conv 3 n=16 pad=1 } | silu", batch=2)


def test_an_activation_goes_back_over_a_reshape():
    source = "input 6x5x20 | conv 1 n=18 | reshape [-1, 6] | transpose [1, 0] | sigmoid"
    assert "elementwise" not in compare(source, batch=2, gradients=False)
    compare(source, batch=2)
