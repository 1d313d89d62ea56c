"""Integer arithmetic on sizes is done on the host, and must keep ONNX's widths, wrapping and rounding."""

import numpy as np
import pytest
from harness import check_model, convert, infer_outputs, kiln, save_inputs

CONSTANTS = {
    "big": np.int32([2**30 + 7]), "top": np.int32([2**31 - 3]), "nought": np.int32([0]), "five": np.int32([5]),
    "minus": np.int32([-3]), "wide": [2**31 - 2], "huge": [2**62 + 1], "zero": [0], "seven": [7], "byte": [100],
}  # fmt: skip


def model_of(body):
    body = f"s = Shape(x)  n = Cast<to=6>(s)  {body}"
    return infer_outputs(
        "float[k] x", body, **{name: value for name, value in CONSTANTS.items() if name in body}
    )


@pytest.mark.parametrize(
    "body",
    [
        "p = Mul(n, big)  y = Less(p, nought)  y1 = Max(p, nought)  y2 = Cast<to=7>(p)  y3 = Abs(p)",
        "p = Add(n, top)  y = Div(p, five)  y1 = Mod(p, five)  y2 = Mod<fmod=1>(p, five)  y3 = Cast<to=1>(p)",
        "m = Neg(n)  p = Sub(m, top)  y = Greater(p, nought)  y1 = Min(p, five)",
        "a = Add(s, wide)  p = Cast<to=6>(a)  y = Cast<to=7>(p)  y1 = GreaterOrEqual(p, nought)",
        "p = Mul(s, huge)  y = Less(p, zero)  y1 = Div(p, seven)  y2 = Max(p, zero)",
        "a = Mul(s, byte)  b = Cast<to=3>(a)  y = Cast<to=7>(b)  u = Cast<to=2>(a)  y1 = Cast<to=7>(u)",
        "d = Sub(n, five)  y = Div(d, minus)  y1 = Mod(d, minus)  y2 = Mod<fmod=1>(d, minus)  y3 = Div(d, five)",
        "p = Mul(n, big)  m = Mod(p, five)  c = Cast<to=7>(m)  y = Slice(x, zero, c)",
        "p = Mul(n, big)  c = Cast<to=7>(p)  y = Slice(x, zero, c)",
    ],
)
def test_it_wraps_as_onnxruntime_does(body, tmp_path):
    feeds = [{"x": np.arange(length, dtype=np.float32)} for length in (1, 2, 3, 4, 9)]
    check_model(model_of(body), tmp_path, *feeds)


def test_a_dimension_that_overflows_is_an_error(tmp_path):
    model = model_of(
        "p = Mul(n, five)  q = Add(p, top)  r = Sub(q, top)  c = Cast<to=7>(r)  y = ConstantOfShape(c)"
    )
    check_model(model, tmp_path, {"x": np.zeros(3, np.float32)})
    body = (
        "s = Shape<end=1>(x)  n = Cast<to=6>(s)  p = Mul(n, five)  c = Cast<to=7>(p)  y = Slice(v, zero, c)"
    )
    model = infer_outputs("float[k,0] x, float[9] v", body, five=CONSTANTS["five"], zero=[0])
    folder = save_inputs(
        tmp_path / "data", {"x": np.zeros((2**29, 0), np.float32), "v": np.zeros(9, np.float32)}
    )
    assert "overflows int32" in kiln("run", convert(model, tmp_path)[1], "--input_dir", folder, code=3).err
