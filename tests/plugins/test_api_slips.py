"""Slips in a plugin's code, or in a call from Python, give an Error that says what is wrong."""

import numpy as np
import pytest

import cnndsl
from cnndsl import ops

ARRAY = np.zeros(3)


def model_of(body):
    @cnndsl.layer
    def mine(scope, x, /):
        return body(scope, x, scope.weight("p", (2,), 2.0))

    class Plugin:
        @cnndsl.hookimpl
        def cnndsl_layers(self):
            return [mine]

    registry = cnndsl.Registry()
    registry.register(Plugin())
    return cnndsl.parse("input 4x4x2 | mine", backend="numpy", registry=registry)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda scope, x, p: x**p, "one fixed number"),
        (lambda scope, x, p: x ** np.array([1, 2]), "one fixed number"),
        (lambda scope, x, p: x if x else -x, "cannot be a condition"),
        (lambda scope, x, p: x if p else -x, "cannot be a condition"),
        (lambda scope, x, p: x * (x == 0), "cannot be a condition"),
        (lambda scope, x, p: x * (x != 0), "cannot be a condition"),
        (lambda scope, x, p: x + None, "not None"),
        (lambda scope, x, p: ops.clip(x, p), "`low` of the op Clip cannot be a tensor"),
        (lambda scope, x, p: ops.clip(x, None, 1), "two numbers"),
        (lambda scope, x, p: ops.exp(x, x), "number of operands"),
        (lambda scope, x, p: ops.where(x, x), "number of operands"),
        (lambda scope, x, p: ops.Resize([2, 2])(x), "a number or a tuple"),
        (lambda scope, x, p: ops.Resize((2.5, 2))(x), "whole numbers"),
        (lambda scope, x, p: ops.Resize((2, 2), "cubic")(x), "`nearest`, `bilinear`"),
        (lambda scope, x, p: ops.Pad((1, 1, 1, 1), "mirror")(x), "reflect"),
        (lambda scope, x, p: x * scope.weight("p", (1,)), "its `p` as 2 and as 1"),
        (lambda scope, x, p: x * scope.weight("a", (2.0,)), "integer"),
        (lambda scope, x, p: x * scope.weight("a", (2,), "zeros"), "initial values of `mine1.a`"),
        (lambda scope, x, p: x * scope.weight("a", (2,), lambda: 1), "initial values"),
    ],
)
def test_a_slip_in_a_layer_is_found_when_the_network_is_built(body, words):
    with pytest.raises(cnndsl.Error, match=words):
        model_of(body)
    assert ops.constant(1), "outside a layer, a tensor is true again"


def test_the_advice_for_a_learned_exponent_works():
    model = model_of(lambda scope, x, p: ops.exp(ops.log(x) * p))
    np.testing.assert_allclose(model(np.full((1, 4, 4, 2), 3, "f")), 9, rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cnndsl.layer(3), "function of a scope and a tensor"),
        (lambda: cnndsl.layer(lambda x: x), "function of a scope and a tensor"),
        (lambda: cnndsl.layer_in("conv"), "family is one of `convolution`"),
        (lambda: cnndsl.layer_in(lambda scope, x: x), "family is one of"),
        (lambda: cnndsl.layer_in("merge", ARRAY), "trait is one of `commutative`"),
    ],
)
def test_a_slip_in_making_a_layer(call, words):
    with pytest.raises(cnndsl.Error, match=words):
        call()


@pytest.mark.parametrize("odd", [ARRAY, 2.5, object()], ids=["array", "float", "object"])
def test_an_argument_of_the_wrong_type_is_an_error(odd, tmp_path):
    path = tmp_path / "net.cnn"
    path.write_text("input 4x4x2 | relu")
    model = cnndsl.load(path, backend="numpy")
    options = "weights backend threads input_shape seed device registry"
    for function, good, names in [
        (cnndsl.load, {"path": path, "backend": "numpy"}, f"path {options}"),
        (cnndsl.parse, {"text": "relu", "backend": "numpy"}, "text weights threads seed"),
        (model.draw, {"path": tmp_path / "net.svg"}, "path style depth direction"),
        (model.summary, {}, "formulas"),
    ]:
        for name in names.split():
            with pytest.raises(cnndsl.Error):
                function(**{**good, name: odd})
