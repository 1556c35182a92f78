"""Working ahead on threads, in order and in bounded memory. Pillow decodes without the GIL."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from cnndsl.cores import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")
_TINY_FILE_BYTES = 4096


def worker_count(paths: Sequence[str]) -> int:
    """Threads for decoding these files. On tiny ones, several only wait for each other."""
    sizes = [Path(it).stat().st_size for it in paths[:: len(paths) // 8 + 1] if Path(it).is_file()]
    if max(sizes, default=0) < _TINY_FILE_BYTES:
        return 1
    return min(usable_cores(), 8)


def map_ahead(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """`map`, with a few results being made while the caller uses the last one."""
    if workers == 1:  # A lone thread would only take turns with the caller.
        yield from map(work, items)
        return
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
