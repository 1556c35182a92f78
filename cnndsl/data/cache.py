"""Many files seen as one array, of which a bounded part is held in memory."""

import hashlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cnndsl.data.arrays import Array, Shape
from cnndsl.data.parallel import Result, map_ahead, worker_count
from cnndsl.errors import DataError, Error
from cnndsl.files import note_read

Progress = Callable[[int, int], None]
CACHE_BYTES = 1 << 30
_FILES_PER_TASK = 32
_FAULTS_SHOWN = 10


class CachedFiles:
    """Reads every file once when it is made, so that a bad one is named before any training.

    The first files, as many as fit in `cache_bytes`, stay in memory, and the others are read again
    when asked for. Every epoch visits every file, so no rule of eviction would hit more often.
    """

    def __init__(
        self,
        paths: Sequence[str],
        read: Callable[[str], Array],
        cache_bytes: int = CACHE_BYTES,
        progress: Progress | None = None,
    ) -> None:
        self._paths, self._read, self._workers = paths, read, worker_count(paths)
        note_read(paths)
        _, first = next(read_each(paths, read))
        self.shape: Shape = (len(paths), *first.shape)
        capacity = min(len(paths), cache_bytes // first.nbytes)
        self._cache = np.empty((capacity, *first.shape), first.dtype)
        self._held = np.zeros(len(paths), bool)
        self.digests = np.zeros(len(paths), np.int64)
        faults: list[str] = []
        starts = range(0, len(paths), _FILES_PER_TASK)
        for start, found in zip(starts, map_ahead(self._fill, starts, self._workers), strict=True):
            faults += found
            if progress:
                progress(min(start + _FILES_PER_TASK, len(paths)), len(paths))
        if faults:
            raise unreadable(faults, len(paths))

    def _fill(self, start: int) -> list[str]:
        faults = []
        for index, path in enumerate(self._paths[start : start + _FILES_PER_TASK], start):
            try:
                sample = self._read(path)
            except Error as error:
                faults.append(error_line(error))
                continue
            self.digests[index] = digest(sample)
            if index < len(self._cache) and np.can_cast(sample.dtype, self._cache.dtype):
                self._cache[index], self._held[index] = sample, True
        return faults

    def __getitem__(self, indices: Array) -> Array:
        held = self._held[indices]
        if held.all():
            return self._cache[indices]
        batch = np.empty((len(indices), *self.shape[1:]), np.float32)
        batch[held] = self._cache[indices[held]]

        def read_into_batch(places: Array) -> None:
            for place in places:
                batch[place] = self._read(self._paths[indices[place]])

        shares = np.array_split(np.flatnonzero(~held), self._workers)
        list(map_ahead(read_into_batch, shares, self._workers))
        return batch


def digest(sample: Array) -> int:
    """Equal samples of one type have the same."""
    return int.from_bytes(hashlib.sha256(sample.tobytes()).digest()[:8], signed=True)


def read_each(paths: Sequence[str], read: Callable[[str], Result]) -> Iterator[tuple[str, Result]]:
    """Each path that can be read, with its result. At the end, one error names all the others."""
    faults = []
    for path in paths:
        try:
            yield path, read(path)
        except Error as error:
            faults.append(error_line(error))
    if faults:
        raise unreadable(faults, len(paths))


def error_line(error: Error) -> str:
    return f"{error.message}; {error.help}" if error.help else error.message


def unreadable(faults: Sequence[str], total: int) -> DataError:
    listed = "".join(f"\n  {fault}" for fault in faults[:_FAULTS_SHOWN])
    more = f"\n  and {len(faults) - _FAULTS_SHOWN:,} more" if len(faults) > _FAULTS_SHOWN else ""
    return DataError(
        f"{len(faults):,} of {total:,} files cannot be read:{listed}{more}",
        "replace them, or move them out of the folder",
    )
