import pytest
from toy_data import bars

import cnndsl
from cnndsl.training.state import TrainingState

DEFAULTS = {"epochs": 2, "optimizer": "adamw", "lr": 0.02, "weight_decay": 0.3}


class Opinionated(cnndsl.Task):
    name = "opinionated"
    defaults = DEFAULTS

    def loss(self, output, target):
        return (output - target) ** 2


class Plugin:
    @cnndsl.hookimpl
    def cnndsl_tasks(self):
        return [Opinionated]


@pytest.mark.parametrize(
    ("given", "changed"),
    [
        ({}, {}),
        ({"epochs": 1, "weight_decay": 0}, {"epochs": 1, "weight_decay": 0}),
        ({"optimizer": "sgd"}, {"optimizer": "sgd", "lr": 0.03, "weight_decay": 0}),
    ],
)
def test_a_task_gives_the_settings_that_the_user_leaves_open(tmp_path, given, changed):
    (registry := cnndsl.Registry()).register(Plugin())
    model = cnndsl.parse("input 8x8x1 | dense 1", registry=registry, backend="numpy")
    model.fit(*bars(), task="opinionated", checkpoint=tmp_path / "run", **given)
    settings = TrainingState.read(tmp_path / "run").settings
    assert {name: getattr(settings, name) for name in DEFAULTS} == DEFAULTS | changed
