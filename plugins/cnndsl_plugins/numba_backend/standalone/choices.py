"""The plans that a library holds: those that Python would make, as each size of batch arrived."""

from cnndsl.errors import Error
from cnndsl_plugins.numba_backend.arguments.handle import BOARDS, Choice
from cnndsl_plugins.numba_backend.executable import NativeExecutable
from cnndsl_plugins.numba_backend.lowering.batching import BatchingRule
from cnndsl_plugins.numba_backend.plan import Constant, Fallback, Plan
from cnndsl_plugins.numba_backend.standalone.image import Image, is_blank

ANY_BATCH = 2**31
# A larger chunk may want its filters packed another way. Unasked, they may grow by half, or this.
MOST_GROWTH = 16_000_000  # bytes


def largest_chunk(executable: NativeExecutable, batch: int | None) -> int:
    rule, constants = BatchingRule(executable.program, 1), {}
    if not rule.is_divisible:
        _without_python(executable.plan(1, 1))  # which is the likelier cause
        layers = (
            f"`{label.splitlines()[0]}`"
            for tensor, label in executable.program.labels.items()
            if not tensor.batched and any(each.batched for each in tensor.inputs)
        )
        raise Error(
            f"{next(layers, 'the network')} cannot be compiled, as it needs the whole batch",
            "a library cuts a batch up, so a sample's result must not depend on the others",
        )
    if batch:
        return rule.for_batch(batch).capacity
    totals: list[int] = []
    while (chunk := 1 << len(totals)) <= rule.chunk:
        for each in executable.plan(chunk, 1).segments:
            if isinstance(each, Constant) and not is_blank(each.cells):
                constants[id(each.cells)] = each.cells.nbytes
        totals.append(sum(constants.values()))
        if totals[-1] - totals[0] > min(totals[0] / 2, MOST_GROWTH):
            break
    return chunk // 2


def choices_for(
    executable: NativeExecutable, threads: int, chunk: int, image: Image
) -> list[Choice]:
    """For a handle with that many threads, from the smallest batches up."""
    rule = BatchingRule(executable.program, threads)
    rule.chunk = chunk
    sizes = [*range(1, 2 * threads * chunk + 1), ANY_BATCH]
    largest = {rule.for_batch(images): images for images in sizes}
    choices = []
    for (capacity, sharing, copies), images in largest.items():
        plan = _without_python(executable.plan(capacity, sharing))
        working = max(copies, sharing if any(step.tasks > 1 for step in plan.steps) else 1)
        # Work that is worth all the threads that it was tuned for takes any more that there are.
        board = BOARDS - 1 if 1 < working == threads else (working - 1).bit_length()
        fields = image.add_plan(plan)
        choices.append(Choice(most_images=images, board=board, is_copied=copies > 1, **fields))
    return sorted(choices, key=lambda each: each.most_images)


def _without_python(plan: Plan) -> Plan:
    if layers := [step.layers for step in plan.steps if "numpy" in step.title]:
        names = (each.op.name for each in plan.segments if isinstance(each, Fallback))
        op = next((name for name in names if name != "Embedding"), "Embedding")
        raise Error(
            f"`{layers[0]}` cannot be compiled, as its op {op} has no kernel and runs in NumPy",
            "use another layer there, or `cnndsl export` the model to ONNX",
        )
    return plan
