"""Streams, and graphs of kernels and models."""

import kiln as aot
import numpy as np
import onnx
import pytest
from harness import DIGITS, ROOT, TARGETS, assert_same, convert, infer_outputs, kiln, normal, run_onnxruntime
from in_process import package
from test_state import DECODER

PIPELINE = ROOT / "tests/runtime/module.yaml"
IMAGES = np.load(DIGITS / "sample/input_0.npy")


def model_module(device, folder, model, target="desktop", options=""):
    onnx.save(model, folder / "m.onnx")
    return device.load(package(folder, f"models: {{m: {{file: m.onnx, {options}}}}}", target=target))


@pytest.fixture
def module(device, tmp_path):
    return device.load(package(tmp_path, PIPELINE))


@pytest.mark.parametrize("target", TARGETS)
def test_a_network_between_kernels_is_recorded_once(target, device, tmp_path):
    read = device.load(package(tmp_path, PIPELINE, target=target))["read_digits"]
    stream = aot.Stream(device)
    for count, recordings in [(3, 1), (10, 2)]:
        levels = np.rint(IMAGES[:count, 0] * 16).astype(np.int32)
        on_device = device.array(levels)
        for scale in (1 / 16, 1 / 64, 1 / 16):
            stream.launch(read, levels=on_device, scale=scale)
            probabilities = run_onnxruntime(
                DIGITS / "model.onnx", {"image": np.float32(levels * scale)[:, None]}
            )[1]
            assert_same(stream.results(), [probabilities.argmax(1).astype(np.int32), probabilities.max(1)])
        assert stream.recording_count == recordings


def test_repeats_nest_and_follow_their_counts(module, device):
    stream, x = aot.Stream(device), device.zeros(3)
    for outer, recordings in [(2, 1), (2, 1), (0, 2), (5, 3)]:
        x.write([0, 0, 0])
        stream.launch(module["nested"], x, outer)
        stream.submit()
        assert x.numpy().tolist() == [outer * (1 + 3 * 2 * 0.5)] * 3
        assert stream.recording_count == recordings


def test_launches_keep_their_order_values_and_results(module, device):
    stream, x = aot.Stream(device), device.zeros(2)
    for amounts in ([1, 10, 100], [2, 20, 200]):
        start = x.numpy()[0]
        launches = [stream.launch(module["add"], x, amount) for amount in amounts]
        assert not stream.is_done()
        assert [stream.results(launch)[0] - start for launch in launches] == np.cumsum(amounts).tolist()
        assert stream.is_done()
    assert stream.recording_count == 1


def test_a_graph_from_calls(module, device):
    fixed, graph, stream = device.zeros(1), device.graph("mine"), aot.Stream(device)
    graph.add(module["add"], aot.GraphParameter("x"), aot.GraphParameter("step"), repeat=3)
    graph.add(module["add"], fixed, 1)
    assert [(p.name, p.passing) for p in graph.parameters] == [("x", "ndarray"), ("step", "value")]
    with pytest.raises(aot.KilnError, match="'x' must be an ndarray"):
        graph.add(module["add"], aot.GraphParameter("step"), 1)
    with pytest.raises(aot.KilnError, match="not a graph from kiln_graph_create"):
        module["nested"].add(graph, fixed, 1)

    x = device.zeros(5)
    stream.launch(graph, x=x, step=2)
    graph.add(graph, aot.GraphParameter("x"), 10)  # what it was, so this is no recursion
    stream.wait()
    assert (x.numpy()[4], fixed.numpy()[0]) == (6, 1)
    stream.launch(graph, x=x, step=1)
    stream.wait()
    assert (x.numpy()[4], fixed.numpy()[0]) == (6 + 3 + 30, 3)


@pytest.mark.parametrize("target", TARGETS)
def test_a_model_on_ndarrays(target, device, tmp_path):
    model = infer_outputs(
        "float[n,n] x", "t = Transpose(x)  y = MatMul(t, x)  y1 = Identity(x)  y2 = Identity(y)"
    )
    function, stream = model_module(device, tmp_path, model, target)["m"], aot.Stream(device)
    # The second call outgrows the arena that the first has already been recorded with.
    sources = [normal(5, 5), normal(90, 90)]
    arrays = [[device.array(source), device.zeros(source.shape)] for source in sources]
    for x, other in arrays:
        stream.launch(function, x, y=x, y1=other)
    for launch, (source, (x, other)) in enumerate(zip(sources, arrays, strict=True)):
        last = stream.results(launch)[2]
        assert_same([x.numpy(), other.numpy(), last], run_onnxruntime(model, {"x": source}), atol=1e-4)
    with pytest.raises(aot.KilnError, match=r"'y' has the shape \[90, 90\], but the model gives \[5, 5\]"):
        function(arrays[0][0], y=arrays[1][0])


def test_sizes_from_data_and_default_inputs(device, tmp_path):
    model = infer_outputs(
        "float[n] x, float[1] least", "g = Greater(x, least)  y = NonZero(g)", least=np.float32([0])
    )
    function = model_module(device, tmp_path, model)["m"]
    for inputs in ({"x": normal(9)}, {"x": -normal(9)}, {"x": normal(9), "least": np.float32([9])}):
        assert_same(function(**inputs), run_onnxruntime(model, inputs))


def test_a_stream_keeps_a_models_state(device, tmp_path):
    decoder = model_module(device, tmp_path, DECODER, options="state: {past: y1, total: y2}")["m"]
    stream = aot.Stream(device)
    for _ in range(2):
        state = {"past": normal(3, 2, 0, 4), "total": np.zeros(4, np.float32)}
        feeds = [normal(3, 2, length, 4) for length in (2, 1, 40)]
        for launch, x in [(stream.launch(decoder, x), x) for x in feeds]:
            state["past"], expected, state["total"] = run_onnxruntime(DECODER, {"x": x} | state)
            assert_same(stream.results(launch), [expected], atol=1e-4)
        stream.reset_state()


def test_bundles_and_models_join(device, tmp_path):
    negation = convert(
        infer_outputs("float[2] x", "y = Mul(x, w)", w=np.float32([-1, -2])), tmp_path, target="desktop"
    )[1]
    earlier = package(tmp_path, PIPELINE).rename(tmp_path / "earlier.kiln")
    description = f"""
    imports: [earlier.kiln, {{file: earlier.kiln, prefix: second.}}]
    models: {{negate: {negation}}}
    """
    bundle = package(tmp_path, description, DIGITS / "model.onnx")
    module = device.load(bundle)
    assert module["negate"]([3, 4])[0].tolist() == [-3, -8]
    levels = np.rint(IMAGES[:, 0] * 16).astype(np.int32)
    assert module["second.read_digits"](levels, 1 / 16)[0].tolist() == list(range(10))
    assert (module.fields["images_read"].numpy(), module.fields["second.images_read"].numpy()) == (0, 10)
    assert (
        "0 1 2 3 4 5 6 7 8 9" in kiln("run", bundle, "--model", "model", "--input_dir", DIGITS / "sample").out
    )
    assert "two models, kernels or graphs are named 'digits'" in package(tmp_path, earlier, earlier, code=3)
    for_lavapipe = convert(DIGITS / "model.onnx", tmp_path, target="cpu")[1]
    assert "only on the target 'cpu'" in package(tmp_path, for_lavapipe, code=3)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        ("ad: [x, 1]", "calling 'ad': there is no such model, kernel or earlier graph. Did you mean 'add'?"),
        ("g: [x]", "no such model, kernel or earlier graph"),
        ("add: [y, 1]", "no parameter, local or field 'y'"),
        ("add: [x]", "'amount' (float32[]) was not given"),
        ("add: [x, [1, 2]]", "must be float32[], and not this list"),
        ("add: {x: images_read, amount: 1}", "'x' is int32[], but the kernel takes float32[n]"),
        ("nested: [x, 1.5]", "must be int32[], and not '1.5'"),
        ("nested: [x, 3000000000]", "must be int32[]"),
        ("{repeat: m, calls: []}", "nothing sets the size 'm'"),
    ],
)
def test_calls_are_checked_when_packaging(call, complaint, tmp_path):
    graph = f"graphs:\n  g:\n    parameters:\n      x: float32[n]\n    calls:\n      - {call}"
    said = package(tmp_path, PIPELINE, graph, code=3)
    assert "the graph 'g': line 6: " in said
    assert complaint in said


def test_a_models_options(device, tmp_path):
    options = "precision: fp16, input_shape: {image: [10, 1, 8, 8]}"
    digits = model_module(device, tmp_path, onnx.load(DIGITS / "model.onnx"), options=options)["m"]
    assert digits.parameters[0].shape == (10, 1, 8, 8)
    error = abs(digits(IMAGES)[1] - np.load(DIGITS / "sample/output_1.npy")).max()
    assert 1e-6 < error < 5e-3


OPEN = """
models: {positive: m.onnx}
kernels:
  add:
    parameters: {x: "float32[n]", amount: float32}
    threads: n
    source: void main() { x[index] += amount; }
graphs:
  inner:
    parameters: {x: "float32[n]", amount: float32}
    returns: {kept: "float32[k]"}
    calls:
      - positive: [x, kept]
      - add: [kept, amount]
  outer:
    parameters: {x: "float32[n]", amount: float32}
    locals: {once: "float32[k]"}
    returns: {twice: "float32[j]"}
    calls:
      - inner: [x, amount, once]
      - repeat: 2
        calls: [inner: [once, amount, twice]]
"""


@pytest.mark.parametrize("target", TARGETS)
def test_data_decides_the_size_of_a_result(target, device, tmp_path):
    onnx.save(
        infer_outputs("float[n] x", "m = Greater(x, zero)  y = Compress(x, m)", zero=np.float32(0)),
        tmp_path / "m.onnx",
    )
    module = device.load(package(tmp_path, OPEN, target=target))
    assert module["outer"].results[0].shape == (-1,)
    for x, amount in [(normal(40), -0.5), (normal(40, scale=2), -1), (-np.ones(40, np.float32), 1)]:
        once = x[x > 0] + amount
        assert_same(module["inner"](x, amount), [once])
        assert_same(module["outer"](x, amount), [once[once > 0] + amount])
    with pytest.raises(aot.KilnError, match=r"'kept' has the shape \[3\], but the graph gives \[40\]"):
        module["inner"](np.ones(40, np.float32), 0, device.zeros(3))
    assert "nothing sets the size 'k'" in package(tmp_path, OPEN.replace("- positive: [x, kept]", ""), code=3)
