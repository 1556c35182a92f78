import numpy as np
import pytest
from toy_data import SMALL, bars

import cnndsl
from cnndsl.views import plots


@pytest.fixture
def echo():
    """Its scores are its input."""
    model = cnndsl.parse("input 1x3x1 | dense 3 bias=false")
    return model.with_weights({"dense1.weight": np.eye(3)})


def test_results_by_hand(echo):
    chances = [[0.8, 0.1, 0.1], [0.3, 0.6, 0.1], [0.2, 0.7, 0.1], [0.05, 0.9, 0.05]]
    result = echo.evaluate(np.log(chances), [0, 0, 1, 2])
    assert result.accuracy == 0.5
    assert result.loss == pytest.approx(-np.log([0.8, 0.3, 0.7, 0.05]).mean())
    assert result.confusion.tolist() == [[1, 1, 0], [0, 1, 0], [0, 1, 0]]
    assert [each.recall for each in result.classes] == [0.5, 1, 0]
    assert [each.precision for each in result.classes] == [1, 1 / 3, None]
    assert [(each.source, each.label, each.predicted) for each in result.mistakes] == [
        ("the data[3]", "2", "1"),
        ("the data[1]", "0", "1"),
    ]
    assert result.mistakes[0].probability == pytest.approx(0.9)


def test_a_shift_is_the_mean_of_four_directions():
    model = cnndsl.parse("input 3x3x1 | dense 2")
    weight = np.zeros((2, 3, 3))
    weight[1, 1, 1] = weight[1, 1, 2] = 1  # class 1 answers to the centre, and to its right
    model = model.with_weights({"dense1.weight": weight.reshape(2, 9), "dense1.bias": [0.5, 0]})
    dot = np.zeros((1, 3, 3))
    dot[0, 1, 1] = 1
    assert model.evaluate(dot, [1], shift=2).shifts == (1, 0.25, 0)


def test_data_on_another_scale_is_refused():
    x, y = bars()
    model = cnndsl.parse(SMALL)
    model.fit(x / 255, y, epochs=1)
    with pytest.raises(cnndsl.Error, match="divide the data by 255"):
        model.evaluate(x, y)


def test_plots_take_any_class_name(tmp_path):
    x, y = bars()
    model = cnndsl.parse(SMALL)
    history = model.fit(x, y, epochs=2, validation=0.2, classes=["$\\frac$", "<b>", "猫\x1b"])
    plots.plot_history(history, tmp_path / "curves.svg")
    plots.plot_confusion(model.evaluate(x, y), tmp_path / "matrix.svg")
    assert "validation" in (tmp_path / "curves.svg").read_text()
    assert "$\\frac$" in (tmp_path / "matrix.svg").read_text()


def test_a_call_on_another_scale_is_refused():
    x, y = bars()
    for trained, other, advice in ((x, x / 255, "multiply"), (x / 255, x, "divide")):
        model = cnndsl.parse(SMALL)
        model.fit(trained, y, epochs=1)
        assert model(trained).shape == (len(x), 3)
        with pytest.raises(cnndsl.Error, match=advice):
            model(other)


def test_the_part_that_is_measured_is_named(tmp_path, caplog):
    x, y = bars()
    np.savez(tmp_path / "data.npz", x_train=x, y_train=y, x_test=x[:9], y_test=y[:9])
    with caplog.at_level("INFO", "cnndsl"):
        cnndsl.parse(SMALL, backend="numpy").evaluate(tmp_path / "data.npz")
    assert f"measuring on {tmp_path / 'data.npz'}:x_test" in caplog.messages


@pytest.mark.parametrize(("layer", "warns"), [("relu", False), ("dense 3", True)])
def test_only_a_network_with_weights_is_called_untrained(layer, warns, caplog):
    cnndsl.parse(f"input 3 | {layer}", backend="numpy").evaluate(np.eye(3), [0, 1, 2])
    assert ("untrained" in caplog.text) == warns
