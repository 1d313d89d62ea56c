"""The reference of --check comes from the host, so it sees what code generation and the driver do."""

import json
import re
import struct

import numpy as np
import onnx
import pytest
from harness import infer_outputs, kiln, normal, parse, save_inputs
from test_cases import CASES, arrays_in


def check(model, folder, *flags, code=0):
    onnx.save(model, folder / "m.onnx")
    return kiln("-i", folder / "m.onnx", "--output_dir", folder / "out", "--check", *flags, code=code)


def plant_fault(cache, right, wrong):
    """Changes a float constant in every kernel of the cache, and gives those a valid checksum again."""
    right, wrong, changed = struct.pack("<f", right), struct.pack("<f", wrong), 0
    for entry in cache.glob("spirv/*/*"):
        content = entry.read_bytes()[16:]
        changed += right in content
        content, digest = content.replace(right, wrong), 0xCBF29CE484222325
        for byte in content:
            digest = (digest ^ byte) * 0x100000001B3 % 2**64
        entry.write_bytes(b"%016x" % digest + content)
    assert changed


@pytest.mark.parametrize(
    ("wrong", "symptom"),
    [(2.5, "max error"), (-np.inf, r"element \d+ is -?inf"), (np.nan, r"element 0 is -?nan")],
)
def test_a_fault_in_a_kernel_is_found(wrong, symptom, tmp_path):
    model = infer_outputs(
        "float[4,8] x",
        "curved = Tanh(x)  scaled = Mul(curved, factor)  y = Add(scaled, x)  y1 = Exp(x)",
        factor=np.float32(1.2345),
    )
    cache = tmp_path / "cache"
    flags = ["--compiler_options", f"cache_path={cache}", "--report", tmp_path / "report.json"]
    check(model, tmp_path, *flags)
    plant_fault(cache, 1.2345, wrong)
    check(model, tmp_path, *flags, "--check_on", "device")  # both sides run the faulty kernel

    said = check(model, tmp_path, *flags, code=1).out
    assert re.match(f"y: MISMATCH, {symptom}.*\ny1: ok.*\nculprit: a kernel", said)
    assert "first tensor to diverge: 'y'" in said
    assert json.loads((tmp_path / "report.json").read_text())["checks"][0]["largest_difference"] != 0
    # The kernels that the diagnosis compiled are now in the cache too.
    plant_fault(cache, 1.2345, wrong)
    assert "diverge: 'scaled', from the Mul node" in check(model, tmp_path, *flags, code=1).out


@pytest.mark.parametrize(
    "difference",
    [
        "d = Abs(p)",
        "s = Sub(one, p)  d = Abs(s)",
        "s = Sub(p, q)  a = Abs(s)  f = Floor(p)  whole = Equal(p, f)  d = Where(whole, one, a)",
    ],
)
def test_seeded_samples_reach_a_lost_epsilon(difference, tmp_path):
    """These are 0 only for zeros, for ones, and for other equal operands."""
    model = infer_outputs(
        "float[16] p, float[16] q",
        f"{difference}  e = Max(d, epsilon)  y = Log(e)",
        one=np.float32(1),
        epsilon=np.float32(1e-12),
    )
    flags = ["--compiler_options", f"cache_path={tmp_path / 'cache'}"]
    check(model, tmp_path, *flags)
    plant_fault(tmp_path / "cache", 1e-12, 0)
    assert "is -inf, not -27.631" in check(model, tmp_path, *flags, code=1).out
    ordinary = save_inputs(tmp_path / "data", {"p": normal(16), "q": normal(16, scale=2)})
    check(model, tmp_path, *flags, "--input_dir", ordinary)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_right_model_passes_on_the_host(case, tmp_path):
    folders = sorted(case.glob("test_data_set_*"))
    flags = json.loads((case / "case.json").read_text())["flags"]
    result = kiln(
        "-i", case / "model.onnx", "--output_dir", tmp_path, "--export_bundle", *flags,
        "--check", "--input_dir", *folders,
    )  # fmt: skip
    assert result.out.count(": ok") >= len(arrays_in(folders[0], "output")) - flags.count("--loss")
    assert "reference on the device" not in result.err


DOUBLING = """(float[1] x) => (float[1] y) {
    a = Abs(x)
    y = Loop("", go, a) <body = g (int64 i, bool c, float[1] v) => (bool more, float[1] w) {
        w = Add(v, v)
        limit = Constant<value = float {100}>()
        top = ReduceMax<keepdims = 0>(w)
        more = Less(top, limit)
    }>
}"""


def test_a_loop_that_zeros_never_end(tmp_path):
    model = parse(DOUBLING, go=np.True_)
    for place in ("host", "device"):
        assert check(model, tmp_path, "--check_on", place).out.startswith("y: ok")


def test_rounding_that_the_model_magnifies_is_no_mismatch(tmp_path):
    model = infer_outputs("float[8,300] x", "h = MatMul(x, w)  y = Sin(h)", w=normal(300, 8, scale=1e3))
    assert re.match("y: ok, .*; rounding alone moves it by", check(model, tmp_path).out)
    check(model, tmp_path, "--tolerance", 1e-3, code=1)


def test_too_much_work_for_the_host_is_said(tmp_path):
    """The estimate counts both branches, so it is over the limit though the device has little to do."""
    model = parse(
        """(float[1] x, bool heavy) => (float y) {
        y = If(heavy) <
            then_branch = a () => (float s) {
                shape = Constant<value = int64[2] {5600, 5600}>()
                m = Expand(x, shape)  t = Sin(m)  p = MatMul(t, t)  s = ReduceMax<keepdims = 0>(p)
            },
            else_branch = b () => (float r) { r = ReduceMax<keepdims = 0>(x) }>
        }"""
    )
    data = ["--input_dir", save_inputs(tmp_path, {"x": normal(1), "heavy": np.False_})]
    assert "on the device for 1 of 1 samples" in check(model, tmp_path, *data).err
    said = check(model, tmp_path, *data, "--check_on", "host").err
    assert "the host will take minutes" in said
    assert "on the device for" not in said
