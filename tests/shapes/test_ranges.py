"""Range has the length that onnxruntime gives it, whether its operands are constants or data."""

import numpy as np
import pytest
from harness import check_model, convert, infer_outputs, kiln, save_inputs

FLOATS = [
    (0, 0.3, 0.1),
    (0, 0.7, 0.1),
    (1, 0.1, -0.3),
    (-1e-3, 2, 1 / 3),
    (1e8, 1e8 + 64, 24),
    (5, 1, 1),
    (0, 1e-30, 3e-31),
]
INTEGERS = [(2**40, 2**40 + 9, 2), (-(2**35), -(2**35) - 7, -3), (0, 2**40, 2**38), (3, 3, 1), (-4, 5, 4)]


@pytest.mark.parametrize(
    ("kind", "triples"),
    [("float", np.float32(FLOATS)), ("double", np.float64(FLOATS)), ("int64", np.int64(INTEGERS))],
)
def test_the_length_is_the_same_from_data(kind, triples, tmp_path):
    feeds = [dict(zip("abc", triple, strict=True)) for triple in triples]
    check_model(
        infer_outputs(f"{kind} a, {kind} b, {kind} c", "y = Range(a, b, c)"), tmp_path, *feeds, atol=1e-6
    )
    for feed in feeds[:3]:
        model = infer_outputs(f"{kind} a, {kind} b", "y = Range(a, b, c)", c=feed.pop("c"))
        check_model(model, tmp_path, feed, targets=["cpu"], atol=1e-6)


@pytest.mark.parametrize("triple", [(0, 1, 0), (0, np.inf, 1), (0, 1, np.nan), (0, 1e10, 1)])
def test_a_range_with_no_end_is_an_error(triple, tmp_path):
    bundle = convert(infer_outputs("float a, float b, float c", "y = Range(a, b, c)"), tmp_path)[1]
    folder = save_inputs(tmp_path / "data", dict(zip("abc", np.float32(triple), strict=True)))
    assert "its step must not be 0" in kiln("run", bundle, "--input_dir", folder, code=3).err
