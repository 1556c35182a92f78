"""The formulas that take most of a training step's time, which are compiled and not interpreted.

A term is a function's name and its operands. "X" is a tensor, "x" has a value for each channel,
and "1" is one number. Each result is summed over the rows, or else stored.
"""

from dataclasses import dataclass
from typing import Any

from cnndsl_plugins.numba_backend.arguments.fields import Records

Term = Any

_CENTERED = ("subtract", "X", "center")
_NORMALIZED = ("multiply_add", _CENTERED, "scale", "bias")
_RESIDUAL = ("add", _NORMALIZED, "R")
_SLOPED = ("multiply_add", _CENTERED, "slope", "shift")
# Gradients through relu and relu6: those that each pass works out again, and those that are kept.
_GRADS = ("G", ("where", _NORMALIZED, "G", "1"), ("within", _NORMALIZED, "1", "G"))
_KEPT_GRADS = (("where", _RESIDUAL, "G", "1"), ("gelu_gradient", _NORMALIZED, "G"))
_INPUT_GRADS = [("multiply_add", each, "scale", _SLOPED) for each in _GRADS]
_MEAN = ("multiply_add", "G", "1", ("multiply", "M", "2"))
_SQUARE = ("multiply_add", ("multiply", "G", "G"), "3", ("multiply", "S", "4"))
_STEP = ("divide", ("multiply", _MEAN, "5"), ("multiply_add", ("sqrt", _SQUARE), "6", "7"))


def _sums(grad: Term) -> list[Term]:
    return [("sum", grad), ("sum", ("multiply", grad, _CENTERED))]


_FORMULAS: list[list[Term]] = [
    *([each] for each in (("sum", "X"), _NORMALIZED, ("gelu", _NORMALIZED))),
    *([("clip", each, "1", "2")] for each in (_NORMALIZED, _RESIDUAL)),
    *map(_sums, (_CENTERED, *_GRADS)),
    *([each, *_sums(each)] for each in _KEPT_GRADS),
    *([each] for each in _INPUT_GRADS),
    *([each, ("sum", each)] for each in (*_INPUT_GRADS, ("where", "X", "G", "1"))),  # for a bias
    *([("subtract", each, _STEP), _MEAN, _SQUARE] for each in ("W", ("multiply", "W", "8"))),
]
COMPILED = {f"formula_{index}": results for index, results in enumerate(_FORMULAS)}


def leaves_of(terms: list[Term]) -> list[str]:
    found = ([each] if isinstance(each, str) else leaves_of(each[1:]) for each in terms)
    return list(dict.fromkeys(leaf for leaves in found for leaf in leaves))


@dataclass(kw_only=True)
class CompiledFormula:
    operands: Records  # for each result, and then for each leaf
    pixels: int
    vectors: int
    batched: int
    groups: int  # shares of the rows; a sum has a row for each
    ahead: int  # in rows, how far it fetches
