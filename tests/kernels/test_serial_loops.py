"""A loop of small trips makes many of them in one dispatch."""

import numpy as np
import pytest
from harness import check_model, count_dispatches, infer_outputs, kiln, normal, save_inputs, schedules_of


@pytest.mark.parametrize(("cell", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers(cell, gates, tmp_path):
    model = infer_outputs(
        "float[t,b,5] x, int32[b] lengths",
        f'y, y1 = {cell}<hidden_size=21, direction="bidirectional">(x, w, r, "", lengths)',
        w=normal(2, 21 * gates, 5, scale=0.3),
        r=normal(2, 21 * gates, 21, scale=0.15),
    )
    # The last batch is too much for one workgroup, so it takes the ordinary kernels.
    feeds = [
        {"x": normal(steps, batch, 5), "lengths": np.int32(steps - np.arange(batch) % steps)}
        for steps, batch in [(1, 1), (300, 3), (3, 1300)]
    ]
    _, bundle = check_model(model, tmp_path, *feeds, atol=1e-4)
    assert "serial" in schedules_of(bundle)


def test_a_loop_that_stops_on_its_data_and_stacks_its_results(tmp_path):
    body = """y, y1, y2 = Loop(n, yes, x, zero) <body = trip (int64 i, bool goes, float[2,35] v, int64 total)
            => (bool still, float[2,35] w, int64 more, float top) {
        m = MatMul(v, mix)  t = Tanh(m)  s = Mul(t, small)  a = Add(v, s)  w = Add(a, step)
        more = Add(total, i)  top = ReduceMax<keepdims=0>(w)  still = Less(top, limit) }>"""
    weights = {"mix": normal(35, 35, scale=0.1), "small": np.float32(0.01), "step": np.float32(1)}
    model = infer_outputs("float[2,35] x, int64 n, float limit", body, yes=True, zero=0, **weights)
    feeds = [
        {"x": normal(2, 35), "n": count, "limit": np.float32(limit)}
        for count, limit in [(1, 1e9), (256, 1e9), (600, 1e9), (600, 0), (9999, 300)]
    ]
    _, bundle = check_model(model, tmp_path, *feeds)
    assert "serial" in schedules_of(bundle)


def test_carried_values_that_swap(tmp_path):
    body = """y, y1 = Loop(n, yes, x, z) <body = trip (int64 i, bool goes, float[m] a, float[m] b)
        => (bool still, float[m] c, float[m] d) { still = Identity(goes)  c = Identity(b)  e = Sub(a, b)  d = Sin(e) }>"""
    model = infer_outputs("float[m] x, float[m] z, int64 n", body, yes=True)
    feeds = [
        {"x": normal(size), "z": normal(size, scale=2), "n": count}
        for size, count in [(3, 0), (300, 7), (0, 2)]
    ]
    check_model(model, tmp_path, *feeds)


def test_an_index_that_leaves_its_tensor_in_a_later_trip_is_an_error(tmp_path):
    body = """y = Loop(n, yes, start) <body = trip (int64 i, bool goes, float[4] a) => (bool still, float[4] b) {
        still = Identity(goes)  row = Gather(x, i)  b = Add(a, row) }>"""
    model = infer_outputs("float[m,4] x, int64 n", body, yes=True, start=normal(4))
    _, bundle = check_model(model, tmp_path, {"x": normal(9, 4), "n": 9})
    inputs = save_inputs(tmp_path / "inputs", {"x": normal(9, 4), "n": 10})
    assert "Gather" in kiln("run", bundle, "--input_dir", inputs, code=3).err


def test_a_long_run_of_tiny_kernels_takes_few_dispatches(tmp_path):
    """One layer's result is also an output, and another's is read again much later."""
    layers = " ".join(
        f"m{i} = MatMul(t{i}, w)  s{i} = Tanh(m{i})  t{i + 1} = Add(t{i}, s{i})" for i in range(50)
    )
    body = f"{layers}  y = Mul(t50, t3)  y1 = ArgMax(t20)"
    model = infer_outputs("float[3,9] t0", body, w=normal(9, 9, scale=0.02))
    _, bundle = check_model(model, tmp_path, {"t0": normal(3, 9)})
    assert count_dispatches(bundle) < 20


def test_a_carried_value_that_grows(tmp_path):
    body = """y, y1 = Loop(n, yes, x, x) <body = trip (int64 i, bool goes, float[] a, float[] b)
            => (bool still, float[] c, float[] d) {
        still = Identity(goes)  c = Concat<axis=0>(a, x)  m = ReduceMean(c, zero)  d = Concat<axis=0>(b, m, a) }>"""
    model = infer_outputs("float[m,3] x, int64 n", body, yes=True, zero=[0])
    check_model(
        model, tmp_path, *({"x": normal(rows, 3), "n": count} for rows, count in [(2, 0), (1, 40), (5, 3)])
    )
