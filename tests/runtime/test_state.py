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
    [("pats=y1", "Did you mean 'past'?"), ("total=y1", "may differ only in one dynamic dimension")],
)
def test_a_pair_that_does_not_fit(pair, complaint, tmp_path):
    onnx.save(DECODER, tmp_path / "m.onnx")
    assert (
        complaint
        in kiln(
            "-i", tmp_path / "m.onnx", "--output_dir", tmp_path, "--export_bundle", "--state", pair, code=2
        ).err
    )


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[n] x, float[n] a, float[n] b", "y1 = Concat<axis=0>(a, x)  y2 = Concat<axis=0>(b, x)"),
        # The next size of b looks like that of a, until c has been told apart from them.
        (
            "float[n] x, float[p] a, float[p] b, float[p] c",
            "y1 = Concat<axis=0>(a, x)  y2 = Concat<axis=0>(c, x)  y3 = Concat<axis=0>(c, x, x)",
        ),
    ],
)
def test_a_name_does_not_tie_the_size_of_a_state(inputs, body, tmp_path):
    model = infer_outputs(inputs, f"{body}  y = Concat<axis=0>(y1, y2, b)")
    state = {port.name: normal(0) for port in model.graph.input[1:]}
    _, bundle = convert(model, tmp_path, "--state", *(f"{name}=y{i + 1}" for i, name in enumerate(state)))
    earlier = []
    for length in (2, 1, 3):
        feed = {"x": normal(length)}
        *values, expected = run_onnxruntime(model, feed | state)
        state = dict(zip(state, values, strict=True))
        assert_same(run_bundle(bundle, feed, after=earlier), [expected])
        earlier.append(feed)


def test_states_that_grow_alike_keep_one_size(tmp_path):
    model = infer_outputs(
        "float[n] x, float[p] a, float[p] b",
        "y1 = Concat<axis=0>(a, x)  y2 = Concat<axis=0>(b, x)  y = Add(y1, y2)",
    )
    export, _ = convert(model, tmp_path, "--state", "a=y1", "b=y2")
    names = [port.type.tensor_type.shape.dim[0].dim_param for port in onnx.load(export).graph.input]
    assert names == ["n", "p", "p"]


def test_each_step_of_a_main_loop_keeps_its_own_state(tmp_path):
    onnx.save(infer_outputs("float[1] x, float[1] s", "y1 = Add(s, x)  y = Neg(y1)"), tmp_path / "m.onnx")
    flags = ["--export_bundle", "--state", "s=y1", "--batches_per_step", 2, "--check"]
    said = kiln("-i", tmp_path / "m.onnx", "--output_dir", tmp_path, "--target", TARGETS[0], *flags).err
    assert "each of the 2 steps keeps a separate state" in said
    feed = {"x": np.float32([[1], [10]])}
    assert run_bundle(tmp_path / "executable.kiln", feed, after=[feed])[0].tolist() == [[-2], [-20]]
