"""Graphviz called directly, as where pygraphviz cannot be imported. CI runs that on bare Debian."""

import sys
import tempfile
from importlib.metadata import files

import pytest
from views.figures import from_zoo

import cnndsl
from cnndsl.views.drawing import layout_engine, to_svg

needs_linux_wheel = pytest.mark.skipif(
    not any(each.name.startswith("libgvc-") for each in files("pygraphviz")),
    reason="needs pygraphviz's wheel for Linux",
)


@needs_linux_wheel
@pytest.mark.parametrize("name", ["vgg16", "siamese", "resnet18", "unet"])
def test_a_figure_is_the_same_when_pygraphviz_cannot_be_imported(name, monkeypatch):
    """They have columns, several inputs, frames and long edges."""
    network = from_zoo(name)
    usual = [to_svg(network, direction=each) for each in ("down", "right")]
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert [to_svg(network, direction=each) for each in ("down", "right")] == usual


def test_a_broken_pygraphviz_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setattr(layout_engine, "files", lambda name: [])
    layout_engine._load_graphviz.cache_clear()
    with pytest.raises(cnndsl.Error, match="reinstall pygraphviz"):
        layout_engine.run_dot("digraph {}")


def test_having_no_temporary_folder_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(cnndsl.Error, match="cannot run Graphviz"):
        layout_engine.run_dot("digraph {}")
