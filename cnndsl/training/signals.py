"""Lets Ctrl-C and SIGTERM wait for the end of a step."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cnndsl.files.temporary import remove_and_end

_USUAL = (signal.default_int_handler, signal.SIG_DFL, remove_and_end)


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Ctrl-C or SIGTERM is only noted, so that the step under way can end and be saved.

    A second one acts at once. A program that has its own handlers keeps them.
    """
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {int(it): signal.getsignal(it) for it in (signal.SIGINT, signal.SIGTERM)}
    taken = [it for it, handler in handlers.items() if is_main and handler in _USUAL]
    received: list[int] = []

    def note(number: int, _: object) -> None:
        received.append(number)
        signal.signal(number, handlers[number])

    for each in taken:
        signal.signal(each, note)
    try:
        yield received
    finally:
        for each in taken:
            signal.signal(each, handlers[each])
        if signal.SIGTERM in received:
            signal.raise_signal(signal.SIGTERM)
