"""The interactive page: one HTML file that shows what a network does to one sample.

Python runs the network and packs the numbers; the scripts in page/ only look them up.
"""

import logging
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import Markup

from cnndsl import limits
from cnndsl.analysis import costs
from cnndsl.errors import Error, LimitError
from cnndsl.files import PathLike, write_text
from cnndsl.language.diagnostics import printable
from cnndsl.runtime.decoding import Decoder
from cnndsl.runtime.runner import Runner
from cnndsl.views.drawing.graph import graph_scene
from cnndsl.views.drawing.outline import every_layer, with_outputs
from cnndsl.views.drawing.svg import as_svg
from cnndsl.views.explain.classes import top_classes
from cnndsl.views.explain.layers import describe_layers, run_layers
from cnndsl.views.explain.listing import Listing
from cnndsl.views.explain.pictures import describe_input, describe_overlay
from cnndsl.views.explain.selection import choose_crops
from cnndsl.views.explain.store import Store
from cnndsl.views.sample import Given, read_sample

_SCRIPTS = (
    *("numbers", "cells", "maps", "plots", "inputs", "tables", "formula", "arithmetic"),
    *("answer", "panels", "places", "picking", "page"),
)


def explain(runner: Runner, path: PathLike, data: Given = (), at: int | None = None) -> None:
    """Write the page for the first sample of `data`; with none, for the built-in sample.

    `at` is the middle of the segment that is shown of a long signal or a deep volume.
    """
    network = runner.network
    check_page_name(path)
    if len(network.nodes) > limits.EXPLAINED_LAYERS:
        raise LimitError(
            f"{network.source.name} has {len(network.nodes):,} layers, "
            f"and a page holds {limits.EXPLAINED_LAYERS:,}"
        )
    crops = choose_crops(network, at)
    sample = read_sample(runner, data)
    store, listing = Store(), Listing(network)
    orders = [each.fitting.order for each in runner.metadata.inputs]
    given = zip(network.inputs.items(), sample.batches, sample.files, orders, strict=True)
    decoder, (values, wholes) = Decoder(runner), run_layers(runner, sample.batches, crops)
    classes = top_classes(runner, decoder, sample, values, crops, store)
    overlay = describe_overlay(runner, decoder.tasks, sample)
    found = overlay["rows"] if overlay else []
    layers = describe_layers(
        runner, sample.batches, values, wholes, crops, decoder.tasks, classes, found, listing, store
    )
    content = {
        "layers": layers,
        "classes": classes.top if classes else [],
        "overlay": overlay,
        "inputs": [
            describe_input(node, batch[0], file, order, crops[name], store)
            | {"layer": list(network.nodes).index(name)}
            for (name, node), batch, file, order in given
        ],
    }
    if runner.is_untrained:
        logging.getLogger("cnndsl").warning("the network is untrained, so the page names no class")

    folder = files(__package__) / "page"
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(
        (folder / "page.html").read_text("utf-8")
    )
    diagram = graph_scene(with_outputs(every_layer(network), network), "down", wrap=False)
    page = template.render(
        title=printable(Path(network.source.name).name),
        sample_name=printable(sample.name),
        shapes=costs.shapes(network).replace("x", "×"),
        params=costs.total(network, "params"),
        backend=runner.backend.name,
        precision=runner.precision,
        untrained=runner.is_untrained,
        pretrained=runner.metadata.pretrained,
        diagram=Markup(as_svg(diagram)),
        diagram_width=round(diagram.frame()[1].real),
        sources=listing.files(),
        data=content,
        numbers=store.encoded(),
        style=Markup((folder / "page.css").read_text("utf-8")),
        script=Markup("\n".join((folder / f"{each}.js").read_text("utf-8") for each in _SCRIPTS)),
    )
    write_text(path, page)


def check_page_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise Error(f"cannot write a page as {path}", "end its name in .html")
