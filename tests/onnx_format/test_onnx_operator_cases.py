"""ONNX's own operator cases: each gives the published answer, or is refused by name."""

import re
import warnings

import numpy as np
import pytest
from onnx_helpers import (
    as_list,
    assert_same,
    channels_first,
    exported_outputs,
    imported,
    onnx,
    run_onnx,
)

import cnndsl
from cnndsl_plugins.onnx_format.reading.operators import OPERATORS


def collect():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    return [
        case
        for case in cases
        if len(case.model.graph.node) == 1
        and case.model.graph.node[0].op_type in OPERATORS
        and "expanded" not in case.name
        and isinstance(first := case.data_sets[0][0][0], np.ndarray)
        and first.ndim in (3, 4, 5)
        and first.dtype == np.float32
        and first.size
    ]


CASES = collect()
REFUSED = {
    "training_mode|training_dropout(?!_zero)": "training mode",
    "flatten_(axis[023]|negative_axis[124])|reshape_(reordered_all|one_dim|negative_ext)": "batch",
    "normalization_(.d_axis0|4d_axis_negative_4|3d_axis_negative_3)": "batch",
    "(max|max_small.*|l2normalization|unsqueeze|concat_3d)_axis_0": "batch",
    "concat_3d_axis_negative_3|reduce.*default_axes": "batch",
    "gather_0|test_squeeze$|test_slice(_neg_steps)?$|prelu_example|pow$": "batch",
    "transpose_(default|all_permutations_[2-5])": "batch",
    "slice_start_out_of_bounds": "leaves nothing",
    "gemm_high_rank_transpose": "transA",
    "quantizelinear_axis": "only one scale",
    "matmul": "not a matrix",
    "downsample_scales_.*_align_corners": "runtimes disagree",
    "tf_crop_and_resize": "tf_crop_and_resize",
}
MERGES = ("Add", "Sub", "Mul", "Div", "Concat")


def with_constants(case):
    """The model with all but its branches bound as constants, and the arrays of those."""
    model, arrays = onnx.ModelProto(), case.data_sets[0][0]
    model.CopyFrom(case.model)
    merges = model.graph.node[0].op_type in MERGES and len({each.shape for each in arrays}) == 1
    kept = len(arrays) if merges else 1
    for source, values in zip(model.graph.input[kept:], arrays[kept:], strict=True):
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(np.asarray(values), source.name)
        )
    del model.graph.input[kept:]
    if model.graph.node[0].op_type != "Split":
        del model.graph.output[1:]  # a pool's indices, or a normalisation's statistics
    return model, arrays[:kept]


def test_the_cases_were_found():
    assert len(CASES) > 300


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, tmp_path):
    proto, arrays = with_constants(case)
    onnx.save(proto, tmp_path / "case.onnx")
    rank, expected = arrays[0].ndim, case.data_sets[0][1]
    if reason := next((why for names, why in REFUSED.items() if re.search(names, case.name)), None):
        with pytest.raises(
            cnndsl.Error, match=f"node 0, {case.model.graph.node[0].op_type} .*{reason}"
        ):
            imported(tmp_path / "case.onnx")
        return
    text, model = imported(tmp_path / "case.onnx")
    # The comments that head the text say how its arrays differ from ONNX's.
    is_grey = len(model.input_shapes[next(iter(model.input_shapes))]) == rank
    last = is_grey or "channels last, as this network does" in text.partition("gives its")[0]
    batches = [each if last else np.moveaxis(each, 1, -1) for each in arrays]
    batches = [each[..., None] if is_grey else each for each in batches]
    ours = as_list(model(*batches))
    for found, wanted in zip(ours, expected[: len(ours)], strict=True):
        is_map = wanted.ndim == 4 or (wanted.ndim == rank and not is_grey)
        found = channels_first(found) if is_map and "gives its output" not in text else found
        assert found.shape == wanted.shape
        np.testing.assert_allclose(found, wanted, rtol=case.rtol, atol=1e-5)
    model.export(tmp_path / "again.onnx")
    assert_same(
        run_onnx(tmp_path / "again.onnx", *map(channels_first, batches)),
        exported_outputs(model, *batches),
    )
