"""--activations, and the float16 cache of a decoder."""

import json
import zipfile

import numpy as np
import pytest
from harness import (
    TARGETS,
    convert,
    infer_outputs,
    normal,
    operator_types,
    refusal,
    run_bundle,
    run_onnxruntime,
    schedules_of,
)

LAYERS = infer_outputs(
    "float[n,96] x",
    "h = MatMul(x, v)  r = Relu(h)  y = MatMul(r, w)",
    21,
    v=normal(96, 64, scale=0.1),
    w=normal(64, 40, scale=0.1),
)


def error_of(actual, expected):
    return np.abs(actual - expected).max() / np.abs(expected).max()


def count_second_forms(bundle):
    return sum(name.endswith("_matrices.spv") for name in zipfile.ZipFile(bundle).namelist())


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("arrives_quantised", [False, True])
@pytest.mark.parametrize(
    ("weights", "activations", "tolerance"),
    [("int4_weight", "fp16", 2e-3), ("int8_weight", "fp16", 2e-3), ("int8_weight", "int8", 2e-2)],
)
def test_activations_add_only_their_own_error(
    weights, activations, tolerance, arrives_quantised, target, tmp_path
):
    (tmp_path / "plain").mkdir()
    quantised, _ = convert(LAYERS, tmp_path / "plain", "--precision", weights)
    source, flags = (quantised, []) if arrives_quantised else (LAYERS, ["--precision", weights])
    export, bundle = convert(source, tmp_path, *flags, "--activations", activations, "--check", target=target)
    assert operator_types(export).count("MatMulInteger") == (2 if activations == "int8" else 0)
    assert target != "desktop" or count_second_forms(bundle) == 2
    for rows in (1, 70):
        inputs = {"x": normal(rows, 96)}
        (expected,) = run_onnxruntime(quantised, inputs)
        assert 0 < error_of(run_bundle(bundle, inputs)[0], expected) < tolerance
        assert error_of(run_onnxruntime(export, inputs)[0], expected) < tolerance


def test_int8_activations_scale_each_row_by_itself(tmp_path):
    x = normal(4, 96) * np.float32([[1e-6], [0], [1e6], [np.nan]])
    (expected,) = run_onnxruntime(LAYERS, {"x": x})
    (actual,) = run_bundle(
        convert(LAYERS, tmp_path, "--activations", "int8", target=TARGETS[-1])[1], {"x": x}
    )
    assert max(error_of(actual[row], expected[row]) for row in (0, 2)) < 3e-2
    assert not actual[1].any()
    assert np.isnan(actual[3]).all()


@pytest.mark.parametrize("flags", ["--activations fp8", "--activations int8 --precision fp16"])
def test_wrong_activations_are_explained(flags, tmp_path):
    assert "--activations" in refusal(LAYERS, tmp_path, *flags.split(), code=2)


@pytest.mark.parametrize("target", TARGETS)
def test_a_cache_of_float16_values_is_stored_in_float16(target, tmp_path):
    model = infer_outputs(
        "float[1,n,32] x, float[1,past,32] k0, float[1,past,32] v0",
        """q = MatMul(x, a)  k = MatMul(x, b)  v = MatMul(x, c)  y1 = Concat<axis=1>(k0, k)  y2 = Concat<axis=1>(v0, v)
        t = Transpose<perm=[0,2,1]>(y1)  s = MatMul(q, t)  p = Softmax(s)  m = MatMul(p, y2)  y = MatMul(m, d)""",
        **{name: normal(32, 32, scale=0.1 + i / 100) for i, name in enumerate("abcd")},
    )
    _, bundle = convert(model, tmp_path, "--precision=fp16", "--state", "k0=y1", "v0=y2", target=target)
    (plan,) = json.loads(zipfile.ZipFile(bundle).read("manifest.json"))["models"]
    assert [state["type"] for state in plan["states"]] == ["float16"] * 2
    assert target != "desktop" or "attention_matrices" in " ".join(zipfile.ZipFile(bundle).namelist())
    state, earlier = [np.zeros((1, 0, 32), np.float32)] * 2, []
    for inputs in ({"x": normal(1, 70, 32)}, {"x": normal(1, 1, 32)}):
        *state, expected = run_onnxruntime(model, inputs | {"k0": state[0], "v0": state[1]})
        assert error_of(run_bundle(bundle, inputs, after=earlier)[0], expected) < 5e-3
        earlier.append(inputs)


@pytest.mark.parametrize("flags", ["--precision fp16", "--precision int8_weight --activations fp16"])
def test_the_projection_after_a_gate_uses_matrices_and_may_exceed_float16(flags, tmp_path):
    model = infer_outputs(
        "float[40,32] x",
        "g = MatMul(x, a)  u = MatMul(x, b)  s = Sigmoid(g)  t = Mul(g, s)  h = Mul(t, u)  y = MatMul(h, c)",
        a=normal(32, 48, scale=2),
        b=normal(32, 48, scale=3),
        c=normal(48, 64, scale=200),
    )
    inputs = {"x": normal(40, 32)}
    (expected,) = run_onnxruntime(model, inputs)
    assert np.abs(expected).max() > 65504
    _, bundle = convert(model, tmp_path, *flags.split(), target="desktop")
    assert count_second_forms(bundle) == schedules_of(bundle).count("shared_tiles") >= 2
    assert error_of(run_bundle(bundle, inputs)[0], expected) < 2e-2
