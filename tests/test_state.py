"""--state keeps outputs on the device as the inputs of the next run."""

import numpy as np
import onnx
import pytest
from harness import TARGETS, assert_same, convert, infer_outputs, kiln, normal, run_bundle, run_onnxruntime

DECODER = infer_outputs(
    "float[b,2,n,4] x, float[b,2,p,4] past, float[4] total",
    """y1 = Concat<axis=2>(past, x)  t = Transpose<perm=[0,1,3,2]>(y1)  s = MatMul(x, t)  e = Softmax(s)
    a = MatMul(e, y1)  y = Add(a, total)  m = ReduceSum<keepdims=0>(x, axes)  y2 = Add(total, m)""",
    axes=[0, 1, 2],
)


@pytest.mark.parametrize("target", TARGETS)
def test_a_cache_grows_and_a_sum_accumulates(target, tmp_path):
    _, bundle = convert(DECODER, tmp_path, "--state", "past=y1", "total=y2", target=target)
    state = {"past": normal(3, 2, 0, 4), "total": np.zeros(4, np.float32)}
    earlier = []
    for length in (5, 1, 1, 70, 2):
        feed = {"x": normal(3, 2, length, 4, scale=1 + len(earlier) / 9)}
        state["past"], expected, state["total"] = run_onnxruntime(DECODER, feed | state)
        assert_same(run_bundle(bundle, feed, after=earlier), [expected], atol=1e-4)
        earlier.append(feed)


@pytest.mark.parametrize(
    ("pair", "complaint"),
    [("pats=y1", "Did you mean 'past'?"), ("total=y1", "may differ only in one dynamic extent")],
)
def test_a_pair_that_does_not_fit(pair, complaint, tmp_path):
    onnx.save(DECODER, tmp_path / "m.onnx")
    assert (
        complaint
        in kiln(
            "-i", tmp_path / "m.onnx", "--output_dir", tmp_path, "--export_bundle", "--state", pair, code=2
        ).err
    )
