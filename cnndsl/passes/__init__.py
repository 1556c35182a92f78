"""Passes: each takes a Program, and gives one that computes the same with less work."""

from cnndsl.passes.affine import Affine, MultiplyAdd, as_affine, is_per_channel, multiply_add
from cnndsl.passes.batchnorm import Folding, fold_batchnorm
from cnndsl.passes.fixed import FixedValues
from cnndsl.passes.precision import Grid, is_selection, to_bfloat16, to_int8
from cnndsl.passes.rewriting import Pattern, Rule, Uses, matches, rewrite

__all__ = [
    "Affine",
    "FixedValues",
    "Folding",
    "Grid",
    "MultiplyAdd",
    "Pattern",
    "Rule",
    "Uses",
    "as_affine",
    "fold_batchnorm",
    "is_per_channel",
    "is_selection",
    "matches",
    "multiply_add",
    "rewrite",
    "to_bfloat16",
    "to_int8",
]
