import numpy as np
import pytest
from data_files import noise

from cnndsl.data.arrays import as_batch
from cnndsl.data.inputs import built_in_sample, find_inputs
from cnndsl.errors import DataError

SHAPES = [(1,), (7,), (9, 1), (9, 2), (5, 6, 1), (5, 6, 3), (4, 5, 6, 1), (4, 5, 6, 2)]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_form_of_a_batch_gives_the_same_samples(shape):
    x = noise(3, *shape)
    for form in (x, x.reshape(3, -1), x[..., 0] if shape[-1] == 1 else x):
        assert np.array_equal(as_batch(form, "x", shape), x)
        assert np.array_equal(as_batch(form[0], "x", shape, maybe_single=True), x[:1])
    assert built_in_sample(shape).shape == shape


@pytest.mark.parametrize("shape", SHAPES[2:])
def test_the_advised_transpose_mends_a_channels_first_array(shape):
    x = noise(3, *shape)
    batch = np.moveaxis(x, -1, 1)
    with pytest.raises(DataError, match="channels-first") as caught:
        as_batch(batch, "x", shape)
    assert np.array_equal(eval(caught.value.help.split("`")[1]), x)


@pytest.mark.parametrize(
    ("given", "single", "sample"),
    [
        ((9,), True, (1, 9, 1)),
        ((6, 9), True, (6, 9, 1)),
        ((6, 9), False, (3, 3, 1)),
        ((6, 7), False, (1, 1, 7)),
        ((6, 9, 3), True, (6, 9, 3)),
        ((6, 9, 3), False, (9, 3, 1)),
        ((1, 8, 9), True, (8, 9, 1)),
        ((2, 6, 7, 8), False, (6, 7, 8)),
        ((2, 6, 7, 8, 1), False, (6, 7, 8, 1)),
    ],
)
def test_the_shape_that_data_suggests(given, single, sample):
    assert as_batch(noise(*given), "x", maybe_single=single).shape[1:] == sample


@pytest.mark.parametrize("given", [(3, 8, 9), (2, 3, 8, 9), (2, 1, 7, 8, 9), (1, 1, 1, 1, 1, 2)])
def test_a_shape_that_is_not_plain_asks_for_the_input_shape(given):
    with pytest.raises(DataError, match=r"(transpose.*|no array.*\n.*)--input-shape"):
        as_batch(noise(*given), "x", maybe_single=True)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_table_has_a_sample_in_each_row(tmp_path, shape):
    x = noise(3, *shape)
    np.savetxt(tmp_path / "a.csv", x.reshape(3, -1), "%d", ",")
    assert np.array_equal(find_inputs(tmp_path / "a.csv")[0].samples(shape), x)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_table_with_a_row_for_each_time_step_is_one_signal(tmp_path, channels):
    x, path = noise(9, channels), tmp_path / "a.csv"
    np.savetxt(path, x, "%d", ",")
    assert np.array_equal(find_inputs(path)[0].samples(x.shape), x[None])
    with pytest.raises(DataError, match=r"9 rows .* takes 12 time steps"):
        find_inputs(path)[0].samples((12, channels))
    header = ",".join(["time", *"xyz"[:channels]])
    np.savetxt(path, np.c_[np.arange(9) / 10, x], "%g", ",", header=header, comments="")
    assert np.array_equal(find_inputs(path, "time")[0].samples(x.shape), x[None])
    with pytest.raises(DataError, match="--label"):
        find_inputs(path)[0].samples(x.shape)
