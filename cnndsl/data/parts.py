"""The parts of a data set: one to train on, and those that are held out."""

import re
from collections.abc import Collection

from cnndsl.errors import DataError

PART_NAMES = {
    "train": ("train", "training"),
    "validation": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing", "eval", "evaluation", "holdout", "heldout"),
}
PART_BY_WORD = {word: part for part, words in PART_NAMES.items() for word in words}
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W_]")
_STAND_INS = {"train": (), "validation": ("test", "train"), "test": ("validation", "train")}


def part_and_rest(name: str) -> tuple[str | None, str]:
    """The part that a word of `name` stands for, and its other words: `seg` for `seg_train`."""
    words = [word.lower() for word in _WORDS.findall(re.sub("(?i)(set|annot|data)$", r"_\1", name))]
    for at, word in enumerate(words):
        if word in PART_BY_WORD:
            return PART_BY_WORD[word], "".join(words[:at] + words[at + 1 :])
    return None, "".join(words)


def part_called(name: str) -> str | None:
    return part_and_rest(name)[0]


def chosen_part(held: Collection[str], wanted: str, source: object) -> str:
    """Which of the parts that `source` holds is read for `wanted`. A lone one serves for all."""
    if wanted not in PART_NAMES:
        raise DataError(f"there is no part {wanted!r}", f"the parts are {', '.join(PART_NAMES)}")
    for part in (wanted, *_STAND_INS[wanted], *(held if len(held) == 1 else ())):
        if part in held:
            return part
    raise DataError(
        f"{source} has a validation part and a test part, but none to train on",
        "name the training part `train`",
    )


def stand_in_notes(held: Collection[str], wanted: str, source: object) -> tuple[str, ...]:
    if wanted in held or set(held) <= {"train"}:
        return ()
    return (
        f"{source} has no {wanted} part, so its {chosen_part(held, wanted, source)} part is used",
    )
