"""What a library's caller must know of its inputs and outputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from cnndsl import Model, Output
from cnndsl.data.fitting import BORDER, Fitting
from cnndsl.ops import Shape, index_inputs

_AXES = ("channels", "length channels", "height width channels", "depth height width channels")
_RESIZING = {
    "stretch": "stretched to this size",
    "crop": "scaled to cover this size, and cut from the centre",
    "letterbox": f"scaled to fit this size, and centred on a grey of {BORDER}",
}


@dataclass(frozen=True)
class Port:
    """An input or an output. Its name, notes and classes hold users' text, as yet unescaped."""

    name: str
    shape: Shape  # of one sample
    notes: tuple[str, ...]
    classes: tuple[str, ...] = ()
    activation: str | None = None  # the softmax or sigmoid that it ends in
    fitting: Fitting | None = None
    value_range: tuple[float, float] | None = None

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def axes(self) -> dict[str, int]:
        names = _AXES[len(self.shape) - 1].split() if len(self.shape) <= len(_AXES) else ()
        return dict(zip(names, self.shape, strict=False))  # a `reshape` may give more, unnamed


def inputs_of(model: Model) -> Iterator[Port]:
    traced = model.trace()
    counts = index_inputs(traced.program())
    for (name, shape), stored in zip(
        model.input_shapes.items(), model.metadata.inputs, strict=True
    ):
        fitting, notes = stored.fitting, []
        if count := counts.get(traced.inputs[name]):
            notes.append(f"Indices: whole numbers from 0 to {count - 1}, as floats.")
        elif stored.value_range:
            notes.append("Values from {:g} to {:g}, as in training.".format(*stored.value_range))
        else:
            pixels = " `cnndsl run` gives pixels as 0 to 255." * (len(shape) == 3)
            notes.append(f"The weights record no range for its values.{pixels}")
        if model.network.nodes[name].standardizes or stored.mean or stored.std:
            notes.append("Do not normalise them: the library applies the mean and deviation.")
        if len(shape) == 3 and not count:
            if shape[-1] == 3:
                order = (fitting.order or "rgb").upper()
                notes.append(f"`cnndsl run` gives colours in the order {order}.")
            is_cut = fitting.crop_fraction < 1 and fitting.mode != "letterbox"
            kept = f", keeping {fitting.crop_fraction:g} of it" * is_cut
            how = f"{fitting.interpolation}, {'with' if fitting.antialias else 'no'} antialiasing"
            notes.append(f"A picture is {_RESIZING[fitting.mode]}{kept} ({how}).")
            if shape[-1] in (1, 3):
                notes.append(f"Transparent pixels lie on the grey level {fitting.background}.")
        if fitting.sample_rate:
            notes.append(f"Sound is sampled at {fitting.sample_rate} Hz.")
        notes += [f"Column {at}: {column}" for at, column in enumerate(fitting.columns or ())]
        yield Port(name, shape, tuple(notes), fitting=fitting, value_range=stored.value_range)


def outputs_of(model: Model) -> Iterator[Port]:
    for output, stored in zip(Output.all_of(model.network), model.metadata.outputs, strict=True):
        task = model.registry.tasks.get(stored.task or "")
        meaning = task(output, stored.classes, stored.settings).meaning if task else ""
        ending = output.activation or "softmax or sigmoid"
        note = meaning or f"It {'ends in a' if output.activation else 'has no final'} {ending}."
        yield Port(output.name, output.shape, (note,), stored.classes or (), output.activation)
