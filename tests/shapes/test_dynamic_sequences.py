"""Sequences whose length is known only when the model runs, against onnxruntime."""

import numpy as np
import pytest
from harness import check_model, infer_outputs, normal, refusal

WEIGHTS = {
    "zero": np.int64(0),
    "one": [1],
    "start": [0],
    "two": np.int64(2),
    "yes": True,
    "last": np.int64(-1),
}
ROW = "e = Gather(x, i)  t = SequenceInsert(s, e)"
PREFIX = "k = Add(i, one)  r = Gather(x, i)  e = Slice(r, start, k, one)  t = SequenceInsert(s, e)"
SLICE = "k = Add(i, one)  j = Sub(k, one)  e = Slice(x, j, k)  t = SequenceInsert(s, e)"
TWICE = "e = Gather(x, i)  u = SequenceInsert(s, e)  f = Exp(e)  t = SequenceInsert(u, f)"
EMPTY = "first = SequenceEmpty()"
STARTED = "head = Gather(x, last)  first = SequenceConstruct(head)"


def appending(before, trip, after):
    body = f"""shape = Shape(x)  trips = Gather(shape, zero)  {before}
        made = Loop(trips, yes, first) <body = b(int64 i, bool c, seq(float) s) => (bool d, seq(float) t) {{
            d = Identity(c)  {trip} }}>
        {after}"""
    return infer_outputs("float[n,m,5] x", body, **WEIGHTS)


@pytest.mark.parametrize(
    ("before", "trip", "after"),
    [
        (
            EMPTY,
            ROW,
            "y = ConcatFromSequence<axis=-1, new_axis=1>(made)  y1 = ConcatFromSequence<axis=1>(made)",
        ),
        (EMPTY, ROW, "y = SequenceAt(made, last)  y1 = SequenceLength(made)"),
        (STARTED, TWICE, "y = ConcatFromSequence<axis=0>(made)"),
        (
            EMPTY,
            PREFIX,
            "y = ConcatFromSequence<axis=1>(made)  y1 = SequenceAt(made, last)  y2 = SequenceLength(made)",
        ),
        (STARTED, PREFIX, "longer = SequenceInsert(made, head)  y = ConcatFromSequence<axis=-1>(longer)"),
        (
            EMPTY,
            SLICE,
            "y = ConcatFromSequence<axis=1, new_axis=1>(made)  y1 = ConcatFromSequence<axis=2>(made)",
        ),
    ],
    ids=["joined", "indexed", "twice", "ragged", "ragged_started", "equal_by_chance"],
)
def test_a_loop_appends(before, trip, after, tmp_path):
    check_model(appending(before, trip, after), tmp_path, {"x": normal(4, 2, 5)}, {"x": normal(1, 3, 5)})


@pytest.mark.parametrize(
    "split",
    [
        "SplitToSequence<axis=1>(x)",
        "SplitToSequence<axis=1, keepdims=0>(x)",
        "SplitToSequence<axis=1>(x, two)",
        "SplitToSequence<axis=1>(x, lengths)",
    ],
)
def test_a_dynamic_axis_is_split(split, tmp_path):
    body = f"parts = {split}  y = SequenceAt(parts, last)  y1 = SequenceLength(parts)  y2 = ConcatFromSequence<axis=1>(parts)"
    model = infer_outputs("float[2,n,3] x, int64[k] lengths", body, **WEIGHTS)
    feeds = [{"x": normal(2, sum(lengths), 3), "lengths": lengths} for lengths in ([1, 3, 1], [2, 2])]
    check_model(model, tmp_path, *feeds)


RECURRENT = "p = SequenceAt(s, last)  e = Tanh(p)  t = SequenceInsert(s, e)"
HISTORY = """r = Gather(x, i)  n = SequenceLength(s)  f = Cast<to=1>(n)  g = Mul(r, f)  u = SequenceInsert(s, g)
    all = ConcatFromSequence<axis=0, new_axis=1>(u)  e = ReduceMean<keepdims=0>(all, start)  t = SequenceInsert(u, e)"""
SOMETIMES = """e = Gather(x, i)  rest = Mod(i, two)  skips = Cast<to=9>(rest)
    t = If(skips) <then_branch = keep() => (seq(float) p) { p = Identity(s) },
                   else_branch = grow() => (seq(float) q) { q = SequenceInsert(s, e) }>"""
SPLIT = "first = SplitToSequence(x)"


@pytest.mark.parametrize(
    ("before", "trip"),
    [(STARTED, RECURRENT), (SPLIT, RECURRENT), (EMPTY, HISTORY), (EMPTY, SOMETIMES), (STARTED, SOMETIMES)],
    ids=["recurrent", "split", "history", "sometimes", "sometimes_started"],
)
def test_a_loop_reads_its_sequence_or_appends_in_some_trips(before, trip, tmp_path):
    model = appending(before, trip, "y = ConcatFromSequence<axis=0>(made)  y1 = SequenceLength(made)")
    check_model(model, tmp_path, {"x": normal(5, 2, 5)}, {"x": normal(1, 3, 5)})


@pytest.mark.parametrize("other", ["SequenceConstruct(x, x)", "SequenceConstruct(x)", "SequenceEmpty()"])
def test_branches_give_sequences(other, tmp_path):
    body = f"""s = If(c) <then_branch = a() => (seq(float) p) {{ e = Exp(x)  p = SequenceConstruct(e, x) }},
                          else_branch = b() => (seq(float) q) {{ q = {other} }}>
        t = SequenceInsert(s, x)  y = ConcatFromSequence<axis=1>(t)"""
    feeds = [{"x": normal(2, 3), "c": side} for side in (True, False)]
    check_model(infer_outputs("float[n,3] x, bool c", body), tmp_path, *feeds)


def test_erasing_inside_the_loop_needs_a_pinned_length(tmp_path):
    trip = "e = Gather(x, i)  u = SequenceInsert(s, e)  t = SequenceErase(u, zero)"
    model = appending(STARTED, trip, "y = ConcatFromSequence<axis=0>(made)")
    assert "--input_shape" in refusal(model, tmp_path)
    check_model(model, tmp_path, {"x": normal(3, 2, 5)}, flags=["--input_shape", "x=3,2,5"])
