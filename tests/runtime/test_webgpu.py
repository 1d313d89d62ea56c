"""The target webgpu, through wgpu-native over lavapipe. scripts/test-platforms runs the operators' tests on it."""

import functools
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, c_float, c_int32, cast, create_string_buffer

import kiln as aot
import numpy as np
import onnx
import pytest
from decoders import Reference, decoder
from harness import (
    DIGITS,
    ROOT,
    WEBGPU,
    WGPU_FAULTS,
    assert_same,
    convert,
    execute,
    infer_outputs,
    normal,
    parse,
    run_bundle,
    run_onnxruntime,
)
from in_process import package
from kiln import _api
from test_command_line import repack
from test_runtime import DIGIT, IMAGES, MODULE, PROBABILITIES

kiln = functools.partial(execute, env=WGPU_FAULTS)


def check(bundle, model, feed, **tolerances):
    assert_same(run_bundle(bundle, feed, env=WGPU_FAULTS), run_onnxruntime(model, feed), **tolerances)


def manifest_of(bundle):
    with zipfile.ZipFile(bundle) as archive:
        return json.loads(archive.read("manifest.json"))


def test_the_selftest():
    tests = json.loads(kiln("selftest", "--target", "webgpu", "--json").out)["tests"]
    assert len(tests) > 60
    assert [test for test in tests if test["failure"]] == []


def test_every_way_to_run_finds_the_device(tmp_path):
    flags = ["--output_dir", tmp_path, "--export_bundle", "--target", "webgpu", "--check", "--run"]
    assert "through WebGPU" in kiln("-i", DIGITS / "model.onnx", *flags).err
    bundle = tmp_path / "executable.kiln"
    report = json.loads(kiln("bench", bundle, "--iterations", 2, "--profile", "--json").out)
    assert "through WebGPU" in report["device"]
    assert all(step["ms"] > 0 for step in report["profile"])
    sources = [(bundle, {}), (bundle.read_bytes(), {}), (DIGITS / "model.onnx", {"target": "webgpu"})]
    for source, options in sources:
        assert_same(
            aot.InferenceSession(source, **options).run(None, {"image": IMAGES}), [DIGIT, PROBABILITIES]
        )
    with pytest.raises(aot.KilnError, match=r"lacks WGSL.*kiln_device_for_bundle"):
        aot.Device().load(bundle)


def test_the_variable_chooses_between_variants(tmp_path):
    flags = ["--output_dir", tmp_path, "--export_bundle", "--check", "--target", "webgpu,desktop"]
    assert kiln("-i", DIGITS / "model.onnx", *flags).out.count("digit: ok") == 2
    words = ["bench", tmp_path / "executable.kiln", "--iterations", 1, "--json"]
    assert json.loads(kiln(*words).out)["target"] == "desktop"
    assert json.loads(execute(*words, env=WEBGPU).out)["target"] == "webgpu"
    assert "'glide'; use vulkan, opengl" in execute(*words, env={"KILN_WEBGPU_BACKEND": "glide"}, code=2).err
    assert "finds no device" in execute(*words, env={"KILN_WEBGPU_BACKEND": "metal"}, code=4).err
    vulkan = convert(DIGITS / "model.onnx", tmp_path, target="desktop")[1]
    assert_same(run_bundle(vulkan, {"image": IMAGES}, env=WEBGPU), [DIGIT, PROBABILITIES])


def test_both_forms_of_a_kernel(tmp_path):
    body = "y = Softmax(x)  y1 = MatMulInteger(a, b)"
    model = infer_outputs("float16[3,1001] x, int8[64,64] a, int8[64,64] b", body)
    feed = {
        "x": np.float16(normal(3, 1001)),
        "a": np.int8(normal(64, 64) * 20),
        "b": np.int8(normal(64, 64) * 9),
    }
    bundle = convert(model, tmp_path, target="webgpu")[1]
    check(bundle, model, feed, rtol=2e-3)
    manifest = manifest_of(bundle)
    assert manifest["needs"]["features"] == ["WGSL"]
    optional = {
        name for kernel in manifest["kernels"] for name in kernel["with_matrices"]["needs"]["features"]
    }
    assert optional == {"WGSL", "shader-f16", "subgroupArithmetic", "packed_4x8_integer_dot_product"}
    plain = repack(
        bundle, tmp_path / "plain.kiln", lambda m: [kernel.pop("with_matrices") for kernel in m["kernels"]]
    )
    check(plain, model, feed, rtol=2e-3)


def test_copies_of_single_bytes(tmp_path):
    """The loop stacks rows of three bytes, and how many depends on the data."""
    model = parse("""(uint8[3] x, int64 n) => (uint8[3] last, uint8[k,3] rows) {
        last, rows = Loop(n, "", x) <body = g (int64 i, bool c, uint8[3] v) => (bool more, uint8[3] w, uint8[3] row) {
            w = Add(v, x)
            row = Identity(w)
            largest = ReduceMax<keepdims = 0>(w)
            limit = Constant<value = uint8 {200}>()
            more = Less(largest, limit)
        }>
    }""")
    bundle = convert(model, tmp_path, target="webgpu")[1]
    for step in (3, 40):
        check(bundle, model, {"x": np.uint8([1, 2, step]), "n": np.int64(90)})


def test_nan_and_rounding_are_kept(tmp_path):
    """WGSL lets a driver assume that there is no NaN, and regroup sums."""
    body = (
        "y = Relu(x)  y1 = Less(x, big)  y2 = IsInf(x)  sum = Add(x, big)  y3 = Sub(sum, big)  y4 = Asin(x)"
    )
    model = infer_outputs("float[4] x", body, big=np.float32(1e8))
    check(convert(model, tmp_path, target="webgpu")[1], model, {"x": np.float32([np.nan, -np.inf, 0.5, -3])})


def test_a_decoder_replays_with_its_state(tmp_path):
    runner = aot.Runner(convert(decoder("Attention"), tmp_path, "--state", "auto", target="webgpu")[1])
    truth = Reference("Attention")
    for ids in [[3, 1, 4], *([token] for token in range(30))]:
        inputs, logits = truth.step(ids)
        assert_same(runner.run(inputs), [logits], atol=1e-3)
    assert runner.recording_count < 10
    assert_same(list(runner.read_state().values()), list(truth.cache.values()))


def test_a_graph_of_models_on_ndarrays(tmp_path):
    onnx.save(infer_outputs("float[n] x", "y = Mul(x, x)"), tmp_path / "square.onnx")
    description = """
        models: {square: square.onnx}
        graphs:
          fourth:
            parameters: {x: "float32[n]"}
            locals: {middle: "float32[n]"}
            returns: {y: "float32[n]"}
            calls: [{square: [x, middle]}, {square: [middle, y]}]"""
    bundle = package(tmp_path, description, target="webgpu")
    device = aot.Device.for_bundle(bundle)
    assert device.load(bundle)["fourth"](device.array(np.float32([1, 2, 3])))[0].tolist() == [1, 16, 81]


def mapped_ndarray(device, length):
    """Python has no call for these. Returns the ndarray, and a view of its memory."""
    handle = _api.create("ndarray_create", device._handle, c_int32(1), 1, _api.c_shape((length,)), c_int32(1))
    address = _api.create("ndarray_map", handle)
    return aot.Ndarray(handle), np.ctypeslib.as_array(cast(address, POINTER(c_float)), [length])


def test_mapped_ndarrays_stay_in_step_with_the_device(tmp_path):
    onnx.save(infer_outputs("float[n] x", "y = Mul(x, x)"), tmp_path / "square.onnx")
    bundle = package(tmp_path, tmp_path / "square.onnx", target="webgpu")
    device = aot.Device.for_bundle(bundle)
    square, stream = device.load(bundle)["square"], aot.Stream(device)
    (x, x_view), (middle, _), (y, y_view) = (mapped_ndarray(device, 2) for _ in range(3))
    for values, expected in [([2, 3], [16, 81]), ([1, -1], [1, 1])]:
        x_view[:] = values
        stream.launch(square, x, middle)
        stream.launch(square, middle, y)
        stream.submit()
        assert y.numpy().tolist() == expected
        middle.write(np.float32([7, 7]))
        stream.wait()
        assert (y_view.tolist(), middle.numpy().tolist()) == (expected, [7, 7])
    with pytest.raises(aot.KilnError, match="no Vulkan objects"):
        _api.call("ndarray_export", x._handle, create_string_buffer(32))


def test_threads_share_a_device(tmp_path):
    bundle = convert(DIGITS / "model.onnx", tmp_path, target="webgpu")[1]
    device = aot.Device.for_bundle(bundle)

    def classify(first):
        runner = aot.Runner(bundle, device=device)
        return all((runner.run({"image": IMAGES[i:]})[0] == DIGIT[i:]).all() for i in [first, 5, 9] * 10)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(classify, range(4)))


def test_what_is_for_vulkan_is_refused_by_name(tmp_path):
    assert "the GLSL kernel 'add' runs only on Vulkan" in package(tmp_path, MODULE, target="webgpu", code=3)
    said = package(tmp_path, ROOT / "tests/compatibility/format_1.kiln", target="webgpu", code=3)
    assert "make it again with --target webgpu" in said
