"""The interactive page: one HTML file that shows what a network does to one image.

Python runs the network and packs the numbers; the scripts in page/ only look them up.
"""

import logging
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import Markup

from cnndsl import limits
from cnndsl.analysis import costs
from cnndsl.data.batches import Batches
from cnndsl.data.inputs import built_in_sample, find_inputs
from cnndsl.data.ranges import check_range
from cnndsl.errors import DataError, Error, LimitError
from cnndsl.files import PathLike, write_text
from cnndsl.language.diagnostics import printable
from cnndsl.ops import Array
from cnndsl.prediction import is_untrained
from cnndsl.runtime.runner import Runner
from cnndsl.views.drawing.graph import graph_scene
from cnndsl.views.drawing.outline import every_layer, with_outputs
from cnndsl.views.drawing.svg import as_svg
from cnndsl.views.explain.classes import top_classes
from cnndsl.views.explain.layers import describe_layers
from cnndsl.views.explain.listing import Listing
from cnndsl.views.explain.store import Store, channel_counts, photo

_SCRIPTS = ("numbers.js", "maps.js", "arithmetic.js", "panels.js", "page.js")


def explain(runner: Runner, path: PathLike, image: PathLike | None = None) -> None:
    """Write the page for an image or an array file; with neither, for the built-in sample."""
    network = runner.network
    check_page_name(path)
    if len(network.nodes) > limits.EXPLAINED_LAYERS:
        raise LimitError(
            f"{network.source.name} has {len(network.nodes):,} layers, "
            f"and a page holds {limits.EXPLAINED_LAYERS:,}"
        )
    counts = channel_counts(network)
    name, sample, from_picture = _sample(runner, image)
    check_range(sample, runner.metadata.value_range, name)
    values = _activations(runner, sample)
    if is_untrained(runner):
        logging.getLogger("cnndsl").warning("the network is untrained, so the page names no class")

    store, listing = Store(), Listing(network)
    data = {
        "photo": photo(sample[0], (0, 255) if from_picture else None),
        "layers": describe_layers(runner, values, counts, listing, store),
        "classes": top_classes(runner, name, sample, values, store),
    }
    folder = files(__package__) / "page"
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(
        (folder / "page.html").read_text("utf-8")
    )
    diagram = graph_scene(with_outputs(every_layer(network), network), "down", wrap=False)
    page = template.render(
        title=printable(Path(network.source.name).name),
        image_name=printable(name),
        shapes=costs.shapes(network).replace("x", "×"),
        params=costs.total(network, "params"),
        backend=runner.backend.name,
        untrained=is_untrained(runner),
        diagram=Markup(as_svg(diagram)),
        diagram_width=round(diagram.frame()[1].real),
        sources=listing.files(),
        data=data,
        numbers=store.encoded(),
        style=Markup((folder / "page.css").read_text("utf-8")),
        script=Markup("\n".join((folder / each).read_text("utf-8") for each in _SCRIPTS)),
    )
    write_text(path, page)


def check_page_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise Error(f"cannot write a page as {path}", "end its name in .html")


def _activations(runner: Runner, sample: Array) -> dict[str, Array]:
    """Unlike `runner.activations`, this lets go of its buffers and packed weights."""
    traced = runner.trace()
    run = runner.compile(traced.program(list(traced.activations.values())))
    outputs = run(*runner.as_batches([sample]))
    return {layer: each[0] for layer, each in zip(traced.activations, outputs, strict=True)}


def _sample(runner: Runner, image: PathLike | None) -> tuple[str, Array, bool]:
    """A name, a batch of one, and whether it was read from a picture."""
    shape, metadata = runner.input_shape, runner.metadata
    if image is None:
        return "the built-in sample", built_in_sample(shape, metadata.value_range)[None], False
    inputs = find_inputs([image])
    batches = Batches(inputs[:1], runner.input_shapes, [metadata.fitting], 1)
    if not batches.count:
        raise DataError(f"{image} holds no sample")
    first = next(iter(batches))
    if first.faults:
        raise first.faults[0]
    if len(inputs) > 1 or batches.count > 1:
        logging.getLogger("cnndsl").info("the page shows the first sample, %s", first.sources[0])
    return Path(first.sources[0]).name, first.values[0], isinstance(inputs[0], str)
