"""Walks the sections in order, and gives the network's text with its weights."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cnndsl import Metadata, Registry, Weights, limits
from cnndsl.data.fitting import Fitting
from cnndsl.errors import Error, LimitError, ShapeError, did_you_mean
from cnndsl.importing import (
    GivenShapes,
    Stage,
    Stages,
    simplify,
    whole_shape,
    write_network,
    write_source,
)
from cnndsl.ops import Shape
from cnndsl_plugins.darknet.config import Section, read_sections
from cnndsl_plugins.darknet.heads import HEADS, head
from cnndsl_plugins.darknet.layers import LAYERS
from cnndsl_plugins.darknet.net import Net
from cnndsl_plugins.darknet.weights_file import WeightsFile

# Options that act only in training, or only on how Darknet itself runs.
_OF_ANY_SECTION = """burnin_update clip dont_update dontsave learning_rate onlyforward smooth
    stopbackward stream train_only_bn wait_stream"""
_OF_A_HEAD = """absolute beta_nms bias_match class_scale cls_normalizer coord_scale
    counters_per_class delta_normalizer dets_for_show dets_for_track focal_loss ignore_thresh
    iou_loss iou_normalizer iou_thresh iou_thresh_kind jitter label_smooth_eps mask_scale max
    max_delta noobject_scale obj_normalizer object_scale objectness_smooth random rescore resize
    show_details sim_thresh thresh track_ciou_norm track_history_size truth_thresh uc_normalizer"""
_HARMLESS = {
    **dict.fromkeys(HEADS, _OF_A_HEAD),
    "convolutional": "assisted_excitation dot grad_centr",
    "softmax": "noloss",
    "dropout": "dropblock dropblock_size_abs dropblock_size_rel",
    "cost": "noobj ratio scale thresh type",
}


def read_model(
    path: Path, input_shape: GivenShapes | None, weights: Path | None, classes: Sequence[str]
) -> tuple[str, Weights | None]:
    if path.suffix.lower() == ".weights":
        help = f"import its network: `cnndsl import {path.stem}.cfg --weights {path.name}`"
        raise Error(f"{path} holds Darknet's weights, which do not say what the layers are", help)
    sections = read_sections(path)
    if len(sections) < 2 or sections[0].kind != "net":
        raise Error(f"{path} is not a Darknet network, which has `[net]` and then its layers")
    top, *layers = sections
    top.only(time_steps=1)
    stages = Stages(Registry().layers)
    # Darknet's pixels run from 0 to 1.
    image = stages.add_input("input", _input_shape(top, input_shape), std=255.0)
    net = Net(stages, WeightsFile(weights), image)
    heads = [found for section in layers if (found := _add(net, section))]
    net.weights.check(path)

    metadata = Metadata().with_input(value_range=(0, 255))
    if heads:
        if len({each.shape[-1] for each in heads}) > 1:
            raise Error(f"the heads of {path} differ in `classes`")
        stages.add_output("boxes", net.add("concat", *heads, axis=0) if heads[1:] else heads[0])
        fitting = Fitting("letterbox" if top.flag("letter_box") else "stretch", antialias=False)
        names = _names(classes, heads[0].shape[-1] - 4, path)
        metadata = metadata.with_output(task="darknet", classes=names, settings={"numbered": True})
        metadata = metadata.with_input(fitting=fitting)
    if last := net.outputs[-1]:
        names = _names(classes, last.shape[-1], path)
        metadata = metadata.with_output(len(stages.outputs), classes=names)
        stages.add_output("output", last)
        if last.kind == "softmax" and not heads:  # Darknet gives a classifier the photo's centre
            metadata = metadata.with_input(fitting=Fitting("crop", antialias=False))
    _note_unused(net, layers)
    try:
        simplify(stages)
        if weights is None:
            return write_source(stages, str(path)), None
        return write_network(stages, str(path), metadata)
    except Error as error:
        raise Error(f"cannot import {path}: {error.message}", error.help) from error


def _input_shape(top: Section, given: GivenShapes | None) -> Shape:
    if isinstance(given, Mapping):
        raise Error("a Darknet network's one input has no name", "write `--input-shape HxWxC`")
    if given is None:
        return top.integer("height"), top.integer("width"), top.integer("channels")
    return whole_shape((*given, top.integer("channels")) if len(given) == 2 else given, 2)


def _add(net: Net, section: Section) -> Stage | None:
    """Add a section's stages. A head gives its own."""
    found, output = None, None
    if section.kind not in (*LAYERS, *HEADS):
        known = sorted((*LAYERS, *HEADS))
        help = did_you_mean(f"[{section.kind:.60}]", [f"[{each}]" for each in known])
        help = help or f"these are read: {', '.join(known)}"
        raise section.error("is not supported", help=help)
    section.only(dontload=0, dontloadscales=0, numload=0)
    try:
        if section.kind in HEADS:
            found = head(net, section)
        else:
            output = LAYERS[section.kind](net, section)
    except (ShapeError, LimitError) as error:
        raise section.error(f"does not fit: {error.message}") from error
    if len(net.stages.inner) > limits.LAYERS:
        raise section.error(f"brings the network past the limit of {limits.LAYERS:,} layers")
    section.finish(f"{_OF_ANY_SECTION} {_HARMLESS.get(section.kind, '')}".split())
    net.outputs.append(output)
    return found


def _names(classes: Sequence[str], count: int, path: Path) -> tuple[str, ...] | None:
    if classes and len(classes) != count:
        raise Error(
            f"`--classes` gives {len(classes):,} names, but {path} has {count:,} classes",
            "give one name on each line, in the order of the classes",
        )
    return tuple(classes) or None


def _note_unused(net: Net, layers: list[Section]) -> None:
    used = {None, net.input, *net.stages.live()}
    unused = (each for each, stage in zip(layers, net.outputs, strict=True) if stage not in used)
    if lines := [str(each.line) for each in unused]:
        listed = ", ".join(lines[:8]) + ", …" * (len(lines) > 8)
        net.stages.notes.append(f"Sections that no output reads are left out: see line {listed}.")
