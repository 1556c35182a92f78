"""Runs a linker of the system's, or the one in the `ziglang` package."""

import shutil
import subprocess
import sys
from importlib.util import find_spec

from cnndsl.errors import PluginError


def find_linker(*names: str) -> list[str]:
    """The command for the first that is installed. The first is lld's name, which Zig has too."""
    if found := next(filter(None, map(shutil.which, names)), None):
        return [found]
    if find_spec("ziglang"):
        return [sys.executable, "-P", "-m", "ziglang", names[0]]
    raise PluginError(
        f"this needs the linker `{names[0]}`, which is not installed",
        'run `pip install "cnndsl[linker]"` or `apt install lld`',
    )


def link(linker: list[str], *arguments: object) -> None:
    command = [*linker, *map(str, arguments)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise PluginError(f"the linker failed: {done.stderr.decode(errors='replace')[-2000:]}")
