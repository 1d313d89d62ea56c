"""TopK, Unique, NonZero, CumSum and reducing scatters, at sizes on both sides of where their algorithms change."""

import json

import numpy as np
import pytest
from harness import TARGETS, check_model, convert, infer_outputs, kiln, normal, run_bundle


def few_values(*shape, count=40):
    return np.random.default_rng(shape).integers(-count, count, shape)


@pytest.mark.parametrize(
    ("shape", "count"),
    [
        ((1, 513), 513),
        ((3, 1301), 700),
        ((1, 150_001), 50),
        ((70, 1000), 2),
        ((2, 20_011), 1),
        ((2, 4099), 64),
        ((3, 8203), 2000),
        ((1, 40_960), 300),
    ],
    ids=str,
)
def test_top_k_keeps_equal_values_in_order(shape, count, tmp_path):
    model = infer_outputs(
        f"float{list(shape)} x", "y, y1 = TopK(x, k)  y2, y3 = TopK<largest=0>(x, k)", k=[count]
    )
    check_model(model, tmp_path, {"x": normal(*shape)}, {"x": np.float32(few_values(*shape))})


@pytest.mark.parametrize("kind", ["float", "int64"])
def test_top_k_of_any_length_and_count_along_a_leading_axis(kind, tmp_path):
    model = infer_outputs(f"{kind}[n,m] x, int64[1] k", "y, y1 = TopK<axis=0>(x, k)")
    feeds = [
        {"x": (few_values(length, 2, count=900) << 33).astype(kind.replace("float", "f4")), "k": [count]}
        for length, count in [(1, 1), (7, 0), (300, 300), (257, 3), (5000, 17), (70_001, 5)]
    ]
    check_model(model, tmp_path, *feeds)


def test_top_k_of_many_extreme_integers_in_any_number_of_rows(tmp_path):
    model = infer_outputs(
        "int32[9001,n] x", "y, y1 = TopK<axis=0>(x, k)  y2, y3 = TopK<axis=0, largest=0>(x, k)", k=[1500]
    )
    limits = np.iinfo(np.int32)
    anything = few_values(9001, 3, count=limits.max).astype(np.int32)
    extremes = np.tile(np.int32([limits.min, limits.max]), (9001, 1))
    extremes[::9] = -1
    check_model(model, tmp_path, {"x": anything}, {"x": extremes}, {"x": anything[:, :1]})


@pytest.mark.parametrize("target", TARGETS)
def test_top_k_among_infinities_and_nan(target, tmp_path):
    x = np.full(3001, -np.inf, np.float32)
    x[[5, 2999, 1500, 17, 18]] = [np.inf, np.nan, -0.0, 0.0, -1e-30]
    model = infer_outputs("float[3001] x", "v, y = TopK(x, k)  w, y1 = TopK<largest=0>(z, k)", k=[7])
    model.graph.input.append(model.graph.input[0])
    model.graph.input[1].name = "z"
    feed = {"x": x, "z": np.where(np.isinf(x), np.float32("nan"), x)}
    largest, least = run_bundle(convert(model, tmp_path, target=target)[1], feed)
    assert largest.tolist() == [2999, 5, 17, 1500, 18, 0, 1]
    assert least.tolist() == [18, 17, 1500, 0, 1, 2, 3]


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique_values(is_sorted, tmp_path):
    model = infer_outputs("int64[n] x", f"y, y1, y2, y3 = Unique<sorted={is_sorted}>(x)")
    check_model(model, tmp_path, *({"x": few_values(length, count=700)} for length in (1, 255, 257, 9001)))


def test_unique_rows(tmp_path):
    model = infer_outputs("float[n,m] x", "y, y1, y2, y3 = Unique<axis=0>(x)")
    sizes = [(1, 3), (17, 2), (700, 5), (90, 1)]
    check_model(model, tmp_path, *({"x": np.float32(few_values(*size, count=1))} for size in sizes))


def test_positions_and_prefix_sums_of_long_tensors(tmp_path):
    model = infer_outputs(
        "int64[n] x", "y = NonZero(x)  y1 = CumSum(x, a)  y2 = CumSum<reverse=1, exclusive=1>(x, a)", a=0
    )
    lengths = (1, 31, 32, 4097, 70_003)
    check_model(
        model, tmp_path, {"x": np.zeros(40, np.int64)}, *({"x": few_values(n, count=2)} for n in lengths)
    )


@pytest.mark.parametrize("reduction", ["add", "max", "mul"])
def test_scatters_whose_updates_collide(reduction, tmp_path):
    model = infer_outputs(
        "float[m,3] x, int64[n,1] rows, int64[n,3] places, float[n,3] u",
        f'''y = ScatterND<reduction="{reduction}">(x, rows, u)
        y1 = ScatterElements<reduction="{reduction}">(x, places, u)''',
    )
    feeds = [
        {
            "x": normal(size, 3),
            "rows": few_values(count, 1, count=size),
            "places": few_values(count, 3, count=size),
            "u": 1 + normal(count, 3, scale=0.01),
        }
        for size, count in [(1, 600), (50, 3), (301, 2500)]
    ]
    check_model(model, tmp_path, *feeds)


def test_a_chain_of_scatters_leaves_earlier_tensors_alone(tmp_path):
    body = """a = Neg(x)  b = ScatterND(a, i, u)  g = GatherND(b, i)  c = ScatterND(b, j, g)
        y = ScatterND<reduction="add">(c, i, u)  y1 = Add(b, y)  y2 = ScatterND(x, j, u)  y3 = Relu(x)"""
    model = infer_outputs("float[5,40] x, float[1,40] u, int64[1,1] i", body, j=[[3]])
    check_model(model, tmp_path, {"x": normal(5, 40), "u": normal(1, 40), "i": [[1]]})


@pytest.mark.parametrize("rows", [7, "n"])
def test_updates_of_one_row_from_another_are_made_in_place(rows, tmp_path):
    """PyTorch exports x[j] = x[i] + u so. One tensor on the way is an output, and must stay as it was."""
    body = " ".join(
        f"g{i} = GatherND(t{i}, r{i * 3 % 7})  s{i} = Add(g{i}, u)  t{i + 1} = ScatterND(t{i}, r{i % 7}, s{i})"
        for i in range(12)
    )
    model = infer_outputs(
        f"float[{rows},1001] t0, float[1001] u",
        f"{body}  y = Identity(t12)  y1 = Identity(t5)",
        **{f"r{row}": [[row]] for row in range(7)},
    )
    check_model(model, tmp_path, {"t0": normal(7, 1001), "u": normal(1001)})
    if rows == 7:
        profile = json.loads(kiln("bench", convert(model, tmp_path)[1], "--profile", "--json").out)["profile"]
        assert sum(step["schedule"] == "map" and step["operations"] >= 7 * 1001 for step in profile) <= 4
