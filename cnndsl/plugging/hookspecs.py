"""The hooks that a plugin may implement."""

import pluggy

from cnndsl.network.layer import Layer
from cnndsl.plugging.backend import Backend
from cnndsl.plugging.formats import Format
from cnndsl.plugging.task import Task

hookspec = pluggy.HookspecMarker("cnndsl")
hookimpl = pluggy.HookimplMarker("cnndsl")


@hookspec
def cnndsl_layers() -> list[Layer]:  # type: ignore[empty-body]
    """Layers that `.cnn` files may use."""


@hookspec
def cnndsl_tasks() -> list[type[Task]]:  # type: ignore[empty-body]
    """Subclasses of Task that `--task` may name."""


@hookspec
def cnndsl_backends() -> list[Backend]:  # type: ignore[empty-body]
    """Backends that `--backend` may name."""


@hookspec
def cnndsl_formats() -> list[Format]:  # type: ignore[empty-body]
    """Formats for `import`, `export` and `--weights`."""
