"""A run's data: the training set, and the validation and test sets that are never trained on."""

import logging
import os
from dataclasses import dataclass, replace
from typing import Any

from cnndsl.data.copies import copies_in
from cnndsl.data.dataset import Dataset
from cnndsl.data.streams import Stream, is_stream
from cnndsl.errors import Error
from cnndsl.training.batches import stand_in
from cnndsl.training.settings import HELD_OUT, Settings
from cnndsl.training.sources import Reader


def is_data(validation: Any) -> bool:
    """As opposed to a share of the training set."""
    is_whole = isinstance(validation, Dataset | str | os.PathLike | tuple | list)
    return is_whole or is_stream(validation)


@dataclass(frozen=True)
class Parts:
    reader: Reader
    stream: Stream | None  # the user's own batches, for which `training` stands in
    training: Dataset
    held: Dataset | None
    test: Dataset | None
    wants_some: bool  # whether to hold out a share if there is neither of those

    @staticmethod
    def read(
        reader: Reader,
        stream: Stream | None,
        x: Any,
        y: Any,
        validation: Any,
        test: Any,
        has_share: bool,
    ) -> "Parts":
        """As `fit` takes them. With a share to hold out, the data's own part is not read."""
        data = stand_in(stream, reader) if stream else reader.read(x, y, "train")
        reader = reader.settled_by(data)
        wanted = validation if is_data(validation) else not has_share
        return Parts(reader, stream, *_sets(reader, data, wanted, test), validation is True)

    def suited(self, settings: Settings) -> Settings:
        """With the share of the training set that is still to be held out."""
        if self.held is not None:
            return replace(settings, validation=0)
        if self.stream and (settings.validation or self.wants_some):
            raise Error(
                "no share of your own batches can be held out", "give `validation` its own data"
            )
        if self.wants_some and self.test is None:
            return replace(settings, validation=HELD_OUT)
        return settings


def _sets(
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
