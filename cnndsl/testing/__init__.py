"""The conformance kit for plugins. Each check raises AssertionError, saying what is wrong."""

from cnndsl.testing.backends import check_backend
from cnndsl.testing.gradients import check_gradients
from cnndsl.testing.layers import check_layer
from cnndsl.testing.narrowing import narrowed

__all__ = ["check_backend", "check_gradients", "check_layer", "narrowed"]
