"""What a person sees of training, from the command line or from `fit`."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager

from cnndsl.files import PathLike, require_writable
from cnndsl.language.diagnostics import printable
from cnndsl.training import Watcher
from cnndsl.training.progress import Preview
from cnndsl.training.results import without_repeats
from cnndsl.training.state import TrainingState
from cnndsl.views import bars
from cnndsl.views.plots import require_plot_format


class Progress(Watcher):
    """Bars, and a line for each epoch. With `verbose` None, only in a terminal or a notebook."""

    def __init__(self, verbose: bool | None = True, preview: PathLike | None = None) -> None:
        self._verbose = bars.in_notebook() or bars.in_terminal() if verbose is None else verbose
        self._preview = preview
        if preview:
            require_plot_format(preview)
            require_writable(preview)

    def working(self, total: int | None, title: str) -> AbstractContextManager[Callable[..., None]]:
        return bars.progress(total, title) if self._verbose else super().working(total, title)

    def may_preview(self, batch: Callable[[], Preview]) -> None:
        if self._preview:
            from cnndsl.views.preview import plot_batch

            plot_batch(batch(), self._preview)
            self._say(f"wrote {self._preview}")

    def finished_epoch(self, state: TrainingState) -> None:
        last, total = state.epochs[-1], str(state.settings.epochs)
        parts = [f"epoch {last.epoch:>{len(total)}}/{total}", _measures(last.training)]
        if last.validation:
            parts.append(f"validation {_measures(last.validation)}")
        self._say("  ".join([*parts, f"{last.images_per_second:,.0f} samples/s"]))

    def _say(self, line: str) -> None:
        if self._verbose:  # A notebook shows standard error in red.
            print(
                printable(line), file=sys.stdout if bars.in_notebook() else sys.stderr, flush=True
            )


def _measures(measures: dict[str, float]) -> str:
    return "  ".join(
        f"{name} {value:{'.4f' if 0.001 < value < 1000 else '.4g'}}"
        for name, value in without_repeats(measures).items()
    )
