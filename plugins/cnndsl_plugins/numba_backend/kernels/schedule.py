"""Runs a table of steps, and shares each step's tasks among the threads.

Each thread has a ticket: a counter that holds its next task and its last. It takes its own tasks
first, so that it finds its data still in its cache, and then any that others have left. Nobody
waits for a thread, only for tasks, so a thread that is asleep or slow to start costs nothing.
"""

from cnndsl_plugins.numba_backend.arguments.schedule import (
    BOARD_HEAD,
    BOARD_STEP,
    Binding,
    Bundle,
    FusedRows,
    Job,
    Mailbox,
    Section,
    Step,
    Workspace,
)
from cnndsl_plugins.numba_backend.kernels.control import (
    atomic_add,
    atomic_get,
    atomic_set,
    call_kernel,
    flush_tiny_numbers,
    pause,
    set_float_mode,
)
from cnndsl_plugins.numba_backend.kernels.tracing import inlined, kernel, traced
from cnndsl_plugins.numba_backend.kernels.vector import (
    address_of,
    blank,
    ceil_divide,
    entry,
    list_of,
    share,
)

mailbox_at, binding_at = list_of(Mailbox), list_of(Binding)
step_at, section_at, workspace_at = list_of(Step), list_of(Section), list_of(Workspace)
new_step, _step_address, _job_address = blank(Step), address_of(Step), address_of(Job)
_board_address = address_of(Mailbox)
GIVE_WAY, RUNNING, POSTED = 2, BOARD_STEP, 2 * BOARD_STEP
ONE_TASK = 1 << 32


@inlined
def _wait(board: int, spins: int) -> None:
    """After a few microseconds, let other programs' threads have the core, or one of our own."""
    pause()
    if spins % 512 == 0:
        call_kernel(atomic_get(board + GIVE_WAY), 0, 0, 0, 0, 0)


@traced
def _mailbox(board: int, thread: int) -> int:
    return board + (BOARD_HEAD + 2 * thread) * BOARD_STEP


@inlined
def _take_tasks(board: int, thread: int, owner: int) -> None:
    """Run what is left of the owner's tasks."""
    ticket, finished = _mailbox(board, owner), _mailbox(board, thread) + BOARD_STEP
    posted = mailbox_at(ticket, 0)
    count, seen = 0, atomic_get(ticket)
    while seen // ONE_TASK < seen % ONE_TASK:
        seen = atomic_add(ticket, ONE_TASK)
        if seen // ONE_TASK < seen % ONE_TASK:
            scratch = posted.scratch + thread * posted.scratch_size
            task = abs(posted.mirror - seen // ONE_TASK)
            call_kernel(posted.kernel, posted.arguments, task, posted.tasks, posted.images, scratch)
            count += 1
            seen += ONE_TASK
    if count:
        atomic_set(finished, atomic_get(finished) + count)


@kernel
def work(start: Mailbox, thread: int, patience: int, _a: int, _b: int) -> None:
    """A worker thread's loop. It returns, so as to sleep, after `patience` idle spins."""
    board = _board_address(start)
    ticket, threads = _mailbox(board, thread), atomic_get(board)
    idle = 0
    flush_tiny_numbers()
    while idle < patience or atomic_get(board + RUNNING):
        seen = atomic_get(ticket)
        idle += 1
        if seen // ONE_TASK < seen % ONE_TASK:
            has_spare_tasks = mailbox_at(ticket, 0).tasks > threads
            for neighbour in range(threads if has_spare_tasks else 1):
                _take_tasks(board, thread, (thread + neighbour) % threads)
            idle = 1
        _wait(board, idle)


@kernel
def share_out(step: Step, board: int, images: int, scratch: int, scratch_size: int) -> None:
    if board == 0 or step.tasks == 1:
        for turn in range(step.tasks):
            task = step.tasks - 1 - turn if step.backwards else turn
            call_kernel(step.kernel, step.arguments, task, step.tasks, images, scratch)
        return
    threads = atomic_get(board)
    for thread in range(threads):
        posted = mailbox_at(_mailbox(board, thread), 0)
        posted.kernel = step.kernel
        posted.arguments = step.arguments
        posted.tasks = step.tasks
        posted.images = images
        posted.scratch = scratch
        posted.scratch_size = scratch_size
        # Rounded up, so that the caller has a task even when there are fewer than threads.
        first = ceil_divide(step.tasks * thread, threads)
        end = ceil_divide(step.tasks * (thread + 1), threads)
        posted.mirror = first + end - 1 if step.backwards else 0
        atomic_set(_mailbox(board, thread), first * ONE_TASK + end)
    expected = atomic_get(board + POSTED) + step.tasks
    atomic_set(board + POSTED, expected)
    for owner in range(threads):
        _take_tasks(board, 0, owner)
    spins = 0
    while True:
        finished, spins = 0, spins + 1
        for thread in range(threads):
            finished += atomic_get(_mailbox(board, thread) + BOARD_STEP)
        if finished == expected:
            return
        _wait(board, spins)


@kernel
def bundle(p: Bundle, task: int, tasks: int, images: int, scratch: int) -> None:
    """Each task takes its share of every step, or of the steps that are too small to share."""
    for index in range(p.count):
        step = step_at(p.steps, index)
        first, end = share(step.tasks, task, tasks), share(step.tasks, task + 1, tasks)
        if step.tasks == 1:
            first, end = 0, int(index * tasks // p.count == task)
        for part in range(first, end):
            call_kernel(step.kernel, step.arguments, part, step.tasks, images, scratch)


@kernel
def fused_rows(p: FusedRows, task: int, _tasks: int, images: int, scratch: int) -> None:
    section = section_at(p.sections, task)
    for index in range(entry(section.ends + images - 1)):
        step = step_at(section.steps, index)
        for part in range(step.tasks):
            call_kernel(step.kernel, step.arguments, part, step.tasks, 1, scratch)


@kernel
def run_steps(job: Job, thread: int, first_image: int, images: int, board: int) -> None:
    space = workspace_at(atomic_get(job.workspaces + 2 * thread), 0)
    for index in range(space.binding_count):
        binding = binding_at(space.bindings, index)
        array = atomic_get(job.arrays + 2 * binding.array) // 4
        atomic_set(binding.field, array + binding.offset + first_image * binding.per_image)
    for index in range(space.step_count):
        step = _step_address(step_at(space.steps, index))
        call_kernel(job.share_out, step, board, images, space.scratch, space.scratch_size)


@kernel
def run_chunk(job: Job, chunk: int, chunks: int, images: int, thread: int) -> None:
    """A step like any other, but `run` arranges that its scratch is its thread's number."""
    first = share(images, chunk, chunks)
    count = share(images, chunk + 1, chunks) - first
    if count:
        call_kernel(job.run_steps, _job_address(job), thread, first, count, 0)


@kernel
def run(job: Job, arrays_pointer: int, images: int, board_pointer: int, _: int) -> None:
    """Run a batch. With no board, the caller does all the work itself."""
    job.arrays, board = arrays_pointer // 4, board_pointer // 4
    callers_mode = flush_tiny_numbers()
    if board:
        atomic_set(board + RUNNING, 1)
    chunks = ceil_divide(images, job.capacity)
    if job.workspace_count == 1:
        for chunk in range(chunks):
            first = share(images, chunk, chunks)
            count = share(images, chunk + 1, chunks) - first
            call_kernel(job.run_steps, _job_address(job), 0, first, count, board)
    else:
        step = new_step()
        step.kernel = job.run_chunk
        step.arguments = _job_address(job)
        step.tasks = ceil_divide(chunks, job.workspace_count) * job.workspace_count
        # With a scratch of size 1 at address 0, each task is told its thread's number.
        call_kernel(job.share_out, _step_address(step), board, images, 0, 1)
    if board:
        atomic_set(board + RUNNING, 0)
    set_float_mode(callers_mode)
