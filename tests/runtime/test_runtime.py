"""The runtime as a library: its C++ tests, its size, its cache and its Python package."""

import re
import shutil
import sys
import zipfile

import kiln as aot
import numpy as np
import onnx
import pytest
from harness import (
    DIGITS,
    ENVIRONMENT,
    LAVAPIPE,
    ROOT,
    assert_same,
    convert,
    execute,
    infer_outputs,
    kiln,
    normal,
    parse,
    run_bundle,
    run_onnxruntime,
)
from in_process import package
from test_command_line import repack

LIBRARY = ROOT / "build/lib/libkiln_runtime.so"
HEADERS = "".join(path.read_text() for path in (ROOT / "include/kiln").glob("runtime*.h"))
API_FUNCTIONS = set(re.findall(r"(kiln_\w+)\(", HEADERS))
MODULE = ROOT / "tests/runtime/module.yaml"
IMAGES, DIGIT, PROBABILITIES = (
    np.load(DIGITS / f"sample/{name}.npy") for name in ("input_0", "output_0", "output_1")
)


def run_native_tests(program, folder, *flags, **variables):
    """Makes what tests/runtime/application.h expects."""
    for target in ("cpu", "desktop", "portable"):
        package(folder, MODULE, target=target).rename(folder / f"{target}.kiln")
    onnx.save(infer_outputs("float[2] x", "y = NonZero(x)"), folder / "waiting.onnx")
    package(folder, folder / "waiting.onnx", target="portable").rename(folder / "waiting.kiln")
    IMAGES.tofile(folder / "images.bin")
    variables |= {"KILN_TEST_FOLDER": str(folder), "VK_DRIVER_FILES": str(LAVAPIPE)}
    result = execute(*flags, program=program, env=variables)
    assert re.search(r"test cases: +([1-9]\d*) \| +\1 passed", result.out)


def test_sharing_threads_leaks_and_failures(tmp_path):
    run_native_tests(ROOT / "build/bin/kiln_runtime_tests", tmp_path)


def test_the_runtime_on_a_fake_device():
    result = execute(program=ROOT / "build/bin/kiln_fake_device_tests")
    assert re.search(r"test cases: +([1-9]\d*) \| +\1 passed", result.out)


def test_the_library_is_small_and_stands_alone(tmp_path):
    execute("-o", tmp_path / "stripped.so", LIBRARY, program=ENVIRONMENT / "bin/strip")
    assert (tmp_path / "stripped.so").stat().st_size < 900_000
    needed = re.findall(
        r"Shared library: \[([\w+]+)", execute("-d", LIBRARY, program=ENVIRONMENT / "bin/readelf").out
    )
    assert set(needed) <= {"libc", "libm", "libdl", "libpthread", "ld", "libgcc_s", "libstdc++", "libz"}
    symbols = execute("-D", "--defined-only", LIBRARY, program=ENVIRONMENT / "bin/nm").out
    assert {line.split()[-1] for line in symbols.splitlines()} == API_FUNCTIONS


def test_no_search_path_has_the_current_folder():
    for path in [ROOT / "build/bin/kiln", *(ROOT / "build/lib").glob("*.so")]:
        listing = execute("-d", path, program=ENVIRONMENT / "bin/readelf").out
        for folders in re.findall(r"Library r\w*path: \[(.*)\]", listing):
            assert all(folder.startswith(("/", "$ORIGIN")) for folder in folders.split(":")), path


def test_a_long_loop_whose_dispatches_all_differ(tmp_path):
    """Each needs a descriptor set of its own, and lavapipe can hold about 65,000."""
    model = parse(
        """(float[1] x, int64 n) => (float[1] y) {
        grown = Loop(n, "", x) <body = g (int64 i, bool c, float[k] v) => (bool more, float[m] w) {
            more = Identity(c)
            one = Constant<value = float[1] {1}>()
            w = Concat<axis = 0>(v, one)
        }>
        y = ReduceSum(grown)
    }"""
    )
    feed = {"x": np.float32([1]), "n": np.int64(70_000)}
    bundle = convert(model, tmp_path, target="desktop")[1]
    assert run_bundle(bundle, feed, env={"VK_INSTANCE_LAYERS": ""})[0].tolist() == [70_001]


def test_the_headers_are_c99_and_cxx17(tmp_path):
    (tmp_path / "c.c").write_text("#include <kiln/runtime_vulkan.h>\n")
    (tmp_path / "cxx.cpp").write_text("#include <kiln/runtime.hpp>\n")
    for standard, name in [("c99", "c.c"), ("c++17", "cxx.cpp")]:
        flags = ["-fsyntax-only", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-std={standard}"]
        includes = [f"-I{ROOT}/build/include", f"-I{ENVIRONMENT}/include"]
        execute(*flags, *includes, tmp_path / name, program=ENVIRONMENT / "bin/gcc")


def test_the_pipeline_cache(device, tmp_path):
    cache = tmp_path / "new folder" / "pipelines.bin"
    assert not device.load_cache(cache)
    device.load(package(tmp_path, MODULE))
    device.save_cache(cache)
    other = aot.Device()
    assert other.load_cache(cache)
    assert_same(other.load(tmp_path / "executable.kiln")["digits"](IMAGES), [DIGIT, PROBABILITIES])

    whole = cache.read_bytes()
    with zipfile.ZipFile(cache) as archive:
        data = archive.read(archive.namelist()[0])
    for damaged in (b"", whole[:-30], whole.replace(data, bytes(len(data)))):
        cache.write_bytes(damaged)
        assert not other.load_cache(cache)
    with zipfile.ZipFile(cache, "w") as archive:
        archive.writestr("another driver", data)
    assert not other.load_cache(cache)


@pytest.mark.parametrize(
    "bundle", sorted((ROOT / "tests/compatibility").glob("*.kiln")), ids=lambda path: path.stem
)
def test_every_format_opens(bundle, device):
    module = device.load(bundle)
    assert_same(next(iter(module.functions.values()))(IMAGES), [DIGIT, PROBABILITIES])
    if module.fields:
        assert module["read_digits"](np.int32(IMAGES[:, 0] * 16), 1 / 16)[0].tolist() == DIGIT.tolist()
        assert module.fields["images_read"].numpy() == 10


def test_the_fourth_format_makes_its_weights_at_load(device):
    module = device.load(ROOT / "tests/compatibility/format_4.kiln")
    assert (module.properties["target"], module.metadata) == ("cpu", {"purpose": "Winograd"})
    weight, x = np.float32(np.arange(32 * 32 * 9) % 23 - 11).reshape(32, 32, 3, 3) / 64, normal(1, 32, 56, 56)
    model = infer_outputs("float[1,32,56,56] x", "y = Conv<pads=[1,1,1,1]>(x, w)", w=weight)
    assert_same(module["filter"](x), run_onnxruntime(model, {"x": x}), atol=1e-4)


DAMAGE = [
    (lambda m: m["fields"][0].update(offset=10**6), "lies outside its buffer"),
    (lambda m: m["fields"][0].update(storage=4), "no storage 4"),
    (lambda m: m["named_kernels"][0]["parameters"][1].update(offsets=[999]), "lies outside its buffer"),
    (lambda m: m["named_kernels"][0]["tasks"][0].update(writes=[]), "wrong operands"),
    (lambda m: m["graphs"][0]["calls"][0].update(callee="read_digits"), "no model, kernel or graph"),
    (lambda m: m["graphs"][0]["calls"][0]["operands"].pop(), "wrong number of operands"),
    (lambda m: m["graphs"][0]["calls"][0]["operands"][0].update(name="image"), "but the kernel takes int32"),
    (lambda m: m["graphs"][0]["calls"][0]["operands"][0].update(name="nothing"), "no variable 'nothing'"),
    (lambda m: m["graphs"][0]["calls"][0]["operands"][0].update(kind="none"), "was not given"),
]


@pytest.mark.parametrize(("change", "complaint"), DAMAGE, ids=range(len(DAMAGE)))
def test_a_damaged_module_is_an_error(change, complaint, device, tmp_path):
    damaged = repack(ROOT / "tests/compatibility/format_2.kiln", tmp_path / "damaged.kiln", change)
    with pytest.raises(aot.KilnError, match=complaint):
        device.load(damaged)["read_digits"](np.zeros((1, 8, 8), np.int32), 1)


def test_the_runner_is_called_as_poprts_is(device, tmp_path):
    runner = aot.runtime.Runner(convert(DIGITS / "model.onnx", tmp_path)[1], device=device)
    assert [(port.name, port.shape) for port in runner.get_execute_inputs()] == [("image", (-1, 1, 8, 8))]
    outputs = {
        port.name: np.zeros((10, *port.shape[1:]), port.numpy_data_type())
        for port in runner.get_execute_outputs()
    }
    arrays = list(outputs.values())
    runner.execute({"image": np.asfortranarray(IMAGES).astype(">f4")}, outputs)
    assert_same(arrays, [DIGIT, PROBABILITIES])

    filled = [{} for _ in range(10)]
    for pending in [runner.execute_async({"image": IMAGES[i : i + 1]}, filled[i]) for i in range(10)]:
        pending.wait()
    assert [outputs["digit"].item() for outputs in filled] == DIGIT.tolist()
    for inputs, wanted, complaint in [
        ({"image": IMAGES[:2]}, outputs, r"'digit' is int64\[2\], not int64\[10\]"),
        ({"image": np.float64(IMAGES)}, {}, "'image' is float64"),
        ({"images": IMAGES}, {}, "no input 'images'"),
        ({"image": IMAGES}, {"digits": DIGIT}, "no output 'digits'"),
    ]:
        with pytest.raises(aot.KilnError, match=complaint):
            runner.execute(inputs, wanted)


@pytest.mark.parametrize("name", ["bfloat16", "int4", "float8e4m3fn", "bool", "uint64"])
def test_types_that_pass_through_python(name, device, tmp_path):
    code = getattr(onnx.TensorProto, name.upper())
    onnx.save(infer_outputs(f"{name}[3] x", "y = Cast<to=1>(x)  y1 = Identity(x)", 21), tmp_path / "m.onnx")
    x = np.array([0, 1, -3 if name != "uint64" else 2**40]).astype(onnx.helper.tensor_dtype_to_np_dtype(code))
    assert_same(
        device.load(package(tmp_path, tmp_path / "m.onnx"))["m"](device.array(x)), [x.astype(np.float32), x]
    )


def test_pip_installs_the_package(tmp_path):
    # A copy, since pip builds in place.
    source = shutil.copytree(ROOT / "python", tmp_path / "checkout/python")
    (tmp_path / "checkout/build").symlink_to(ROOT / "build")
    options = {"program": sys.executable, "cwd": tmp_path, "env": {"KILN_RUNTIME_LIBRARY": ""}}
    flags = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", tmp_path]
    execute("-m", "pip", "install", *flags, source, **options)
    assert {"py.typed", LIBRARY.name} <= {path.name for path in (tmp_path / "kiln").iterdir()}
    kiln("-i", DIGITS / "model.onnx", "--output_dir", tmp_path, "--export_bundle")
    script = "import kiln, numpy, sys; print(kiln.Runner('executable.kiln').run({'image': numpy.load(sys.argv[1])})[0])"
    assert execute("-c", script, DIGITS / "sample/input_0.npy", **options).out == "[0 1 2 3 4 5 6 7 8 9]\n"
