"""The limits that Linux's control groups put on this process, as containers and Slurm set them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

ROOT = Path("/")


def limits_in(controller: str, version_1: Sequence[str], version_2: str) -> Iterator[list[int]]:
    """The numbers in these files, for each group that holds this process and each above it."""
    try:
        memberships = (ROOT / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in memberships):
        if controllers and controller not in controllers.split(","):
            continue
        mount, files = (controller, version_1) if controllers else ("", [version_2])
        inside = PurePosixPath(group.lstrip("/"))
        for each in (inside, *inside.parents):
            folder = ROOT / "sys/fs/cgroup" / mount / each
            with suppress(OSError, ValueError):  # it is not mounted here, or it says "max"
                yield [int(word) for name in files for word in (folder / name).read_text().split()]
