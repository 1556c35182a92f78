"""A Model: a network with its weights, and all that the Python API does with one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import index
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cnndsl.errors import Error, require_whole
from cnndsl.files import Ledger, PathLike, as_path, note_read, require_writable
from cnndsl.frontend.input_shapes import GivenShapes
from cnndsl.language.diagnostics import Source
from cnndsl.ops import Shape
from cnndsl.plugging.backend import DEFAULT_BACKEND, Library, Options
from cnndsl.plugging.registry import Registry, installed
from cnndsl.runtime.pairing import WeightsArgument, network_and_weights
from cnndsl.runtime.precision import note_if_unused
from cnndsl.runtime.runner import Batches, Runner
from cnndsl.weights import Weights, initial_weights

if TYPE_CHECKING:
    import networkx

    from cnndsl.prediction import Prediction
    from cnndsl.quantizing import Report
    from cnndsl.training.history import History
    from cnndsl.training.results import Evaluation
    from cnndsl.views.drawing import Depth, Style
    from cnndsl.views.drawing.scene import Direction
    from cnndsl.views.drawing.text import Font
    from cnndsl.views.summary import Summary

# One shape, or for several inputs a shape by label.
ShapeArgument = Sequence[int] | Mapping[str, Sequence[int]] | None


class Model(Runner):
    """Methods import what they need, to keep start-up short."""

    report: Report | None = None  # of the `quantize` that made it

    def __repr__(self) -> str:
        state = "trained" if self.metadata.trained else "untrained"
        params = sum(node.params for node in self.network)
        return f"<Model {self.network.source.name}: {params:,} parameters, {state}>"

    def __reduce__(self) -> tuple[Any, ...]:
        parts = (self.network.source, self.input_shapes, self.weights, self.registry)
        return _rebuild, (*parts, self.backend.name, self.options)

    @property
    def graph(self) -> networkx.DiGraph[str]:
        return self.network.graph

    @property
    def source(self) -> str:
        """The network's text, with any head that `fit` has resized."""
        return self.network.source.text

    def with_weights(self, weights: Mapping[str, ArrayLike]) -> Model:
        """A model with these weights. A plain mapping keeps this model's preprocessing."""
        if not isinstance(weights, Weights):
            weights = Weights(weights, replace(self.metadata, trained=True, pretrained=()))
        backend = self.backend.name
        return Model(self.network, weights, self.registry, backend, self.options, self.ledger)

    def save(self, path: PathLike) -> None:
        self.weights.save(path)

    def predict(
        self,
        paths: Any,
        top: int = 5,
        *,
        confidence: float | None = None,
        full_size: bool | None = None,
        tta: bool = False,
    ) -> list[Prediction]:
        """Each sample's answer, such as its likeliest classes, for files, folders or arrays."""
        from cnndsl.prediction import predict

        with self.ledger.until_next().open():
            return predict(self, paths, top, confidence, full_size, tta)

    def gradient(
        self, batch: Batches, *others: ArrayLike, output: Any = None, layer: str | None = None
    ) -> Any:
        """Saliency: how a class's score, by default each sample's highest, follows the input."""
        from cnndsl.runtime.gradient import Gradient

        name = layer or self.network.outputs[0]
        self.require_layer(name)
        gradient = self.cached((Gradient, name), lambda: Gradient(self, name))
        found = gradient(self.as_batches((batch, *others)), output)
        return found if found[1:] else found[0]

    def fit(self, x: Any, y: Any = None, **settings: Any) -> History:
        """Train on arrays, batches, or the data set at a path. Changes this model's weights."""
        from cnndsl.training import fit
        from cnndsl.views.progress import Progress

        with self.ledger.open():
            progress = Progress(settings.pop("verbose", None), settings.pop("preview", None))
            return fit(self, x, y, watcher=settings.pop("watcher", progress), **settings)

    def evaluate(self, x: Any, y: Any = None, **settings: Any) -> Evaluation:
        """Accuracy, per-class results and the confusion matrix."""
        from cnndsl.training import evaluate

        with self.ledger.open():
            return evaluate(self, x, y, **settings)

    def quantize(self, x: Any, y: Any = None, **settings: Any) -> Model:
        """A model that runs as int8, calibrated on arrays or a path. It has a `report`."""
        from cnndsl.quantizing import quantize

        with self.ledger.open():
            weights, report = quantize(self, x, y, **settings)
        options = replace(self.options, precision=None)
        model = Model(self.network, weights, self.registry, self.backend.name, options, self.ledger)
        model.report = report
        return model

    def summary(
        self, formulas: bool = False, *, depth: int | None = None, data: Any = None
    ) -> Summary:
        """Blocks open `depth` levels down. `data`, as for `predict`, adds each row's statistics."""
        from cnndsl.prediction import inputs_for
        from cnndsl.runtime.statistics import measure
        from cnndsl.views.summary import summarize

        if not isinstance(formulas, int | np.bool_ | None):
            raise Error(f"`formulas` must be True or False, not {formulas!r:.60}")
        if depth is not None:
            require_whole("depth", depth, 0)
        with self.ledger.until_next().open():
            measured = None if data is None else measure(self, inputs_for(self, data))
        return summarize(self.network, formulas, depth, measured)

    def draw(
        self,
        path: PathLike,
        style: Style = "graph",
        depth: Depth = None,
        direction: Direction | None = None,
        *,
        width: str | None = None,
        font: Font = "sans",
        legend: bool = False,
        colors: Mapping[str, str] | None = None,
        hide: str | Sequence[str] = (),
        image: Any = None,
    ) -> None:
        """Write a figure as SVG, PNG, PDF, TikZ or DOT, laid out for a `width` such as "8.5cm".

        Volumes show an `image` and its feature maps. Several inputs take a tuple or a dict.
        """
        from cnndsl.views.drawing import check_settings, draw
        from cnndsl.views.drawing.look import chosen_look

        look = chosen_look(width, font, legend, colors, hide)
        check_settings(as_path(path), style, depth, direction, look, image is not None)
        with self.ledger.open():
            if image is not None:
                from cnndsl.views.faces import face_pictures

                given = image if isinstance(image, tuple) else (image,)
                look = replace(look, pictures=face_pictures(self, given))
            draw(self.network, as_path(path), style, depth, direction, look)

    def explain(
        self, path: PathLike, image: Any = None, *others: Any, at: int | None = None
    ) -> None:
        """Write the interactive page, for a file or array for each input: in order, or by label.

        `at` is the middle of the stretch that is shown of a long signal or a deep volume.
        """
        from cnndsl.views.explain import explain

        with self.ledger.open():
            explain(self, as_path(path), others if image is None else (image, *others), at)

    def export(self, path: PathLike) -> None:
        """Write the model in the format that the file's suffix names, such as `.onnx`."""
        formats = [each for each in self.registry.formats.values() if each.write_model]
        for each in formats:
            if each.write_model and as_path(path).suffix.lower() in each.suffixes:
                with self.ledger.open():
                    require_writable(path)
                    return each.write_model(self, Path(path))
        suffixes = ", ".join(suffix for each in formats for suffix in each.suffixes)
        raise Error(f"no installed format writes {path}", f"use one of these suffixes: {suffixes}")

    def compile_library(
        self, path: PathLike, target: str = "native", batch_size: int | None = None
    ) -> Library:
        """Write the model with its kernels, as `libnet.so`, `net.o` or `net.wasm`.

        It is tuned for this model's threads, and to take up to `batch_size` samples together.
        """
        if not self.backend.compile_library:
            raise Error(f"the {self.backend.name} backend writes no library", "use the default one")
        if not isinstance(target, str):
            raise Error(f'`target` must be a name such as "x86-64-v3", not {target!r:.60}')
        if batch_size is not None:
            require_whole("batch_size", batch_size, 1)
        with self.ledger.open():
            require_writable(as_path(path))
            return self.backend.compile_library(self, as_path(path), target, batch_size)

    def to_torch(self) -> Any:
        """A trainable `torch.nn.Module`."""
        convert = self.registry.formats.named("torch").convert
        assert convert
        return convert(self)

    def _repr_svg_(self) -> str:
        from cnndsl.views.drawing import to_svg

        return to_svg(self.network)


def assemble(
    source: Source,
    weights: WeightsArgument = None,
    backend: str = DEFAULT_BACKEND,
    options: Options | None = None,
    input_shape: ShapeArgument = None,
    seed: int = 0,
    registry: Registry | None = None,
    data_shape: Shape | None = None,
) -> Model:
    """Build a model. `data_shape` applies if nothing else gives an input shape."""
    registry = checked_registry(registry)
    require_whole("seed", seed, 0)
    with (ledger := Ledger()).open():
        network, found = network_and_weights(
            source, weights, _as_shape(input_shape), registry, data_shape
        )
        note_read(registry.files)
        note_read([*filter(None, [source.path]), *network.source.used], "network")
    stored = initial_weights(network, seed) if found is None else found
    if stored.metadata.pretrained and not stored.description:  # it holds only those parts
        stored = Weights({**initial_weights(network, seed), **stored}, stored.metadata)
    model = Model(network, stored, registry, backend, options, ledger)
    note_if_unused(model.backend, model.options)
    return model


def checked_registry(registry: Registry | None) -> Registry:
    if not isinstance(registry, Registry | None):
        raise Error(f"`registry` must be a cnndsl.Registry, not {registry!r:.60}")
    return installed() if registry is None else registry


def _as_shape(shape: ShapeArgument) -> GivenShapes | None:
    try:
        if isinstance(shape, Mapping):
            return {name: tuple(map(index, sizes)) for name, sizes in shape.items()}
        return None if shape is None else tuple(map(index, shape))
    except TypeError:
        raise Error(
            f"`input_shape` must be whole numbers, as in (28, 28, 1), not {shape!r}"
        ) from None


def _rebuild(
    source: Source,
    shape: GivenShapes,
    weights: Weights,
    registry: Registry,
    backend: str,
    options: Options,
) -> Model:
    return assemble(source, weights, backend, options, shape, registry=registry)
