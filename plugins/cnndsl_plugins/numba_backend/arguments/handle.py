"""What a standalone library keeps in place of Python's executable, instance and thread pool."""

from dataclasses import dataclass

from cnndsl_plugins.numba_backend.arguments.schedule import Job

# A handle has one set of threads, and a board for 1, 2, 4, … of them, up to limits.THREADS.
BOARDS = 9
# What an address in a plan's records is counted from. The kernels' code follows these.
WORKSPACE, IMAGE, ZEROS, STATUS, FIRST_KERNEL = range(5)


@dataclass(kw_only=True)
class Choice:
    """The plan for batches up to a size. Places count cells from the start of the image."""

    most_images: int
    capacity: int
    board: int  # it takes at most 2 ** board threads
    is_copied: int  # whether each thread takes whole chunks through a workspace of its own
    records: int
    record_cells: int
    relocations: int  # a table with three entries for each: its hole, its base, values to a cell
    relocation_count: int
    entry: int
    cells: int  # of a workspace: the records, the arena, and then the scratch
    scratch: int  # more cells, for each thread that shares it


@dataclass(kw_only=True)
class Handle(Job):
    threads: int
    choices: int  # their address
    bases: int  # the address of a table of them
    boards: int
    memory: int  # for the workspaces
    loaded: int  # the number of the Choice that they hold, from 1
    board: int  # a pointer to its board, or null if the caller works alone
    status: int  # 1 once an embedding has met a wrong index
    system: int  # for whatever starts the threads
