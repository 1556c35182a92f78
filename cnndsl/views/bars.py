"""A progress bar for a terminal or a notebook. It is gone once its work is done."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from cnndsl.language.diagnostics import printable

_WIDTH, _SECONDS_PER_DRAWING = 24, 0.25


def in_notebook() -> bool:
    return type(sys.stdout).__module__.startswith("ipykernel")


def in_terminal() -> bool:
    return bool(sys.stderr and sys.stderr.isatty())


def progress(total: int | None, title: str) -> AbstractContextManager[Callable[..., None]]:
    """A bar, if someone is watching. Yields `advance(count, status="")`."""
    if in_notebook():
        return _in_one_line(total, printable(title))
    if in_terminal():
        return _with_rich(total, printable(title))
    return nullcontext(lambda count, status="": None)


@contextmanager
def _in_one_line(total: int | None, title: str) -> Iterator[Callable[..., None]]:
    """Rich would need ipywidgets there, and every notebook obeys a carriage return."""
    done, longest, drawn_at = 0, 0, time.monotonic()

    def advance(count: int, status: str = "") -> None:
        nonlocal done, longest, drawn_at
        done += count
        if time.monotonic() - drawn_at > _SECONDS_PER_DRAWING:
            bar = ("━" * (_WIDTH * done // total)).ljust(_WIDTH, "╌") if total else ""
            line = f"{title} {bar} {done:,}{f'/{total:,}' if total else ''} {status}"
            longest, drawn_at = max(longest, len(line)), time.monotonic()
            print(line.ljust(longest), end="\r", flush=True)

    try:
        yield advance
    finally:
        print(" " * longest, end="\r" * bool(longest))


@contextmanager
def _with_rich(total: int | None, title: str) -> Iterator[Callable[..., None]]:
    from rich import progress as bars
    from rich.console import Console
    from rich.table import Column

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(table_column=Column(no_wrap=True)),
        bars.TimeRemainingColumn(table_column=Column(no_wrap=True)),
        bars.TextColumn("{task.fields[status]}", markup=False),
    )
    with bars.Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task(title, total=total, status="")
        yield lambda count, status="": bar.update(task, advance=count, status=status)
