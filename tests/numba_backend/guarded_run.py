"""Runs generated networks with every buffer against a page that may not be touched.

    python guarded_run.py start|end FIRST LAST

A stray read or write kills the process. Buffers start as NaN, so reading one early fails too.
"""

import ctypes
import mmap
import sys
from dataclasses import replace

import numpy as np
from attention_cases import check_attention_kernels
from narrow_cases import (
    PRECISIONS,
    check_extreme_codes,
    compare_gradients,
    compare_narrow,
    narrow_path,
)
from networks import generate
from numba_cases import compare, gradient_program, tuned_path
from rank_cases import signal, volume

import cnndsl
from cnndsl_plugins.numba_backend import memory
from cnndsl_plugins.numba_backend.lowering.arena import Buffers
from cnndsl_plugins.numba_backend.machine import GAINS_FROM_BFLOAT16, LANES
from cnndsl_plugins.numba_backend.runtime import instance, loader
from cnndsl_plugins.numba_backend.runtime.instance import Instance

SIDE, GUARD = sys.argv[1], 64 * mmap.PAGESIZE
protect = ctypes.CDLL(None).mprotect
protect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def guarded(floats):
    inside = -(-4 * floats // mmap.PAGESIZE) * mmap.PAGESIZE
    cells = np.frombuffer(mmap.mmap(-1, inside + 2 * GUARD), np.float32)
    for offset in (0, GUARD + inside):
        assert protect(cells.ctypes.data + offset, GUARD, 0) == 0
    start = GUARD // 4 + (0 if SIDE == "start" else inside // 4 - floats)
    return cells[start : start + floats]


def allocate(floats, alignment=None):
    return guarded(floats + floats % 2 + LANES)[: floats + LANES]


def allocate_in(pool, floats):
    pool._kept.append(allocate(floats))
    pool._kept[-1][:] = np.nan
    return pool._kept[-1]


def lay_out_apart(buffers, alive, lay_out=Buffers.lay_out):
    return lay_out(buffers, {name: replace(each, first=0) for name, each in alive.items()})


def run_on_guarded_arrays(job, images, arrays, run=Instance.call):
    copies = [guarded(each.size).reshape(each.shape) for each in arrays]
    for copy, array in zip(copies, arrays, strict=True):
        copy[...] = array
    run(job, images, tuple(copies))
    for copy, array in zip(copies, arrays, strict=True):
        array[...] = copy


memory.allocate, memory.Pool.allocate, Buffers.lay_out = allocate, allocate_in, lay_out_apart
instance.STAGED_BYTES = 0  # so that the kernels meet the caller's own arrays
loader.LINE = 1  # and constants stay against their guards
Instance.call = run_on_guarded_arrays

for seed in range(int(sys.argv[2]), int(sys.argv[3])):
    source, batch = tuned_path(seed)
    print(source, batch, flush=True)
    compare(source, batch, threads=1 + seed % 3)
    for source in (signal(seed), volume(seed)):
        print(source, flush=True)
        assert "numpy" not in compare(source, 1 + seed % 2, threads=1 + seed % 3)
    for precision in PRECISIONS if SIDE == "end" else ():
        print(precision, *narrow_path(seed), flush=True)
        compare_narrow(*narrow_path(seed), precision, threads=1 + seed % 3)
    print("attention", seed, flush=True)
    check_attention_kernels(seed)
    small = generate(seed)
    print(small, flush=True)
    model = cnndsl.parse(small.source)
    x = np.random.default_rng(seed).standard_normal((small.batch, *small.input_shape), np.float32)
    assert np.isfinite(model(x)).all()
    program = gradient_program(model)
    model.compile(program)(x, model(x))
if SIDE == "end":
    check_extreme_codes()
if SIDE == "end" and GAINS_FROM_BFLOAT16:  # no other processor trains in it
    compare_gradients("input 13x18x35 | conv 3 n=70 pad=1 | tanh | conv 1 n=5", 7)
print(f"{LANES} lanes")
