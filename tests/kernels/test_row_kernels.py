"""Norms and softmax are one kernel each, however they are spelled."""

import numpy as np
import pytest
from harness import TARGETS, check_model, convert, count_dispatches, infer_outputs, normal

ROWS = {
    "softmax": "y = Softmax(x)",
    "log_softmax": "y = LogSoftmax(x)",
    "layer_norm": "y = LayerNormalization(x, x0, x0)",
    "layer_norm_and_more": "n = LayerNormalization(x, x0)  s = Add(n, x)  y = Tanh(s)",
    "unit_length": "y = LpNormalization(x)",
    "range": """low = ReduceMin(x, last)  moved = Sub(x, low)  high = ReduceMax(x, last)
                span = Sub(high, low)  y = Div(moved, span)""",
}


@pytest.mark.parametrize("name", ROWS)
@pytest.mark.parametrize("shape", [(3, 8), (5, 67), (2, 384), (1, 4099), ("n", "m")], ids=str)
def test_a_row_is_reduced_and_used_in_one_kernel(name, shape, tmp_path):
    model = infer_outputs(f"float[{shape[0]},{shape[1]}] x, float[{shape[1]}] x0", ROWS[name], last=[-1])
    sizes = [(1, 2), (7, 33), (2, 1000)] if shape[0] == "n" else [shape]
    feeds = [{"x": normal(*size) * 3 + 2, "x0": normal(size[1])} for size in sizes]
    _, bundle = check_model(model, tmp_path, *feeds, targets=[*TARGETS, "mobile"])
    assert count_dispatches(bundle) == 1


def test_an_instance_norm_is_one_kernel(tmp_path):
    model = infer_outputs(
        "float[2,5,9,13] x", "y = InstanceNormalization(x, scale, bias)", scale=normal(5), bias=normal(5) + 1
    )
    check_model(model, tmp_path, {"x": normal(2, 5, 9, 13)})
    assert count_dispatches(convert(model, tmp_path, target="desktop")[1]) == 1


def test_a_statistic_that_is_wanted_elsewhere_is_still_stored(tmp_path):
    model = infer_outputs("float[4,96] x", "y, y1, y2 = LayerNormalization(x, scale)", scale=normal(96))
    check_model(model, tmp_path, {"x": normal(4, 96)})


def test_statistics_of_rows_and_of_columns_are_not_confused(tmp_path):
    model = infer_outputs(
        "float[16,16] x",
        "a = ReduceMax(x, rows)  b = ReduceSum(x, columns)  c = Sub(x, a)  y = Mul(c, b)",
        rows=[1],
        columns=[0],
    )
    check_model(model, tmp_path, {"x": normal(16, 16)})


def test_a_nan_spoils_its_own_row_and_no_other(tmp_path):
    x = normal(3, 200)
    x[1, 77] = np.nan
    check_model(infer_outputs("float[3,200] x", "y = Softmax(x)"), tmp_path, {"x": x})
