"""Text that is printed while a progress bar is on the screen."""

import io
import sys

import pytest

from cnndsl.views.bars import progress


class Terminal(io.TextIOBase):
    """Streams that share a `screen` write over one another, as in a terminal."""

    def __init__(self, screen):
        self.screen = screen

    def isatty(self):
        return True

    def write(self, text):
        return self.screen.write(text)


def visible(line):
    shown = ""
    for part in line.split("\r"):
        shown = part + shown[len(part) :]
    return shown.rstrip()


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_printed_text_is_not_joined_to_the_bar(stream, monkeypatch):
    screen = io.StringIO()
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, Terminal(screen))
    with progress(3, "training"):
        print("a", "line", file=getattr(sys, stream))
        print("no end", end="", file=getattr(sys, stream))
    assert list(map(visible, screen.getvalue().split("\n"))) == ["a line", "no end"]
