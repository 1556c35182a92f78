"""Runs Graphviz's `dot` layout, from the libraries that come with pygraphviz.

On Linux, pygraphviz's extension also links Graphviz's painters, and so cannot be imported without
glib and X11, which slim containers lack. We paint ourselves, so there we call the layout directly.
"""

import ctypes
import json
import os
import tempfile
from functools import cache
from importlib.metadata import files
from pathlib import Path
from typing import Any

from cnndsl.errors import Error

_PLUGINS = ("gvplugin_core", "gvplugin_dot_layout", "gvplugin_neato_layout")  # json0, dot, nop2
_EXPAT = "libexpat.so.1"


def run_dot(source: str) -> Any:
    """The graph in `source` with everything placed, as Graphviz's JSON. It may hold no text."""
    try:
        try:
            from pygraphviz import AGraph
        except ImportError:
            return json.loads(_run_without_painters(source))
        graph = AGraph(string=source)
        graph.layout(prog="dot")
        return json.loads(graph.draw(format="json0"))
    except OSError as error:
        raise Error(f"cannot run Graphviz: {error.strerror or error}") from error


def _run_without_painters(source: str) -> bytes:
    gvc, context = _load_graphviz()
    graph = ctypes.c_void_p(gvc.agmemread(source.encode()))
    text, length = ctypes.c_void_p(), ctypes.c_size_t()
    # As in pygraphviz, a second pass keeps the places and trims the margins.
    for engine in (b"dot", b"nop2"):
        if not graph or gvc.gvLayout(context, graph, engine):
            raise Error("Graphviz could not lay out this network")
        gvc.gvRenderData(context, graph, b"json0", ctypes.byref(text), ctypes.byref(length))
        placed = ctypes.string_at(text, length.value)
        gvc.gvFreeRenderData(text)
        gvc.gvFreeLayout(context, graph)
    gvc.agclose(graph)
    return placed


@cache
def _load_graphviz() -> tuple[ctypes.CDLL, ctypes.c_void_p]:
    """The library with Graphviz's C interface, and a context that holds `_PLUGINS`."""
    # A wheel's libraries have a hash in their names, as in libgvc-ae99f8ab.so.7.0.9.
    bundled = {
        each.name.removeprefix("lib").partition("-")[0]: Path(each.locate())
        for each in files("pygraphviz") or ()
        if each.parent.name == "pygraphviz.libs"
    }
    if not bundled.keys() >= {"gvc", *_PLUGINS}:
        raise Error("pygraphviz cannot be imported", "pip install --force-reinstall pygraphviz")
    try:
        ctypes.CDLL(_EXPAT)
    except OSError:
        _load_without_expat(bundled)

    # A PyDLL keeps Python's lock during each call, as Graphviz is not safe across threads.
    gvc = ctypes.PyDLL(str(bundled["gvc"]))
    gvc.agmemread.restype = gvc.gvContextPlugins.restype = ctypes.c_void_p
    context = ctypes.c_void_p(gvc.gvContextPlugins(None, 0))
    for name in _PLUGINS:
        gvc.gvAddLibrary(context, ctypes.CDLL(str(bundled[name]))[f"{name}_LTX_library"])
    return gvc, context


def _load_without_expat(bundled: dict[str, Path]) -> None:
    """Load libgvc, which asks for expat but calls it only for HTML labels.

    It looks beside itself first, so it is loaded from a folder of links where another library has
    expat's name, and lazily, so that expat's functions are never looked up. ctypes is never lazy.
    """
    with tempfile.TemporaryDirectory() as folder:
        for library in bundled.values():
            Path(folder, library.name).symlink_to(library)
        Path(folder, _EXPAT).symlink_to(bundled["cdt"])
        ctypes.CDLL(None).dlopen(bytes(Path(folder, bundled["gvc"].name)), os.RTLD_LAZY)
