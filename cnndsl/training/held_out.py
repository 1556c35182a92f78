"""The validation and test sets of a run, which are never trained on."""

import logging
from dataclasses import replace
from typing import Any

from cnndsl.data.copies import copies_in
from cnndsl.data.dataset import Dataset
from cnndsl.training.sources import Reader


def held_out_sets(
    reader: Reader, data: Dataset, validation: Any, test: Any
) -> tuple[Dataset, Dataset | None, Dataset | None]:
    """The training set with the notes of all three, the validation set and the test set.

    Each of `validation` and `test` is as `Reader.held_out` takes it.
    """
    held = reader.held_out(validation, data, "validation")
    testing = reader.held_out(test, data, "test")
    notes = []
    if test is True and testing is None:
        testing = held if validation is True else reader.held_out(True, data, "validation")
        if testing is not None:
            notes.append(f"there is no test set, so the result is measured on {testing.source}")
    else:
        given = {"validation": validation, "test": test}
        parts = reader.parts_beside(data)
        unused = [it for it in given if given[it] is not True and {"train", it} <= parts]
        notes += [f"the {part} part of {data.path} is not used" for part in unused]
    others = [each for each in dict.fromkeys((held, testing)) if each is not None]
    for each in others:
        if copies := copies_in(each, data):
            logging.getLogger("cnndsl").warning(
                f"{len(copies):,} of the {len(each):,} held-out samples, such as "
                f"{each.name(copies[0])}, are copies of training samples, which inflates scores"
            )
    notes = [*data.notes, *(note for each in others for note in each.notes), *notes]
    return replace(data, notes=tuple(dict.fromkeys(notes))), held, testing
