from cnndsl.analysis.checking import analyse
from cnndsl.language.diagnostics import Source
from cnndsl.plugging.registry import installed


def analysis_of(text, *layers, shape=None):
    """With `layers` beside the installed ones."""
    known = {**installed().layers, **{each.name: each for each in layers}}
    return analyse(Source("net.cnn", text), known, shape)
