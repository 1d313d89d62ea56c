"""Attention is one kernel that stores no scores."""

import numpy as np
import pytest
from harness import (
    TARGETS,
    assert_same,
    check_model,
    convert,
    infer_outputs,
    normal,
    run_bundle,
    schedules_of,
)

SCORES = "t = Transpose<perm=[0,1,3,2]>(k)  s = MatMul(q, t)"
SPELLINGS = {
    "plain": f"{SCORES}  p = Softmax(s)  y = MatMul(p, v)",
    "masked": f"{SCORES}  d = Div(s, eight)  m = Add(d, mask)  p = Softmax(m)  y = MatMul(p, v)",
    "torch": """t = Transpose<perm=[0,1,3,2]>(k)  a = Mul(q, half)  b = Mul(t, half)  s = MatMul(a, b)
        m = Add(s, mask)  p = Softmax(m)  bad = IsNaN(p)  w = Where(bad, zero, p)  o = MatMul(w, v)
        y = Transpose<perm=[0,2,1,3]>(o)""",
    "einsum": 's = Einsum<equation="bhqd,bhkd->bhqk">(q, k)  p = Softmax(s)  y = MatMul(p, v)',
}


def attention(spelling, queries, keys, depth, width):
    return infer_outputs(
        f"""float[2,3,{queries},{depth}] q, float[2,3,{keys},{depth}] k, float[2,3,{keys},{width}] v,
            float[{queries},{keys}] mask""",
        SPELLINGS[spelling],
        eight=np.float32(8),
        half=np.float32(0.5),
        zero=np.float32(0),
    )


def feed(queries, keys, depth, width):
    return {
        "q": normal(2, 3, queries, depth, scale=0.7),
        "k": normal(2, 3, keys, depth),
        "v": normal(2, 3, keys, width, scale=0.5),
        "mask": normal(queries, keys, scale=2),
    }


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("sizes", [(37, 41, 16, 24), (1, 131, 32, 32), (2, 9, 5, 7), (16, 8, 8, 1)], ids=str)
def test_attention_is_one_kernel(spelling, sizes, tmp_path):
    model = attention(spelling, *sizes)
    check_model(model, tmp_path, feed(*sizes))
    assert schedules_of(convert(model, tmp_path, target="desktop")[1]) == ["attention"]


@pytest.mark.parametrize("spelling", ["masked", "torch"])
def test_one_bundle_takes_a_prompt_and_a_single_token(spelling, tmp_path):
    sizes = [(1, 1), (1, 300), (1, 700), (2, 17), (5, 5), (70, 33)]
    model = attention(spelling, "n", "m", 16, 16)
    check_model(model, tmp_path, *(feed(*size, 16, 16) for size in sizes))
    assert not run_bundle(tmp_path / TARGETS[0] / "executable.kiln", feed(3, 0, 16, 16))[0].any()
    # The first two take the place of the last when a few queries have many keys.
    assert schedules_of(convert(model, tmp_path, target="desktop")[1]) == ["attention", "map", "attention"]


@pytest.mark.parametrize("spelling", ["masked", "torch"])
@pytest.mark.parametrize(("queries", "count"), [(1, 150), (19, 150), (2, 601)])
def test_masks_that_are_infinite(spelling, queries, count, tmp_path):
    """A row with no key left is NaN, unless the model asks for zeros. Late keys alone must still count."""
    inputs = feed(queries, count, 8, 8)
    feeds = []
    for value, keys in [
        (-np.inf, count),
        (-np.inf, count - 1),
        (np.finfo(np.float32).min, count),
        (np.inf, 1),
    ]:
        feeds.append({**inputs, "mask": inputs["mask"].copy()})
        feeds[-1]["mask"][0, :keys] = value
    model = attention(spelling, queries, count, 8, 8)
    for target in TARGETS:
        _, bundle = convert(model, tmp_path, target=target)
        for each in feeds:
            scale = 0.25 if spelling == "torch" else 0.125
            scores = each["q"] @ each["k"].swapaxes(2, 3) * np.float32(scale) + each["mask"]
            with np.errstate(invalid="ignore"):
                weights = np.exp(scores - scores.max(-1, keepdims=True))
            weights /= weights.sum(-1, keepdims=True)
            wanted = (
                (np.nan_to_num(weights) @ each["v"]).swapaxes(1, 2)
                if spelling == "torch"
                else weights @ each["v"]
            )
            assert_same(run_bundle(bundle, each), [wanted])


def test_grouped_causal_attention_with_a_past(tmp_path):
    model = infer_outputs(
        "float[1,4,n,16] q, float[1,2,n,16] k, float[1,2,n,16] v, float[1,2,p,16] a, float[1,2,p,16] b",
        'y, y1, y2 = Attention<is_causal=1>(q, k, v, "", a, b)',
        opset=23,
    )
    feeds = [
        {"q": normal(1, 4, new, 16), "k": normal(1, 2, new, 16), "v": normal(1, 2, new, 16, scale=2)}
        | {"a": normal(1, 2, past, 16, scale=0.9), "b": normal(1, 2, past, 16, scale=1.1)}
        for new, past in [(11, 3), (1, 40)]
    ]
    check_model(model, tmp_path, *feeds)
    assert "attention" in schedules_of(convert(model, tmp_path, target="desktop")[1])


def test_weights_that_are_an_output_too_are_stored(tmp_path):
    model = infer_outputs(
        "float[2,3,9,8] q, float[2,3,12,8] k, float[2,3,12,8] v, float[9,12] mask",
        f"{SCORES}  y1 = Softmax(s)  y = MatMul(y1, v)",
    )
    _, bundle = check_model(model, tmp_path, feed(9, 12, 8, 8))
    assert "attention" not in schedules_of(bundle)


def test_a_softmax_over_the_queries_is_not_attention(tmp_path):
    model = infer_outputs(
        "float[2,3,12,8] q, float[2,3,12,8] k, float[2,3,12,8] v, float[12,12] mask",
        f"{SCORES}  p = Softmax<axis=2>(s)  y = MatMul(p, v)",
    )
    check_model(model, tmp_path, feed(12, 12, 8, 8))


@pytest.mark.parametrize("kind", [10, 11], ids=["float16", "double"])
def test_a_softmax_of_another_type_than_the_values(kind, tmp_path):
    model = infer_outputs(
        "float[2,3,9,8] q, float[2,3,12,8] k, float[2,3,12,8] v, float[9,12] mask",
        f"{SCORES}  c = Cast<to={kind}>(s)  p = Softmax(c)  w = Cast<to=1>(p)  y = MatMul(w, v)",
    )
    check_model(model, tmp_path, feed(9, 12, 8, 8), atol=1e-5 if kind == 11 else 5e-3)
