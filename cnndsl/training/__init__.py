"""Training and evaluation, with one trainer for every backend and every task."""

from cnndsl.training.evaluation import evaluate
from cnndsl.training.history import History
from cnndsl.training.loop import Diverged
from cnndsl.training.progress import Watcher
from cnndsl.training.results import Evaluation
from cnndsl.training.train import fit

__all__ = ["Diverged", "Evaluation", "History", "Watcher", "evaluate", "fit"]
