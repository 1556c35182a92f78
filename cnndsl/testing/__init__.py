"""The conformance kit for plugins. Each check raises AssertionError, saying what is wrong."""

from cnndsl.testing.backends import check_backend
from cnndsl.testing.formats import check_format
from cnndsl.testing.gradients import check_gradients
from cnndsl.testing.layers import check_layer
from cnndsl.testing.samples import narrowed
from cnndsl.testing.tasks import check_task

__all__ = [
    "check_backend",
    "check_format",
    "check_gradients",
    "check_layer",
    "check_task",
    "narrowed",
]
