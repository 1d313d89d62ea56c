"""Flags, files, streams and exit codes."""

import json
import resource
import subprocess
import zipfile

import numpy as np
import onnx
import pytest
from harness import (
    DIGITS,
    KILN,
    LAVAPIPE,
    VALIDATION,
    contents,
    convert,
    execute,
    infer_outputs,
    inspect,
    kiln,
    normal,
    parse,
)

MODEL = DIGITS / "model.onnx"
SAMPLE = DIGITS / "sample"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return convert(MODEL, tmp_path_factory.mktemp("digits"))[1]


def test_the_example_reads_its_ten_digits(bundle, tmp_path):
    result = execute("run", bundle, "--input_dir", SAMPLE, "--output_dir", tmp_path / "new", env={"PATH": ""})
    assert result.out.startswith("digit: int64[10] 0 1 2 3 4 5 6 7 8 9\n")
    np.testing.assert_allclose(
        np.load(tmp_path / "new/output_1.npy"), np.load(SAMPLE / "output_1.npy"), atol=1e-5
    )


def test_the_tests_do_run_under_synchronisation_validation(bundle):
    env = {**VALIDATION, "VK_LAYER_REPORT_FLAGS": "info"}
    said = subprocess.run(
        [KILN, "run", bundle, "--input_dir", SAMPLE], env=env, capture_output=True, check=True
    ).stdout
    assert b"SYNCHRONIZATION" in said.upper()


def test_output_paths(tmp_path):
    result = execute("-i", MODEL, "--export_bundle", "--export_popef", cwd=tmp_path)
    assert result.out == ""
    files = contents(tmp_path)
    assert sorted(files) == ["executable.kiln", "executable.popef", "model.onnx.optimized.onnx"]
    assert files["executable.kiln"] == files["executable.popef"]
    assert inspect(tmp_path / "executable.popef")["target"] == "desktop"
    kiln("-i", MODEL, "--output_dir", tmp_path / "a b", "--output_model", "c/d.onnx")
    kiln("-i", MODEL, "--output_dir", tmp_path / "a b", "--output_model", tmp_path / "absolute.onnx")
    assert (tmp_path / "a b/c/d.onnx").read_bytes() == (tmp_path / "absolute.onnx").read_bytes()


def test_converting_needs_no_device_and_gives_the_same_bytes(bundle, tmp_path):
    nothing = {"VK_DRIVER_FILES": str(tmp_path / "none.json")}
    execute("-i", MODEL, "--output_dir", tmp_path, "--export_bundle", "--target", "cpu", env=nothing)
    assert (tmp_path / "executable.kiln").read_bytes() == bundle.read_bytes()
    for words in (["run", bundle], ["devices"], ["-i", MODEL, "--target", "native"]):
        assert "no Vulkan 1.1 device" in execute(*words, env=nothing, code=4).err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--ouptut_dir", "x"], "Did you mean '--output_dir'?"),
        (["--target", "desktp"], "Did you mean 'desktop'?"),
        (["--input_shape", "imag=1,1,8,8"], "Did you mean 'image'?"),
        (["--input_shape", "image=1,1,9,8"], "the model declares [batch, 1, 8, 8]"),
        (["--input_shape", "image=1,1.5"], "'1.5' in 'image=1,1.5' is not a dimension"),
        (["--compiler_options", "serialise_ir=True"], "Did you mean 'serialize_ir'?"),
        (["--compiler_options", "serialize_ir=maybe"], "expected True or False"),
        (["--compiler_options", "custom_transform_applier_settings={'Fwd2': []}"], "Did you mean 'Fwd0'?"),
        (
            ["--compiler_options", "custom_transform_applier_settings={Final: [Prunes]}"],
            "Did you mean 'Prune'?",
        ),
        (["--compiler_options", "custom_transform_applier_settings={Final [A]}"], "expected ':' at column 8"),
    ],
)
def test_a_slip_on_the_command_line(words, message, tmp_path):
    assert message in kiln("-i", MODEL, "--output_dir", tmp_path, *words, code=2).err
    assert not contents(tmp_path)


def test_slips_with_subcommands(bundle):
    assert "Did you mean 'inspect'?" in kiln("inspcet", bundle, code=2).err
    assert "Did you mean '--input_dir'?" in kiln("run", bundle, "--inputdir", SAMPLE, code=2).err
    assert "Did you mean 'image'?" in kiln("run", bundle, f"--input=images={SAMPLE}/input_0.npy", code=2).err
    assert "'image' (float32[batch, 1, 8, 8]) was not given" in kiln("run", bundle, code=2).err
    assert "--input_model" in kiln(code=2).err


@pytest.mark.parametrize(
    "words",
    [
        ['{"Fwd0": ["Prune", "FoldShapes"]}'],
        ["{'PreAlias': ('Prune',),}"],
        ["{final: [Prune, FoldShapes], FWD1: Prune}"],
        ["{Fwd0:", "[Prune,", "Prune]}"],
    ],
)
def test_settings_as_people_type_them(words, tmp_path):
    options = [f"custom_transform_applier_settings={words[0]}", *words[1:], "serialize_ir=true"]
    kiln("-i", MODEL, "--output_dir", tmp_path, "--compiler_options", *options)
    assert json.loads((tmp_path / "ir.json").read_text())["main_graph"][0]["type"] == "Conv"


def test_one_error_lists_every_unsupported_operator(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 20, "acme": 1]>
        main (float[2] x) => (float[2] y) {
            [first] a = acme.Warp(x)  [again] b = acme.Warp(a)  c = Relu(b)
            [text] d = StringNormalizer(c)  y = acme.Fold(d)  [axis] z = Softmax<axis=5>(x) }""")
    onnx.save(model, tmp_path / "m.onnx")
    message = kiln("-i", tmp_path / "m.onnx", code=3).err
    assert message.count("kiln: error") == 1
    assert "acme.Warp node 'first', and 1 more" in message
    assert "StringNormalizer node 'text'" in message
    assert "acme.Fold node that makes 'y'" in message
    assert "Softmax node 'axis': axis 5 is out of range" in message


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (MODEL.read_bytes()[:9000], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"PK\3\4archive/data.pkl", "PyTorch checkpoint"),
        (parse("(float[1] x) => (float[1] y) { y = Neg(z)  z = Neg(y) }").SerializeToString(), "cycle"),
        (
            parse("(float[1] x) => (float[1] y) { y = Neg(z) }").SerializeToString(),
            "nothing produces its input 'z'",
        ),
    ],
    ids=range(7),
)
def test_a_file_that_is_not_a_model(content, message, tmp_path):
    (tmp_path / "m.onnx").write_bytes(content)
    error = kiln("-i", tmp_path / "m.onnx", code=3).err
    assert message in error
    assert "m.onnx" in error


def test_a_failure_leaves_earlier_outputs_untouched(tmp_path):
    out = tmp_path / "out"
    flags = ["--output_dir", out, "--output_model", "model.onnx", "--export_bundle"]
    kiln("-i", MODEL, *flags)
    before = contents(out)

    # This one exports, and fails only when its kernels are generated.
    onnx.save(parse("(double[2] x) => (double[2] y) { y = Atan(x) }"), tmp_path / "late.onnx")
    kiln("-i", tmp_path / "late.onnx", *flags, code=3)
    (out / "executable.popef").mkdir()
    kiln("-i", MODEL, "--input_shape", "image=1,1,8,8", *flags, "--export_popef", code=4)

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40000, 40000))

    assert "cannot write" in execute("-i", MODEL, "--target", "cpu", *flags, preexec_fn=fill_disk, code=4).err
    assert contents(out) == before


def test_comparing_with_expected_outputs(bundle, tmp_path):
    run = ["run", bundle, "--input_dir", SAMPLE, "--expect_dir"]
    assert kiln(*run, SAMPLE).out.count("matches") == 2
    kiln(*run, tmp_path, code=3)
    probabilities = np.load(SAMPLE / "output_1.npy")
    for change in (0.01, np.nan):
        probabilities[3, 3] += change
        np.save(tmp_path / "output_1.npy", probabilities)
        assert "MISMATCH in 1 of 100" in kiln(*run, tmp_path, code=1).out
        kiln(*run, tmp_path, "--atol", "0.02", code=0 if change == 0.01 else 1)


def test_npy_files_in_any_order_and_of_the_wrong_kind(bundle, tmp_path):
    images = np.load(SAMPLE / "input_0.npy")
    for saved in (np.asfortranarray(images), images.astype(">f4")):
        np.save(tmp_path / "input_0.npy", saved)
        kiln("run", bundle, "--input_dir", tmp_path, "--expect_dir", SAMPLE)
    for saved in (images.astype(np.float64), normal(1, 1, 8, 9), images[0]):
        np.save(tmp_path / "input_0.npy", saved)
        assert (
            "but the model takes float32[batch, 1, 8, 8]"
            in kiln("run", bundle, "--input_dir", tmp_path, code=3).err
        )


def test_bench(bundle):
    words = ["bench", bundle, "--iterations", 3, "--profile", "--input_shape", "image=4,1,8,8"]
    report = json.loads(kiln(*words, "--json").out)
    assert 0 < report["latency_ms"]["min"] <= report["latency_ms"]["median"] <= report["latency_ms"]["p90"]
    assert report["device_memory_bytes"] > inspect(bundle)["weight_bytes"]
    assert report["profile"][0]["label"].startswith("Conv")
    assert "first result" in kiln(*words).out


def test_inspect(bundle):
    assert inspect(MODEL)["operators"]["Conv"] == 2
    assert inspect(MODEL)["inputs"] == inspect(bundle)["inputs"]
    assert "bufferDeviceAddress" in inspect(bundle)["features"]
    assert "image  float32  [batch, 1, 8, 8]" in kiln("inspect", bundle).out


def test_inspect_plans_memory_at_the_sizes_given(tmp_path):
    model = parse("(float[rows,columns] x) => (float[rows,columns] y) { y = Relu(x) }")
    export, bundle = convert(model, tmp_path)
    assert inspect(bundle)["peak_live_bytes"] == "dynamic"
    described = json.loads(kiln("inspect", bundle, "--size", "rows=100", "columns=50", "--json").out)
    assert described["peak_live_bytes"] == 2 * 100 * 50 * 4
    assert 0 < described["activation_bytes"] - described["peak_live_bytes"] < 1000
    for word, message in (
        ("rows=2", "needs a value"),
        ("row=2", "rows"),
        ("rows", "NAME"),
        ("rows=-1", "NAME"),
    ):
        assert message in kiln("inspect", bundle, "--size", word, code=2).err
    assert "is for a bundle" in kiln("inspect", export, "--size", "rows=2", code=2).err


def test_the_fallback_device_says_so_and_gives_way_to_a_named_driver(bundle):
    devices = json.loads(execute("devices", "--json", env={"VK_DRIVER_FILES": ""}).out)
    assert [device["targets"][:2] for device in devices if device["fallback"]] == [["cpu", "desktop"]]
    said = execute("run", bundle, "--input_dir", SAMPLE, env={"VK_DRIVER_FILES": ""}).err
    assert ("falling back" in said) == devices[0]["fallback"]
    named = {"VK_DRIVER_FILES": str(LAVAPIPE)}
    assert [device["fallback"] for device in json.loads(execute("devices", "--json", env=named).out)] == [
        False
    ]


def repack(bundle, path, change):
    with zipfile.ZipFile(bundle) as source, zipfile.ZipFile(path, "w") as copy:
        assert source.testzip() is None
        manifest = json.loads(source.read("manifest.json"))
        change(manifest)
        for name in source.namelist():
            copy.writestr(name, json.dumps(manifest) if name == "manifest.json" else source.read(name))
    return path


def test_bundles_that_cannot_run(bundle, tmp_path):
    path = tmp_path / "copy.kiln"
    kiln("run", repack(bundle, path, lambda manifest: None), "--input_dir", SAMPLE)
    for change, code, message in [
        (lambda manifest: manifest.update(format_version=99), 3, "upgrade kiln"),
        (lambda manifest: manifest["models"][0]["steps"][0].update(kernel=99), 3, "no kernel 99"),
        (lambda manifest: manifest["needs"].update(subgroup_size=3), 4, "lacks subgroups of 3"),
    ]:
        assert message in kiln("run", repack(bundle, path, change), "--input_dir", SAMPLE, code=code).err

    whole = bundle.read_bytes()
    flipped = whole[:-5000] + bytes([whole[-5000] ^ 1]) + whole[-4999:]
    for content, message in [
        (flipped, "checksum"),
        (whole[:-30], "damaged"),
        (MODEL.read_bytes(), "not a kiln bundle"),
    ]:
        path.write_bytes(content)
        assert message in kiln("run", path, code=3).err


def test_a_profile_divides_each_kernels_work_by_its_time(tmp_path):
    model = infer_outputs("float[n,96] x", "y = MatMul(x, w)", w=normal(96, 48))
    words = ["--iterations", 1, "--profile", "--json", "--input_shape", "x=50,96"]
    (step,) = json.loads(kiln("bench", convert(model, tmp_path)[1], *words).out)["profile"]
    assert step["gflops"] * step["ms"] * 1e6 == pytest.approx(2 * 50 * 96 * 48)
    assert step["gigabytes_per_second"] * step["ms"] * 1e6 >= 4 * (50 * 96 + 96 * 48 + 50 * 48) - 1
