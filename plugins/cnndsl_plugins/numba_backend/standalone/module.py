"""Makes the object file: the image, the kernels that it uses, and the entry points, in LLVM IR.

It runs in the target's process. All that a system must give is in one template, such as linux.ll.
"""

from collections.abc import Mapping
from dataclasses import astuple
from functools import partial
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np

from cnndsl import limits
from cnndsl.errors import LimitError
from cnndsl.memory import require_memory
from cnndsl.ops import Array, Program
from cnndsl_plugins.numba_backend.arguments import handle
from cnndsl_plugins.numba_backend.arguments.fields import layout
from cnndsl_plugins.numba_backend.arguments.schedule import BOARD_HEAD, BOARD_STEP
from cnndsl_plugins.numba_backend.executable import NativeExecutable
from cnndsl_plugins.numba_backend.kernel_modules import kernel_module, object_code, symbol_of
from cnndsl_plugins.numba_backend.machine import IS_WASM, LINE, TARGET
from cnndsl_plugins.numba_backend.runtime.thread_pool import PATIENCE
from cnndsl_plugins.numba_backend.standalone import templates
from cnndsl_plugins.numba_backend.standalone.choices import choices_for, largest_chunk
from cnndsl_plugins.numba_backend.standalone.image import Image, offset_in
from cnndsl_plugins.numba_backend.standalone.processors import cpuid_masks

FUNCTIONS = ("supported", "create", "run", "destroy")  # the public ones, after the prefix
JOB_KERNELS = ("run_chunk", "run_steps", "share_out")
_ENTERED = ("open_handle", "choose_plan", "run", "work")
_MARK = "cnndsl image: plans and packed weights".ljust(4 * LINE)


def write_object(
    path: Path,
    program: Program,
    weights: Mapping[str, Array],
    prefix: str,
    system: str,
    threads: int,
    batch: int | None,
) -> int:
    """Gives the most images that go through the library together."""
    executable, image = NativeExecutable(program, weights, threads), Image()
    chunk = largest_chunk(executable, batch)
    alone, together = (choices_for(executable, count, chunk, image) for count in (1, threads))
    tables = [np.array([*map(astuple, each)], layout(handle.Choice)) for each in (alone, together)]
    choices = [image.add(each) for each in tables]
    size = 4 * (image.cells + LINE)
    advice = "use `--batch-size 1`, or quantise the weights"
    if (loaded := size + 4 * image.zeros) > limits.LIBRARY_BYTES:
        message = f"the library would take {loaded / 1e9:.1f} GB, and the limit is 2 GB"
        raise LimitError(message, advice)
    require_memory(4 * size, "writing this library", advice)
    head, fixed, per_thread = _cells_needed([*alone, *together], len(image.kernels))
    if IS_WASM and (needed := loaded + 4 * (fixed + per_thread)) > 2**32:
        message = f"the module would run in {needed / 1e9:.1f} GB, and WebAssembly has only 4 GiB"
        raise LimitError(message, "use a smaller input")
    entry_points = (templates().get_template("entry.ll")).render(
        prefix=prefix,
        system=system,
        inputs=len(program.inputs),
        outputs=len(program.outputs),
        threads=threads,
        most_threads=limits.THREADS,
        choices=choices,
        mark=_MARK,
        image_bytes=size,
        zeros=image.zeros + LINE,
        head_bytes=4 * head,
        fixed_bytes=4 * fixed,
        thread_bytes=4 * per_thread,
        planned=image.kernels,
        job=JOB_KERNELS,
        kernels=(kernels := sorted({*image.kernels, *JOB_KERNELS, *_ENTERED})),
        symbol_of=symbol_of,
        handle=handle,
        handle_bytes=layout(handle.Handle).itemsize,
        offset=partial(offset_in, handle.Handle),
        patience=PATIENCE,
        cpuid=cpuid_masks(TARGET),
    )
    module, glue = kernel_module(kernels), llvm.parse_assembly(entry_points)
    glue.triple, glue.data_layout = module.triple, module.data_layout
    module.link_in(glue)
    # LLVM is given zeros, since weights would take three times their size as text.
    code = bytearray(object_code(module, {f"{prefix}_{each}" for each in FUNCTIONS}))
    image.copy_to(np.frombuffer(code, np.uint8)[code.index(_MARK.encode()) :])
    path.write_bytes(code)
    return chunk


def _cells_needed(choices: list[handle.Choice], kernels: int) -> tuple[int, int, int]:
    """A handle's memory: its record and bases, that and all else that is fixed, and by thread."""
    head = layout(handle.Handle).itemsize // 4 + 2 * (handle.FIRST_KERNEL + kernels)
    head += -head % BOARD_STEP
    shared = max((each.cells for each in choices if not each.is_copied), default=0)
    own = max(each.scratch + each.cells * each.is_copied for each in choices)
    boards = handle.BOARDS * BOARD_STEP
    return head, head + boards * BOARD_HEAD + shared, 2 * boards + LINE + own
