"""Lets Ctrl-C and SIGTERM wait for the end of a step."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_HANDLERS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Ctrl-C or SIGTERM is only noted, so that the step under way can end and be saved.

    A second one acts at once. A program that has its own handlers keeps them.
    """
    is_main = threading.current_thread() is threading.main_thread()
    taken = [it for it, usual in _HANDLERS.items() if is_main and signal.getsignal(it) == usual]
    received: list[int] = []

    def note(number: int, _: object) -> None:
        received.append(number)
        signal.signal(number, _HANDLERS[number])

    for each in taken:
        signal.signal(each, note)
    try:
        yield received
    finally:
        for each in taken:
            signal.signal(each, _HANDLERS[each])
        if signal.SIGTERM in received:
            signal.raise_signal(signal.SIGTERM)
