"""Steps, and what it takes to run a table of them."""

from dataclasses import dataclass

from cnndsl_plugins.numba_backend.arguments.fields import Address, Records, Routine


@dataclass(kw_only=True)
class Location:
    address: Address


@dataclass(kw_only=True)
class Callback:
    """The buffers of an op that runs in Python."""

    operands: Records


@dataclass(kw_only=True)
class Step:
    kernel: Routine
    arguments: Records
    tasks: int
    backwards: int = 0  # each thread takes its tasks from the last to the first


@dataclass(kw_only=True)
class Bundle:
    """Steps that do not depend on one another, so that threads need not wait between them."""

    steps: Records
    count: int


@dataclass(kw_only=True)
class Section:
    """Steps for one thread to run in order, each on part of one image."""

    steps: Records
    ends: Address  # the table of how many to run for a batch of 1, 2, … images


@dataclass(kw_only=True)
class FusedRows:
    sections: Records


@dataclass(kw_only=True)
class Binding:
    """A field that must point into one of the caller's arrays."""

    field: Address
    array: int
    offset: int
    per_image: int


@dataclass(kw_only=True)
class Workspace:
    """A loaded plan."""

    steps: Address
    step_count: int
    bindings: Records
    binding_count: int
    scratch: Address
    scratch_size: int


@dataclass(kw_only=True)
class Job:
    """Runs a batch in chunks. With several workspaces, each thread takes whole chunks."""

    workspaces: Address  # a Location for each
    workspace_count: int
    capacity: int
    arrays: int = 0  # the caller's table of pointers, during a call
    run_chunk: Routine = "run_chunk"
    run_steps: Routine = "run_steps"
    share_out: Routine = "share_out"


@dataclass(kw_only=True)
class Mailbox:
    """Where the calling thread posts a step for one thread of the pool: a single cache line."""

    ticket: int  # its upper half is the thread's next task, and its lower half the end
    kernel: int
    arguments: int
    tasks: int
    images: int
    scratch: int
    scratch_size: int
    mirror: int  # a ticket's number n stands for task |mirror - n|


# A pool's board is a row of counters and mailboxes, far enough apart not to be fetched together:
# the number of threads with the system's function for giving way, whether a Job is running, the
# tasks posted so far, and for each thread its mailbox and the tasks that it has finished.
BOARD_STEP = 32
BOARD_HEAD = 3
