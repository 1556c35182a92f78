"""Passes: each takes a Program, and gives one that computes the same with less work."""

from cnndsl.passes.affine import Affine as Affine
from cnndsl.passes.affine import MultiplyAdd as MultiplyAdd
from cnndsl.passes.affine import as_affine as as_affine
from cnndsl.passes.affine import is_per_channel as is_per_channel
from cnndsl.passes.affine import multiply_add as multiply_add
from cnndsl.passes.batchnorm import Folding as Folding
from cnndsl.passes.batchnorm import fold_batchnorm as fold_batchnorm
from cnndsl.passes.fixed import FixedValues as FixedValues
from cnndsl.passes.precision import Grid as Grid
from cnndsl.passes.precision import is_selection as is_selection
from cnndsl.passes.precision import to_bfloat16 as to_bfloat16
from cnndsl.passes.precision import to_int8 as to_int8
from cnndsl.passes.rewriting import Pattern as Pattern
from cnndsl.passes.rewriting import Rule as Rule
from cnndsl.passes.rewriting import Uses as Uses
from cnndsl.passes.rewriting import matches as matches
from cnndsl.passes.rewriting import rewrite as rewrite
