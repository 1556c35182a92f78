"""The files that `cnndsl train` writes, and what it says along the way."""

import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cnndsl.cli.options import require_suffix
from cnndsl.cli.request import ModelRequest
from cnndsl.cli.terminal import note_written
from cnndsl.errors import Error, FileError
from cnndsl.files import require_writable, writing
from cnndsl.files.temporary import locked, temporary
from cnndsl.language.diagnostics import Source
from cnndsl.network.network import Network
from cnndsl.runtime.runner import Runner
from cnndsl.training import Diverged, History
from cnndsl.training.head_resizing import moved, rebuilt
from cnndsl.training.history import is_history
from cnndsl.training.state import TrainingState, is_checkpoint
from cnndsl.views.progress import Progress
from cnndsl.weights import read_weights


@dataclass
class Destination:
    """The user names the weights and the pictures. The other files are side effects."""

    weights: Path
    plot: Path | None
    preview: Path | None
    overwrite: bool
    changed: Source | None = None  # the network, if its head was resized
    history_is_saved: bool = True

    def __post_init__(self) -> None:
        require_suffix(self.weights, ".safetensors")
        self.checkpoint = self.weights.with_suffix(".checkpoint")
        self.history = self.weights.with_suffix(".history.csv")
        self.network = self.weights.with_suffix(".cnn")  # there it picks up these weights

    @contextmanager
    def reserved(self) -> Iterator[None]:
        with locked(self.weights), locked(self.checkpoint):
            yield

    def check(self) -> None:
        """Before the data is read, to stop early, and again when all of its files are known."""
        require_writable(self.weights, "weights")
        require_writable(self.history, made_by_us=is_history)
        require_writable(self.checkpoint, "checkpoint", made_by_us=is_checkpoint)
        for picture in filter(None, (self.plot, self.preview)):
            require_writable(picture)

    def claim(self, resume: bool) -> bool:
        """Refuse to lose earlier work unasked. Tells whether there is a run to continue."""
        self.check()
        at_risk = self.weights.exists() and not self.overwrite
        if resume and self.checkpoint.exists():
            if at_risk and not TrainingState.read(self.checkpoint).made(read_weights(self.weights)):
                raise Error(
                    f"{self.weights} did not come from the run in {self.checkpoint}",
                    "move it away, or pass --overwrite as well",
                )
            return True
        try:
            require_writable(self.weights, "weights", overwrite=self.overwrite)
        except FileError as error:
            error.message += f", and there is no {self.checkpoint} to resume" if resume else ""
            raise
        if self.checkpoint.exists() and not self.overwrite:
            run = TrainingState.read(self.checkpoint)
            if run.started and not run.finished:
                raise Error(
                    f"{self.checkpoint} holds an unfinished run",
                    "pass --resume to continue it, or --overwrite to start again",
                )
        if resume:
            logging.getLogger("cnndsl").info("there is no %s, so a new run starts", self.checkpoint)
        return False

    @contextmanager
    def restored_on_divergence(self) -> Iterator[None]:
        """Weights that a failed run leaves as they were keep their history and checkpoint too."""
        old = [self.history, self.checkpoint] if self.weights.exists() else []
        spares = {path: path.with_name(f".{path.name}.old") for path in old}
        with ExitStack() as stack:
            for path, spare in spares.items():
                stack.enter_context(temporary(spare))
                if path.exists():
                    with writing(spare) as draft:
                        shutil.copy2(path, draft)
            try:
                yield
            except Diverged:
                for path, spare in spares.items():
                    with suppress(OSError):
                        spare.replace(path) if spare.exists() else path.unlink()
                raise

    def claim_network(self, changed: Source, original: Source) -> None:
        """An earlier run's network differs from this one's only in the size of its head."""
        if original.path and self.network.exists() and self.network.samefile(original.path):
            raise Error(
                f"the data has other classes than {original.name} has outputs, so its head must "
                "change",
                "name the new model with -o, as in `-o tuned.safetensors`; its .cnn is written too",
            )
        self.changed = moved(changed, self.network)
        before = moved(original, self.network).text
        pieces = zip(*(re.split(r"(\d+)", it) for it in (before, self.changed.text)), strict=True)
        pattern = "".join(re.escape(old) if old == new else r"\d+" for old, new in pieces)
        found = self.network.read_text("utf-8", "replace") if self.network.is_file() else None
        require_writable(
            self.network,
            overwrite=self.overwrite or found == self.changed.text,
            made_by_us=lambda _: found != before and bool(re.fullmatch(pattern, found or "")),
        )

    def save_history(self, history: History) -> None:
        """On Windows, a spreadsheet that shows the file keeps it from being replaced."""
        try:
            history.save(self.history)
            self.history_is_saved = True
        except FileError as error:
            if self.history_is_saved:
                logging.getLogger("cnndsl").warning("%s; training goes on", error.message)
            self.history_is_saved = False

    def save(self, runner: Runner) -> None:
        if self.changed:
            # The text waits in its draft until the weights are in place.
            with writing(self.network) as draft:
                draft.write_bytes(self.changed.text.encode())
                runner.weights.save(self.weights)
        else:
            runner.weights.save(self.weights)
        note_written(self.weights, *[self.history] * self.history_is_saved)
        if self.changed:
            note_written(self.network, remark=", the network that these weights belong to")


class Reporter(Progress):
    def __init__(self, files: Destination, request: ModelRequest, source: Source) -> None:
        super().__init__(preview=files.preview)
        self._files, self._request, self._source = files, request, source

    def resized(self, network: Network) -> None:
        """Stop now if the changed network could not be written, or would not work there."""
        self._files.claim_network(network.source, self._source)
        assert self._files.changed
        rebuilt(network, self._files.changed, self._request.registry.layers)

    def started(self) -> None:
        self._files.check()

    def finished_epoch(self, state: TrainingState) -> None:
        self._files.save_history(History(state.epochs))
        super().finished_epoch(state)
