"""The execution provider, against onnxruntime's own for the CPU."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from harness import DIGITS, assert_same, kiln, normal, parse, run_onnxruntime
from provider import NAME, kiln_session

IMAGES = np.load(DIGITS / "sample/input_0.npy")
INFO = 1


def compiled_groups(capfd):
    return [int(count) for count in re.findall(r"kiln compiles (\d+) nodes", capfd.readouterr().err)]


def with_strings():
    return parse(
        """(float[n,8] x) => (float[n,8] y, string[n] names) {
            scores = MatMul(x, w)  best = ArgMax<axis=1, keepdims=0>(scores)
            names = Gather(words, best)  numbers = Cast<to=1>(names)
            column = Unsqueeze(numbers, one)  y = Mul(scores, column) }""",
        w=normal(8, 8),
        words=np.array([f"{i}.5" for i in range(8)], object),
        one=[1],
    )


def test_dynamic_shapes_are_compiled_once_and_threads_may_share(capfd):
    session = kiln_session(DIGITS / "model.onnx", log_level=INFO)
    assert session.get_providers()[0] == NAME
    feeds = [{"image": IMAGES[:count]} for count in (1, 10, 3, 7)] * 3
    with ThreadPoolExecutor(3) as pool:
        for feed, outputs in zip(feeds, pool.map(lambda feed: session.run(None, feed), feeds), strict=True):
            assert_same(outputs, run_onnxruntime(DIGITS / "model.onnx", feed))
    assert len(compiled_groups(capfd)) == 1


def test_a_model_with_strings_is_split(capfd):
    session, feed = kiln_session(with_strings(), alone=False, log_level=INFO), {"x": normal(5, 8)}
    assert compiled_groups(capfd) == [2, 2]
    (y, names), (wanted, wanted_names) = session.run(None, feed), run_onnxruntime(with_strings(), feed)
    assert_same([y], [wanted])
    assert names.tolist() == wanted_names.tolist()
    with pytest.raises(Exception, match="fallback to CPU EP has been explicitly disabled"):
        kiln_session(with_strings())


GRAPHS = {
    "control flow": """(float[n,8] x, int64 trips) => (float[n,8] y) {
        y = Loop(trips, "", x) <body = g (int64 i, bool c, float[n,8] v) => (bool more, float[n,8] next) {
            more = Identity(c)  total = ReduceSum<keepdims=0>(v)  zero = Constant<value = float {0}>()  up = Less(zero, total)
            next = If(up) <then_branch = t () => (float[n,8] a) { a = MatMul(v, w) },
                           else_branch = e () => (float[n,8] b) { b = Sub(x, v) }> }> }""",
    "sequences": """(float[n,8] x, int64 trips) => (float[n,1] y) {
        m = MatMul(x, w)  parts = SplitToSequence<axis=1>(m)  y = SequenceAt(parts, trips) }""",
    "sizes from data": """(float[n,8] x, int64 trips) => (int64[2,k] y, float[j,8] z) {
        m = MatMul(x, w)  r = Relu(m)  y = NonZero(r)  s = Shape(x)  z = ConstantOfShape<value = float[1] {3}>(s) }""",
    "absent operands": """(float[n,8] x, int64 trips) => (float[n,8] y) {
        top = Cast<to=1>(trips)  m = MatMul(x, w)  y = Clip(m, "", top) }""",
    "overridable weight": "(float[n,8] x, int64 trips, float[8,8] w) => (float[n,8] y) { y = MatMul(x, w) }",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_whole_graphs_stay_with_kiln(name):
    model = parse(GRAPHS[name], w=normal(8, 8, scale=0.3))
    session = kiln_session(model)
    for rows, trips in [(3, 0), (5, 3)]:
        feed = {"x": normal(rows, 8), "trips": np.array(trips)}
        assert_same(session.run(None, feed), run_onnxruntime(model, feed))


def test_external_data_and_options(tmp_path):
    model, feed = (
        parse("(float[n,64] x) => (float[n,64] y) { y = MatMul(x, w) }", w=normal(64, 64)),
        {"x": normal(2, 64)},
    )
    (wanted,) = run_onnxruntime(model, feed)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    assert_same(kiln_session(tmp_path / "m.onnx").run(None, feed), [wanted])
    (rough,) = kiln_session(tmp_path / "m.onnx", options={"precision": "int8_weight"}).run(None, feed)
    assert 1e-3 < np.abs(rough - wanted).max() < 0.3
    with pytest.raises(Exception, match="Did you mean 'precision'"):
        kiln_session(tmp_path / "m.onnx", options={"precison": "fp16"})


@pytest.mark.parametrize("embeds", ["0", "1"])
@pytest.mark.parametrize("is_split", [False, True])
def test_a_saved_context_starts_without_compiling(embeds, is_split, tmp_path, capfd):
    model = with_strings() if is_split else onnx.load(DIGITS / "model.onnx")
    feed = {"x": normal(5, 8)} if is_split else {"image": IMAGES}
    (tmp_path / "made").mkdir()
    entries = {
        "ep.context_enable": "1",
        "ep.context_embed_mode": embeds,
        "ep.context_file_path": str(tmp_path / "made/m.onnx"),
    }
    kiln_session(model, alone=not is_split, entries=entries, log_level=INFO)
    groups = len(compiled_groups(capfd))
    folder = (tmp_path / "made").rename(tmp_path / "moved")
    assert [node.op_type for node in onnx.load(folder / "m.onnx").graph.node].count("EPContext") == groups > 0
    assert len(list(folder.glob("*.kiln"))) == (0 if embeds == "1" else groups)

    session = kiln_session(folder / "m.onnx", alone=not is_split, log_level=INFO)
    assert compiled_groups(capfd) == []
    assert_same(session.run(None, feed)[:1], run_onnxruntime(model, feed)[:1])


def test_bundles_for_webgpu_find_their_device(tmp_path):
    entries = {"ep.context_enable": "1", "ep.context_file_path": str(tmp_path / "m.onnx")}
    compiled = kiln_session(DIGITS / "model.onnx", options={"target": "webgpu"}, entries=entries)
    (bundle,) = tmp_path.glob("*.kiln")
    assert "webgpu" in kiln("inspect", bundle).out
    feed = {"image": IMAGES}
    for session in (compiled, kiln_session(tmp_path / "m.onnx")):
        assert_same(session.run(None, feed), run_onnxruntime(DIGITS / "model.onnx", feed))


def test_a_context_cannot_name_a_file_outside_its_folder(tmp_path):
    model = parse(f"""(float[1] x) => (float[1] y) {{
        y = com.microsoft.EPContext<embed_mode=0, ep_cache_context="../m.kiln", source="{NAME}">(x) }}""")
    onnx.save(model, tmp_path / "m.onnx")
    with pytest.raises(Exception, match="outside the model's folder"):
        kiln_session(tmp_path / "m.onnx")
