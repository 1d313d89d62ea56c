"""Corners where GLSL is not ONNX. NumPy in float64 is the oracle. Each runs on the device and folded."""

import math

import numpy as np
import pytest
from harness import (
    TARGETS,
    assert_same,
    convert,
    infer_outputs,
    lacks_float64,
    operator_types,
    parse,
    run_bundle,
)

SPECIAL = [0, 1, 0.5, 0.29, 0.31, 0.999, 1.001, 2, 7.5, 30, 88, 1e-20, 1e-6, 1e-3, 1e12, np.inf]
REALS = np.float32([*SPECIAL, *np.negative(SPECIAL), np.nan])
NEAR_QUARTER_TURNS = np.float32([*(np.pi / 2 * np.arange(1, 400)), 16367173 * 2.0**72, 3.4028234e38])
TYPE_NAMES = {"float32": "float", "float64": "double"}


def check(body, expected, folder, rtol=2e-5, **inputs):
    def declare(name, value):
        return f"{TYPE_NAMES.get(value.dtype.name, value.dtype.name)}[{len(value)}] {name}"

    declared = ", ".join(declare(name, value) for name, value in inputs.items())
    result = f"=> ({declare('y', expected)}) {{ {body} }}"
    model = parse(f"({declared}) {result}", opset=22)
    for target in [target for target in TARGETS if not lacks_float64(target, model)]:
        _, bundle = convert(model, folder, target=target)
        assert_same(run_bundle(bundle, inputs), [expected], rtol, atol=1e-37)
    if lacks_float64(TARGETS[0], model) and expected.dtype == np.float64:
        pytest.skip("float64")
    export, bundle = convert(parse(f"() {result}", opset=22, **inputs), folder)
    assert operator_types(export) == []
    assert_same(run_bundle(bundle, {}), [expected], rtol, atol=1e-37)


def reference(function, *operands):
    with np.errstate(all="ignore"):
        return function(*(operand.astype(np.float64) for operand in operands)).astype(operands[0].dtype)


def pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def any_floats(kind, seed=0):
    """Normal numbers of every size and both signs."""
    size = np.dtype(kind).itemsize
    values = np.frombuffer(np.random.default_rng(seed).bytes(4096 * size), kind)
    return np.where(np.isfinite(values) & (abs(values) > np.finfo(kind).tiny), values, kind(1))


UNARY = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Atan": np.arctan,
    "Asinh": np.arcsinh,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Erf": np.vectorize(math.erf),
    "Exp": np.exp,
    "Log": np.log,
    "Relu": lambda x: np.maximum(x, 0),
    "Round": np.round,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sign": np.sign,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Sqrt": np.sqrt,
    "Tanh": np.tanh,
}


@pytest.mark.parametrize("name", UNARY)
def test_function_of_one_real(name, tmp_path):
    check(f"y = {name}(x)", reference(UNARY[name], REALS), tmp_path, x=REALS)


@pytest.mark.parametrize(
    ("name", "function"),
    [("Max", np.maximum), ("Min", np.minimum), ("Mod<fmod=1>", np.fmod), ("Pow", np.power)],
)
def test_function_of_two_reals(name, function, tmp_path):
    a, b = pairs(np.float32([0, 1, -1, 2, -2, 3, -17, 0.5, -0.3, 20, 12345678, np.inf, -np.inf, np.nan]))
    check(f"y = {name}(a, b)", reference(function, a, b), tmp_path, a=a, b=b)


@pytest.mark.parametrize(
    "kind", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
)
def test_integers_wrap_between_fused_operations(kind, tmp_path):
    limits = np.iinfo(kind)
    a, b = pairs(np.array([limits.min, limits.max, limits.max // 3, 0, 1, 7], kind))
    check("p = Mul(a, b)  d = Sub(p, a)  y = Max(d, b)", np.maximum(a * b - a, b), tmp_path, a=a, b=b)


def test_casts_to_float16_round_to_nearest_even(tmp_path):
    x = np.float32([1 + 2**-11, 1 + 3 * 2**-11, 65519, 65520, -1e9, 2**-25, 3 * 2**-25, 6e-5, 0.1, np.nan])
    with np.errstate(over="ignore"):
        half = x.astype(np.float16)
    check("y = Cast<to=10>(x)", half, tmp_path, rtol=0, x=x)
    check("h = Cast<to=10>(x)  y = Cast<to=1>(h)", half.astype(np.float32), tmp_path, rtol=0, x=x)


def test_zero_times_nan_is_nan(tmp_path):
    model = parse("(float[3] x) => (float[3] y) { y = Mul(x, zero) }", zero=np.float32(0))
    for target in TARGETS:
        _, bundle = convert(model, tmp_path, target=target)
        assert_same(
            run_bundle(bundle, {"x": np.float32([1, np.inf, np.nan])}), [np.float32([0, np.nan, np.nan])]
        )


@pytest.mark.parametrize(("name", "function"), [("Sin", np.sin), ("Cos", np.cos), ("Tan", np.tan)])
def test_waves_are_more_exact_than_vulkan_promises(name, function, tmp_path):
    x = np.float32([*np.linspace(-7, 7, 200), *np.linspace(100, 8000, 200), 0, 1e-20, np.inf, np.nan])
    x = np.concatenate([x, any_floats(np.float32), NEAR_QUARTER_TURNS, -NEAR_QUARTER_TURNS])
    check(f"y = {name}(x)", reference(function, x), tmp_path, x=x)


@pytest.mark.parametrize(("name", "function"), [("Sin", np.sin), ("Cos", np.cos)])
def test_waves_of_any_float64(name, function, tmp_path):
    x = np.concatenate([any_floats(np.float64), np.linspace(1, 3e6, 500), [np.inf, np.nan]])
    check(f"y = {name}(x)", reference(function, x), tmp_path, rtol=1e-12, x=x)


def test_erf_of_float64(tmp_path):
    x = np.append(np.linspace(-7, 7, 300), REALS)
    check("y = Erf(x)", UNARY["Erf"](x), tmp_path, rtol=1e-13, x=x)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_quotients_are_rounded_correctly(kind, tmp_path):
    quotients, divisors = pairs(np.arange(1, 101, dtype=kind))
    a, b = np.append(any_floats(kind), quotients * divisors), np.append(any_floats(kind, 1), divisors)
    with np.errstate(all="ignore"):
        check("y = Div(a, b)", a / b, tmp_path, rtol=0, a=a, b=b)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_quotients_at_the_ends_of_the_range(kind, tmp_path):
    most = np.finfo(kind).max
    a, b = pairs(kind([0, -0.0, 8, most, -most, np.inf, -np.inf, np.nan]))
    with np.errstate(all="ignore"):
        check("y = Div(a, b)", a / b, tmp_path, rtol=0, a=a, b=b)


def test_square_roots_are_rounded_correctly(tmp_path):
    x = np.append(abs(any_floats(np.float32)), np.arange(4096, dtype=np.float32) ** 2)
    check("y = Sqrt(x)", np.sqrt(x), tmp_path, rtol=0, x=x)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_powers_that_a_float_holds_are_exact(kind, tmp_path):
    a, b = kind([2, 2, 2, -2, 10, 3, 0.5, 1.5]), kind([20, 127, -24, 31, 10, 15, 100, 13])
    check("y = Pow(a, b)", reference(np.power, a, b), tmp_path, rtol=0, a=a, b=b)


def test_a_power_of_a_half_is_not_quite_a_square_root(tmp_path):
    body = "h = Constant<value_float=0.5>()  p = Pow(x, h)  y = Reciprocal(p)"
    check(body, np.float32([np.inf, 0, 0.5, np.nan]), tmp_path, x=np.float32([-0.0, -np.inf, 4, -4]))


def test_a_conversion_rounds_though_the_next_undoes_it(tmp_path):
    x = np.int32([16777217, -16777219, 5])
    check("f = Cast<to=1>(x)  y = Cast<to=6>(f)", x.astype(np.float32).astype(np.int32), tmp_path, x=x)


def test_zeros_of_padding_do_not_cancel_nan(tmp_path):
    body = "p = Constant<value_ints=[3, -3]>()  z = Pad(x, p)  m = Mul(z, x)  d = Div(x, z)  y = Add(m, d)"
    check(body, np.float32([np.inf, np.nan, np.nan]), tmp_path, x=np.float32([1, np.inf, 0]))


@pytest.mark.parametrize("target", [target for target in TARGETS if target in ("cpu", "desktop")])
def test_large_doubles_round(target, tmp_path):
    x = np.array(
        [0, 0.3, 0.5, 1.5, 2.5, 2**24 + 1.5, 2**31 + 0.5, 1e14 + 0.7, 2**52 - 0.5, 2**53 + 2, 1e300, np.inf]
    )
    x = np.concatenate([x, -x, [np.nan]])
    model = infer_outputs(
        "double[n] x", "y = Floor(x)  y1 = Ceil(x)  y2 = Round(x)  i = Cast<to=7>(x)  y3 = Cast<to=11>(i)"
    )
    *outputs, truncated = run_bundle(convert(model, tmp_path, target=target)[1], {"x": x})
    np.testing.assert_array_equal(truncated[abs(x) < 2**63], np.trunc(x[abs(x) < 2**63]))
    for got, wanted in zip(outputs, (np.floor(x), np.ceil(x), np.round(x)), strict=True):
        np.testing.assert_array_equal(got, wanted)
        np.testing.assert_array_equal(np.signbit(got[:-1]), np.signbit(wanted[:-1]))
