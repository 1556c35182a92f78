"""What the values in masks stand for. Training decides it, and the weights hold it.

A coding is a JSON object, and each of its keys is optional:

- `ignore`: the value whose positions count in no loss and no score;
- `threshold`: the level from which a soft mask is white;
- `palette`: the colour behind each value of masks that have a palette;
- `values`: the value of each class, where the classes were given other names.
"""

import colorsys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from cnndsl.data.arrays import Array
from cnndsl.data.targets import Targets
from cnndsl.errors import DataError, Error, listed

Coding = Mapping[str, Any]
CODING_KEYS = ("ignore", "threshold", "palette", "values")
_VOID, _NONE, _THRESHOLD = "255", "none", 128


def ignored_name(given: Any) -> str | None:
    """The setting `ignore`, as a class would be named."""
    if given is None or given is False:
        return _NONE if given is False else None
    name = str(given).lower()
    if isinstance(given, Integral | str) and name.removeprefix("-").isdecimal():
        return str(int(name))
    if name == _NONE or (len(name) == 7 and name[0] == "#"):
        return name
    raise Error(
        f"`ignore` must be a whole number, a colour such as #e0e0c0, or none, not {given!r}"
    )


def as_taught(
    masks: Targets, known: Sequence[str], taught: Coding, ignore: str | None, scores: int
) -> Targets:
    """Masks as an output that has the classes `known`, and the coding `taught`, takes them."""
    values = tuple(taught.get("values", known))
    is_known = set(masks.classes) <= set(values)
    is_grey = all(name.isdecimal() for name in masks.classes)
    if not is_known and (
        masks.is_soft or ("threshold" in taught and _VOID in masks.classes and is_grey)
    ):
        levels = ["0" if int(name) < _THRESHOLD else _VOID for name in masks.classes]
        masks = _recoded(masks, levels, threshold=_THRESHOLD)
    if ignore is None and "ignore" in taught:
        ignore = str(taught["ignore"])
    elif ignore is None and not is_known and _has_void(masks.classes, scores):
        _refuse_two_whites(masks)
        ignore = _VOID
    if ignore not in (None, _NONE):
        kept = [None if name == ignore else name for name in masks.classes]
        masks = _recoded(masks, kept, ignore=ignore if ignore[0] == "#" else int(ignore))
    masks = _by_colour(masks, values, taught.get("palette", {}))
    if not set(masks.classes) <= set(values):
        return masks
    coding = {key: taught[key] for key in CODING_KEYS[1:] if key in taught}
    own = {key: it for key, it in masks.coding.items() if key != "palette"}
    return replace(masks.with_classes(values), classes=tuple(known), coding=coding | own)


def _has_void(classes: Sequence[str], scores: int) -> bool:
    """255 is void beside the numbers of classes, and white beside greys such as 0 and 128."""
    others = [int(name) for name in classes if name != _VOID and name.isdecimal()]
    if len(others) < 2 or len(others) != len(classes) - 1 or _VOID not in classes:
        return False
    return max(others) < int(_VOID) and (max(others) < scores or 1 in np.diff(sorted(others)))


def _refuse_two_whites(masks: Targets) -> None:
    """One program saves a two-class mask as 0 and 1, and another as 0 and 255."""
    if set(masks.classes) != {"0", "1", _VOID}:
        return
    both = [masks.classes.index(name) for name in ("1", _VOID)]
    if not any(np.isin(both, masks.batch([at])).all() for at in range(len(masks))):
        raise DataError(
            f"some masks of {masks.source} hold 1 and others 255, and none holds both, so 255 may "
            "be the object or may be void",
            "save all the objects with one value; or if 255 is void, pass `--ignore 255`",
        )


def _are_colours(names: Sequence[str]) -> bool:
    """Whether they name colours and greys, as against numbers of classes."""
    return _VOID in names or any(name[:1] == "#" for name in names)


def _by_colour(masks: Targets, values: Sequence[str], palette: Mapping[str, str]) -> Targets:
    """A colour keeps the class that it had in training, whatever its place in a palette."""
    own = masks.coding.get("palette", {})
    theirs = palette or ({name: name for name in values} if _are_colours(values) else {})
    value_of = {colour: name for name, colour in theirs.items()}
    if len(value_of) < len(theirs) or not (own or _are_colours(masks.classes)):
        return masks
    found = [value_of.get(own.get(name, name)) for name in masks.classes]
    return masks if None in found else _recoded(masks, found, palette=palette)


def require_same_colours(masks: Targets, taught: Coding) -> None:
    """Masks can be matched by colour or by index, unless their palette fits neither."""
    palette, own = taught.get("palette", {}), masks.coding.get("palette", {})
    value_of = {colour: name for name, colour in palette.items()}
    moved = [it for name, it in own.items() if it in value_of and palette.get(name) != it]
    void = str(taught.get("ignore", _VOID))
    if moved and (new := [it for name, it in own.items() if it not in value_of and name != void]):
        raise DataError(
            f"the masks of {masks.source} have their palette in another order than the training "
            f"masks, and colours that those lack: {listed(new)}",
            "save all the masks with one palette",
        )


def _recoded(masks: Targets, names: Sequence[str | None], **coding: Any) -> Targets:
    """Each class under a new name, or left out. The old values remain, for a regression."""
    classes = tuple(dict.fromkeys(name for name in names if name is not None))
    if not classes:
        raise DataError(f"the masks of {masks.source} hold only the value that is ignored")
    places = {name: at for at, name in enumerate(classes)}
    is_numbered = all(name.removeprefix("-").isdecimal() for name in masks.classes)
    amounts = masks.as_values().lookup if is_numbered else None
    masks = masks.relabelled(np.array([places.get(name or "", -1) for name in names]), classes)
    return replace(masks, amounts=amounts, coding={**masks.coding, **coding})


def written_values(classes: Sequence[str], coding: Coding) -> Array:
    """The number that stands for each class in a mask: as it was taught, or else its place."""
    names = coding.get("values", classes)
    is_numbered = all(name.removeprefix("-").isdecimal() for name in names)
    return np.array([int(name) for name in names]) if is_numbered else np.arange(len(names))


def written_colours(classes: Sequence[str], coding: Coding) -> dict[int, str]:
    """The colours that were taught, as `#rrggbb`, by the number that `written_values` gives."""
    names, palette = coding.get("values", classes), coding.get("palette", {})
    are_colours, colours = _are_colours(names), {}
    for number, name in zip(written_values(classes, coding).tolist(), names, strict=True):
        colour = palette.get(name, name if are_colours else "")
        if colour[:1] == "#" or (colour.isdecimal() and int(colour) < 256):
            colours[number] = colour if colour[0] == "#" else "#" + f"{int(colour):02x}" * 3
    return colours


def mask_colours(
    classes: Sequence[str], coding: Coding, numbers: Iterable[int], greys: bool = True
) -> dict[int, tuple[int, ...]]:
    """Red, green and blue for each number in a mask: as taught, or else black for 0 and a hue.

    Without `greys`, masks that were taught in greys alone get hues too.
    """
    taught = {
        at: tuple(bytes.fromhex(it[1:])) for at, it in written_colours(classes, coding).items()
    }
    if not greys and all(len(set(it)) == 1 for it in taught.values()):
        taught = {}
    # Steps of the golden ratio keep neighbouring classes far apart in hue.
    hues = {at: colorsys.hsv_to_rgb(at * 0.618 % 1, 0.7, 255 * bool(at)) for at in numbers}
    return {at: taught.get(at, tuple(map(round, hue))) for at, hue in hues.items()}
