"""Seeded networks for the kernels of attention, products, softmax and embeddings."""

import numpy as np
from numba_cases import compare, error_of, lively

from cnndsl.testing import samples


def check_attention_kernels(seed):
    random, threads = np.random.default_rng(seed), 1 + seed % 3
    length, size = random.choice([1, 7, 33, 65, 131]), random.choice([1, 5, 16, 19, 70])
    heads, batch = random.integers(1, 4, 2)
    signal = f"input {length}x{heads * size} dims=1"
    scores = "matmul { id, transpose [1, 0] } | rescale 0.01 | softmax"
    compare(f"{signal} | attention heads={heads} | coords", batch, threads)
    compare(f"{signal} | matmul {{ {scores}, id }}", batch, threads)

    model, reference = lively(f"input {length} | embedding 3 {size}", threads=threads)
    program = samples.descent(model.trace())
    inputs = samples.sample_inputs(program, batch)
    results = zip(model.compile(program)(*inputs), reference.compile(program)(*inputs), strict=True)
    assert all(error_of(found, wanted) < 1e-4 for found, wanted in results)
