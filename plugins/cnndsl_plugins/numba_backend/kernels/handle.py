"""A standalone library's loader. It works in the memory that it is given, and calls no system."""

from cnndsl_plugins.numba_backend.arguments.handle import BOARDS, IMAGE, WORKSPACE, Choice, Handle
from cnndsl_plugins.numba_backend.arguments.schedule import BOARD_HEAD, BOARD_STEP, Callback
from cnndsl_plugins.numba_backend.kernels.control import atomic_get, atomic_set
from cnndsl_plugins.numba_backend.kernels.schedule import GIVE_WAY
from cnndsl_plugins.numba_backend.kernels.tracing import inlined, kernel
from cnndsl_plugins.numba_backend.kernels.vector import entry, list_of, load, store
from cnndsl_plugins.numba_backend.machine import LANES, LINE

choice_at = list_of(Choice)


@inlined
def _board(handle: Handle, number: int) -> int:
    return handle.boards + number * (BOARD_HEAD + 2 * handle.threads) * BOARD_STEP


@kernel
def open_handle(handle: Handle, give_way: int, _a: int, _b: int, _c: int) -> None:
    """Lay out what follows `boards`: they, a cache line for each workspace's address, and those."""
    handle.workspaces = _board(handle, BOARDS)
    handle.memory = handle.workspaces + handle.threads * LINE
    handle.loaded = handle.board = 0
    for cell in range(handle.boards, handle.workspaces, 2):
        atomic_set(cell, 0)
    for number in range(BOARDS):
        atomic_set(_board(handle, number), min(handle.threads, 1 << number))
        atomic_set(_board(handle, number) + GIVE_WAY, give_way)


@inlined
def _load(handle: Handle, choice: Choice, workspace: int) -> None:
    image = atomic_get(handle.bases + 2 * IMAGE)
    for cell in range(0, choice.record_cells, LANES):
        store(workspace + cell, load(image + choice.records + cell))
    atomic_set(handle.bases + 2 * WORKSPACE, workspace)
    for index in range(choice.relocation_count):
        row = image + choice.relocations + 3 * index
        hole, base = workspace + entry(row), atomic_get(handle.bases + 2 * entry(row + 1))
        atomic_set(hole, atomic_get(hole) + base * entry(row + 2))


@kernel
def choose_plan(handle: Handle, images: int, _a: int, _b: int, _c: int) -> None:
    """Load the plan for this batch over the last one, which takes far less time than running it."""
    number = 0
    while choice_at(handle.choices, number).most_images < images:
        number += 1
    handle.status = 0
    if handle.loaded == number + 1:
        return
    choice = choice_at(handle.choices, number)
    threads = min(handle.threads, 1 << choice.board)
    handle.loaded, handle.capacity = number + 1, choice.capacity
    handle.workspace_count = threads if choice.is_copied else 1
    for copy in range(handle.workspace_count):
        workspace = handle.memory + copy * (choice.cells + choice.scratch)
        _load(handle, choice, workspace)
        atomic_set(handle.workspaces + 2 * copy, workspace + choice.entry)
    handle.board = 4 * _board(handle, choice.board) if threads > 1 else 0


@kernel
def flag_wrong_index(p: Callback, _task: int, _tasks: int, _images: int, _scratch: int) -> None:
    """Stands for an embedding's call to Python. Its operands' address is that of the status."""
    atomic_set(p.operands, 1)
