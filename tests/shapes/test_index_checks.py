"""Where sizes alone show that an index is out of range, a run is an error, as in onnxruntime."""

import numpy as np
import onnx
import pytest
from harness import check_model, convert, infer_outputs, kiln, normal, run_onnxruntime, save_inputs
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

WEIGHTS = {"zero": np.int64(0), "one": np.int64(1), "last": [-1], "far": [0, 5, 2]}
POSITIONS = """s = Shape(past)  t = Shape(new)  u = Add(s, t)  total = Gather(u, one)  batch = Gather(t, zero)
    keys = Range(zero, total, one)  r = Range(zero, batch, one)  rows = Unsqueeze(r, last)"""
GRID = "wide = Mul(rows, zero)  grid = Add(wide, keys)"
READS = {
    "flat": "m = Shape(mask)  w = Gather(m, one)  o = Mul(rows, w)  i = Add(o, keys)  f = Reshape(mask, last)  y = Gather(f, i)",
    "elements": f"{GRID}  y = GatherElements<axis=1>(mask, grid)",
    "negative": "i = Sub(last, keys)  y = Gather<axis=1>(mask, i)",
    "tuples": f"""{GRID}  z = Mul(keys, zero)  b = Add(z, rows)  p = Unsqueeze(b, last)  q = Unsqueeze(grid, last)
        i = Concat<axis=-1>(p, q)  y = GatherND(mask, i)""",
    "scatter": f"{GRID}  c = Concat<axis=1>(past, new)  y = ScatterElements<axis=1>(mask, grid, c)",
    "constant": "y = Gather<axis=1>(mask, far)",
}


def decoder(read):
    return infer_outputs(
        "float[b,p] past, float[b,n] new, float[b,m] mask", f"{POSITIONS}  {read}", **WEIGHTS
    )


def step(past, new, mask):
    return {"past": normal(2, past), "new": normal(2, new), "mask": normal(2, mask)}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_mask_shorter_than_the_cache_is_an_error(read, tmp_path):
    model = decoder(read)
    _, bundle = check_model(model, tmp_path, step(4, 2, 6), step(0, 3, 7))
    with pytest.raises((Fail, InvalidArgument)):
        run_onnxruntime(model, step(4, 2, 5))
    error = kiln("run", bundle, "--input_dir", save_inputs(tmp_path / "in", step(4, 2, 5)), code=3).err
    assert "m = 5 (from 'mask')" in error
    assert "must be inside the dimension" in error


def test_no_index_is_out_of_range_where_there_is_none(tmp_path):
    check_model(decoder("i = Add(keys, one)  y = Gather<axis=1>(mask, i)"), tmp_path, step(0, 0, 0))


def test_check_finds_sizes_for_which_the_mask_is_long_enough(tmp_path):
    onnx.save(decoder(READS["flat"]), tmp_path / "m.onnx")
    assert (
        "y: ok" in kiln("-i", tmp_path / "m.onnx", "--output_dir", tmp_path, "--export_bundle", "--check").out
    )


def test_bench_makes_the_mask_long_enough(tmp_path):
    _, bundle = convert(decoder(READS["flat"]), tmp_path)
    assert "taking m as 2" in kiln("bench", bundle, "--iterations=1").err
    assert "taking m as 6" in kiln("bench", bundle, "--iterations=1", "--input_shape", "new=1,5").err
