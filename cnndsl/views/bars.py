"""A progress bar for a terminal or a notebook. It is gone once its work is done."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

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
    with ExitStack() as stack, bar:
        for stream, redirect in ((sys.stderr, redirect_stderr), (sys.stdout, redirect_stdout)):
            if not in_notebook() and stream and stream.isatty():
                stack.callback((above := _AboveBar(stream, bar)).release)
                stack.enter_context(redirect(cast(TextIO, above)))
        yield advance


class _AboveBar:
    """Stands in for a stream, and writes each whole line where the bar was."""

    def __init__(self, stream: TextIO, bar: Any) -> None:
        self._stream, self._bar, self._held = stream, bar, ""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        lines, end, self._held = (self._held + text).rpartition("\n")
        if end:
            self._bar.clear()
            print(lines, file=self._stream, flush=True)
            self._bar.refresh()
        return len(text)

    def release(self) -> None:
        self._stream.write(self._held)
        self._held = ""
