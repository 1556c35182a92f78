"""`fit`: from a model, data and settings to trained weights."""

from pathlib import Path
from typing import Any

from cnndsl.errors import DataError, Error
from cnndsl.files import PathLike
from cnndsl.runtime.runner import Runner
from cnndsl.training.evaluation import Scorer, checked_data
from cnndsl.training.history import History
from cnndsl.training.loop import Trainer
from cnndsl.training.objective import matched
from cnndsl.training.planning import fingerprint, new_run, resumed
from cnndsl.training.progress import Watcher
from cnndsl.training.run import Run
from cnndsl.training.settings import NAMES, Settings, checked, require_known
from cnndsl.training.sources import as_dataset
from cnndsl.training.transfer import with_new_head
from cnndsl.weights import Weights, read_weights

_OTHER_NAMES = ("test", "weights", "classes", "label", "checkpoint", "resume", "watcher")


def fit(
    runner: Runner,
    x: Any,
    y: Any = None,
    *,
    test: Any = None,
    weights: Weights | PathLike | None = None,
    classes: Any = None,
    label: str | None = None,
    checkpoint: PathLike | None = None,
    resume: bool = False,
    watcher: Watcher | None = None,
    **given: Any,
) -> History:
    """Train `runner`, which keeps the last good weights even if the run is cut short.

    `test` is a path or an (x, y) pair to measure on at the end. `weights` are trained weights to
    start from, which may have had another head. `given` are the fields of `Settings`.
    """
    require_known(given, (*NAMES, *_OTHER_NAMES))
    given, network = checked(given), runner.network
    if resume and not checkpoint:
        raise Error("`resume` needs the `checkpoint` file to continue from")

    run, start = None, runner.weights
    new: tuple[str, ...] = ()
    if resume and checkpoint and Path(checkpoint).exists():
        run = resumed(Run.read(checkpoint), network, given)
        start = run.weights
    elif weights is not None:
        stored = weights if isinstance(weights, Weights) else read_weights(weights)
        start, new = with_new_head(network, stored, given.get("seed", 0))

    data = as_dataset(start, x, y, "train", label, classes)
    run = run or new_run(network, start, data, Settings.of(given), new)
    metadata = run.weights.metadata
    assert metadata.task
    data = matched(network, data, metadata.task, metadata.classes)
    if checkpoint:
        if run.data not in ("", digest := fingerprint(data)):
            raise DataError(
                f"{data.source} is not the data that {checkpoint} was trained on",
                "to train further on other data, start a new run with --weights",
            )
        run.data = digest
    if test is not None:
        pair = test if isinstance(test, tuple | list) and len(test) == 2 else (test, None)
        test = as_dataset(start, pair[0], pair[1], "test", label, None)
        checked_data(runner, run.weights, test)  # before training, and not after it

    trainer = Trainer(runner, run, data, checkpoint, watcher or Watcher())
    try:
        trainer.train()
    finally:
        if run.started:
            runner.adopt(run.result)
    history = History(run.epochs, run.best_epoch)
    if test is not None:
        history.test = Scorer(runner, runner.weights, test).evaluate(trainer.watcher, "testing")
    return history
