"""The built-in tasks."""

from cnndsl import Task, hookimpl
from cnndsl_plugins.tasks.classification import Classes
from cnndsl_plugins.tasks.custom import Custom
from cnndsl_plugins.tasks.detection import Boxes
from cnndsl_plugins.tasks.imported_detectors import Darknet, Ultralytics
from cnndsl_plugins.tasks.labels import Labels
from cnndsl_plugins.tasks.pixels import Pixels
from cnndsl_plugins.tasks.regression import Autoencoder, Regression


@hookimpl
def cnndsl_tasks() -> list[type[Task]]:
    return [Classes, Labels, Pixels, Regression, Autoencoder, Boxes, Custom, Darknet, Ultralytics]
