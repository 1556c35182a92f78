"""A progress bar for a terminal or a notebook. It is gone once its work is done."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import TextIO, cast

from cnndsl.language.diagnostics import printable

_SECONDS_PER_DRAWING = 0.25
_LAYOUT = "{desc} {bar:24} {n_fmt}/{total_fmt} {remaining}{postfix}"


def in_notebook() -> bool:
    return type(sys.stdout).__module__.startswith("ipykernel")


def in_terminal() -> bool:
    return bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def progress(total: int | None, title: str) -> Iterator[Callable[..., None]]:
    """A bar, if someone is watching. Yields `advance(count, status="")`."""
    if not (in_notebook() or in_terminal()):
        yield lambda count, status="": None
        return
    from tqdm import tqdm
    from tqdm.contrib import DummyTqdmFile

    class AboveBar(DummyTqdmFile):
        def write(self, x: str, nolock: bool = False) -> None:
            super().write("" + x, nolock)  # Click sends bytes to any stream that takes them.

    def advance(count: int, status: str = "") -> None:
        bar.set_postfix_str(status, refresh=False)
        bar.update(count)

    bar = tqdm(
        desc=printable(title),
        total=total,
        file=sys.stdout if in_notebook() else sys.stderr,  # A notebook shows standard error in red.
        bar_format=_LAYOUT if total else "{desc} {n_fmt}{postfix}",
        mininterval=_SECONDS_PER_DRAWING,
        leave=False,
    )
    with bar, ExitStack() as above_the_bar:
        if not in_notebook():
            above_the_bar.enter_context(redirect_stderr(cast(TextIO, AboveBar(sys.stderr))))
            if sys.stdout and sys.stdout.isatty():
                above_the_bar.enter_context(redirect_stdout(cast(TextIO, AboveBar(sys.stdout))))
        yield advance
