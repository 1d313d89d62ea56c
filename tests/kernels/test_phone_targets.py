"""What the phones' targets do without: 64-bit integers, narrow storage and many bindings."""

import numpy as np
import onnx
import pytest
from harness import (
    CHOSEN_TARGETS,
    assert_same,
    check_model,
    convert,
    infer_outputs,
    inspect,
    kiln,
    normal,
    run_bundle,
)

PHONES = CHOSEN_TARGETS or ["mobile", "portable"]
RANDOM = np.random.default_rng(3)
EDGES = [0, 1, 2, 3, 2**24 + 1, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**32 + 1, 2**40 + 2**16 + 1, 2**63 - 1]
BITS = np.uint64(
    [
        *EDGES,
        *(2**64 - edge for edge in EDGES[1:]),
        *RANDOM.integers(0, 2**64, 40, np.uint64) >> np.arange(40, dtype=np.uint64),
    ]
)


def run(inputs, body, folder, target, **feed):
    bundle = convert(infer_outputs(inputs, body), folder, target=target)[1]
    assert inspect(bundle)["features"] == (["WGSL"] if target == "webgpu" else []) or target == "mobile"
    assert "shaderInt64" not in inspect(bundle)["features"]
    return run_bundle(bundle, feed)


@pytest.mark.parametrize("target", PHONES)
@pytest.mark.parametrize("name", ["int64", "uint64"])
def test_arithmetic(name, target, tmp_path):
    a, b = BITS.view(name)[:, None], BITS.view(name)[1:]
    operators = "Add Sub Mul Min Max Less LessOrEqual Equal BitwiseXor Mod Div"
    body = "  ".join(f"y{i} = {operator}(a, b)" for i, operator in enumerate(operators.split()))
    quotient = (a - np.fmod(a, b)) // b
    expected = [
        a + b,
        a - b,
        a * b,
        np.minimum(a, b),
        np.maximum(a, b),
        a < b,
        a <= b,
        a == b,
        a ^ b,
        a % b,
        quotient,
    ]
    assert_same(run(f"{name}[n,1] a, {name}[m] b", body, tmp_path, target, a=a, b=b), expected)


@pytest.mark.parametrize("target", PHONES)
def test_shifts_powers_and_reductions(target, tmp_path):
    counts, signed = np.arange(70, dtype=np.uint64), BITS.view(np.int64)[:, None]
    body = """y = BitShift<direction="LEFT">(a, c)  y1 = BitShift<direction="RIGHT">(a, c)  y2 = Pow(s, e)
        y3 = ReduceSum<keepdims=0>(y2)  y4 = Abs(s)  y5 = Neg(s)  y6 = ReduceMin<keepdims=0>(y2)"""
    feed = {"a": BITS[:, None], "c": counts, "s": signed, "e": np.int64(counts)}
    powers = signed ** feed["e"]
    expected = [
        feed["a"] << counts,
        feed["a"] >> counts,
        powers,
        powers.sum(),
        abs(signed),
        -signed,
        powers.min(),
    ]
    assert_same(
        run("uint64[n,1] a, uint64[m] c, int64[n,1] s, int64[m] e", body, tmp_path, target, **feed), expected
    )


@pytest.mark.parametrize("target", PHONES)
def test_casts_are_exact(target, tmp_path):
    signed = BITS.view(np.int64)
    reals = np.float32([0, -0.0, 0.9, -0.9, 1e-30, -7.5, 2**23 + 1, 2**31, -(2**31), 3e15, -(2**63)])
    narrow = np.int8([-128, -1, 127])
    body = """y = Cast<to=1>(u)  y1 = Cast<to=1>(s)  y2 = Cast<to=7>(f)  y3 = Cast<to=3>(s)  y4 = Cast<to=9>(s)
        y5 = Cast<to=7>(b)  y6 = Cast<to=6>(u)  y7 = Cast<to=13>(y4)"""
    actual = run(
        "uint64[n] u, int64[n] s, float[m] f, int8[3] b",
        body,
        tmp_path,
        target,
        u=BITS,
        s=signed,
        f=reals,
        b=narrow,
    )
    sources = [BITS, signed, reals, signed, signed, narrow, BITS, signed != 0]
    dtypes = ["float32", "float32", "int64", "int8", "bool", "int64", "int32", "uint64"]
    assert_same(actual, [source.astype(dtype) for source, dtype in zip(sources, dtypes, strict=True)], 0, 0)


def test_more_sources_than_bindings(tmp_path):
    types = ["float16", "int64", "uint8", "float", "int16", "bool"] * 5
    inputs = ", ".join(f"{name}[n{i}] x{i}" for i, name in enumerate(types))
    casts = "  ".join(f"c{i} = Cast<to=1>(x{i})" for i in range(30))
    joined = ", ".join(f"c{i}, w{i}" for i in range(30))
    weights = {f"w{i}": normal(i + 1) for i in range(30)}
    model = infer_outputs(inputs, f"{casts}  y = Concat<axis=0>({joined})", **weights)
    feed = {
        f"x{i}": np.arange(i % 7).astype("float32" if name == "float" else name)
        for i, name in enumerate(types)
    }
    _, bundle = check_model(model, tmp_path, feed, targets=CHOSEN_TARGETS or ["desktop", *PHONES])
    assert inspect(bundle)["limits"]["maxPerStageDescriptorStorageBuffers"] == (
        8 if PHONES == ["webgpu"] else 4
    )


@pytest.mark.parametrize("target", PHONES)
def test_float64_is_refused_with_the_node_and_the_target(target, tmp_path):
    onnx.save(infer_outputs("double[2] x", "y = Neg(x)"), tmp_path / "m.onnx")
    said = kiln(
        "-i", tmp_path / "m.onnx", "--output_dir", tmp_path, "--export_bundle", "--target", target, code=3
    ).err
    assert f"'Neg y': it needs shaderFloat64, which the target {target} lacks" in said
    assert "--target desktop" in said
