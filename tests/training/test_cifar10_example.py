import json
import re
import shutil

import numpy as np

import cnndsl


def test_the_command_in_its_comment_runs_and_keeps_to_its_budget(
    cli, examples, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    model = cnndsl.load(shutil.copy(examples / "cifar10" / "cifar10.cnn", tmp_path))
    command = re.search(r"# cnndsl (train .*)", model.source)[1].split()
    epochs = int(command[command.index("--epochs") + 1])
    assert 50_000 * epochs * 3 * 2 * sum(node.macs for node in model.network) < 0.44e15

    x = np.random.default_rng(0).integers(0, 256, (10, 32, 32, 3), np.uint8)
    np.savez("cifar10.npz", x_train=x, y_train=np.arange(10), x_test=x[:2], y_test=[0, 1])
    history = json.loads(cli(*command, "--epochs", 4, "--json").stdout)["history"]
    assert history[-1]["loss"] < history[0]["loss"]
