"""--check and --error_budget."""

import re

import numpy as np
import onnx
import pytest
from harness import (
    DIGITS,
    ROOT,
    assert_same,
    build_plugin,
    execute,
    infer_outputs,
    kiln,
    normal,
    run_bundle,
    run_onnxruntime,
    save_inputs,
)
from test_state import DECODER

SAMPLE = DIGITS / "sample"


def chain(folder, scales, tail=""):
    """Matmuls named layer0, layer1, ... with the results h0, h1, ..."""
    weights = {
        f"w{i}": np.roll(normal(32, 32), i) * np.float32(scale / 32**0.5) for i, scale in enumerate(scales)
    }
    steps = [
        f"h{i} = MatMul({f'r{i - 1}' if i else 'x'}, w{i})  r{i} = LeakyRelu<alpha=0.9>(h{i})"
        for i in range(len(scales))
    ]
    model = infer_outputs(
        "float[n,32] x", "  ".join(steps) + (tail or f"  y = Neg(r{len(scales) - 1})"), **weights
    )
    for index, node in enumerate(node for node in model.graph.node if node.op_type == "MatMul"):
        node.name = f"layer{index}"
    onnx.save(model, folder / "m.onnx")
    return folder / "m.onnx"


def check(model, folder, *flags, code=0, run=kiln):
    return run(
        "-i", model, "--output_dir", folder / "out", "--export_bundle", "--target", "cpu", *flags, code=code
    )


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--input_dir", SAMPLE, "--expect_dir", SAMPLE],
        ["--precision", "fp16", "--input_dir", SAMPLE, SAMPLE],
        ["--precision", "int8_weight", "--input_dir", SAMPLE],
        ["--batches_per_step", 3],
        ["--loss", "probabilities"],
    ],
)
def test_a_right_conversion_passes(flags, tmp_path):
    said = check(DIGITS / "model.onnx", tmp_path, "--check", *flags).out
    assert re.fullmatch(
        r"digit: ok, max error 0 .*\nprobabilities: ok, max error .*, cosine (1|0\.9999\d*)\n", said
    )
    assert (tmp_path / "out/executable.kiln").exists()


def test_the_figures_are_numpys(tmp_path):
    model, inputs = chain(tmp_path, [1, 1]), {"x": normal(7, 32)}
    said = check(
        model, tmp_path, "--check", "--precision", "int4_weight", "--input_dir", save_inputs(tmp_path, inputs)
    ).out
    actual, wanted = (
        run_bundle(tmp_path / "out/executable.kiln", inputs)[0].ravel(),
        run_onnxruntime(model, inputs)[0].ravel(),
    )
    largest = abs(actual - wanted).max()
    expected = [
        largest,
        largest / abs(wanted).max(),
        actual @ wanted / np.linalg.norm(actual) / np.linalg.norm(wanted),
    ]
    np.testing.assert_allclose(
        [float(figure) for figure in re.findall(r"\d[\d.]+", said)], expected, rtol=5e-3
    )
    check(
        model,
        tmp_path,
        "--check",
        "--precision",
        "int4_weight",
        "--input_dir",
        tmp_path,
        "--tolerance",
        expected[1] * 0.9,
        code=1,
    )


def test_seeded_sizes_suit_the_model_and_its_state(tmp_path):
    onnx.save(DECODER, tmp_path / "m.onnx")
    assert (
        "b = 2, n = 8"
        in check(tmp_path / "m.onnx", tmp_path, "--check", "--state", "past=y1", "total=y2").err
    )
    onnx.save(infer_outputs("float[1,1,n] x", "y = MaxPool<kernel_shape=[20]>(x)"), tmp_path / "m.onnx")
    assert "n = 32" in check(tmp_path / "m.onnx", tmp_path, "--check").err


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return build_plugin(ROOT / "tests/plugins/wrong_rewrites.cpp", tmp_path_factory.mktemp("plugin"))


def transforms(settings):
    return ["--compiler_options", f"custom_transform_applier_settings={settings}"]


@pytest.mark.xdist_group("check")
@pytest.mark.parametrize(
    ("flags", "culprit", "tensor"),
    [
        (
            transforms("{Fwd0: [Prune], Fwd1: [ForgetsTanh, Prune]}"),
            "the transform 'ForgetsTanh' at the checkpoint Fwd1",
            "curved",
        ),
        (
            [*transforms("{Final: [ForgetsTanh]}"), "--precision", "fp16"],
            "the transform 'ForgetsTanh' at the checkpoint Final",
            "curved",
        ),
        (
            [*transforms("{Bwd0: [ForgetsTanh]}"), "--batches_per_step", 2],
            "the transform 'ForgetsTanh' at the checkpoint Bwd0",
            "curved",
        ),
        (["--passes", "ReluAsAbs"], "the pattern or pass 'ReluAsAbs'", "cut"),
    ],
)
def test_a_wrong_rewrite_is_named(flags, culprit, tensor, plugin, tmp_path):
    model = chain(
        tmp_path,
        [2, 2],
        "  i = Identity(r1)  cut = Relu(i)  curved = Tanh(cut)  s = Sigmoid(curved)  y = Log(s)",
    )
    options = {"run": execute}
    check(model, tmp_path, "--check", "--custom_library_so_paths", plugin, **options)
    earlier = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    said = check(
        model, tmp_path, "--check", "--custom_library_so_paths", plugin, *flags, code=1, **options
    ).out
    assert said.startswith("y: MISMATCH")
    assert f"culprit: {culprit}" in said
    assert f"first tensor to diverge: '{tensor}'" in said
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == earlier


def test_expected_outputs_spare_compiling_a_reference(tmp_path):
    def cached_kernels(name, *flags):
        cache = {"KILN_CACHE_DIR": str(tmp_path / name)}
        execute(
            "-i",
            DIGITS / "model.onnx",
            "--export_bundle",
            "--precision",
            "fp16",
            *flags,
            cwd=tmp_path,
            env=cache,
        )
        return sorted(path.name for path in (tmp_path / name).rglob("*"))

    checked = cached_kernels("checked", "--check", "--input_dir", SAMPLE, "--expect_dir", SAMPLE)
    assert checked == cached_kernels("plain") != []


def test_wrong_expectations_blame_no_transform(tmp_path):
    np.save(tmp_path / "output_0.npy", np.load(SAMPLE / "output_0.npy")[::-1])
    said = check(
        DIGITS / "model.onnx", tmp_path, "--check", "--input_dir", SAMPLE, "--expect_dir", tmp_path, code=1
    ).out
    assert re.match(r"digit: MISMATCH.*\nprobabilities: not checked.*\nculprit: no transform", said)


def test_an_overflow_is_found_and_the_budget_repairs_it(tmp_path):
    model, inputs = chain(tmp_path, [1, 30, 2e4, 1e-3, 1e-2, 1]), {"x": normal(9, 32)}
    flags = ["--precision", "fp16", "--input_dir", save_inputs(tmp_path, inputs)]
    said = check(model, tmp_path, "--check", *flags, code=1).out
    assert "culprit: the conversion to fp16" in said
    assert re.search(
        r"first tensor to diverge: 'h2', from the MatMul node 'layer2': element \d+ is -?inf", said
    )
    assert not list((tmp_path / "out").iterdir())

    said = check(model, tmp_path, "--error_budget", 0.01, *flags).out
    assert "kept in full precision: 2 of 6 layers; --fp16_skip_op_names layer2,layer3\ny: ok" in said
    bundle, expected = tmp_path / "out/executable.kiln", run_onnxruntime(model, inputs)
    assert_same(run_bundle(bundle, inputs), expected, 0, 0.01 * abs(expected[0]).max())
    found = bundle.read_bytes()
    check(model, tmp_path, "--precision", "fp16", "--fp16_skip_op_names", "layer2,layer3")
    assert bundle.read_bytes() == found


def test_the_budget_keeps_only_the_layers_that_need_it(tmp_path):
    model = onnx.load(chain(tmp_path, [1] * 7))
    # An input that is always 0 meets a huge weight, which leaves no codes for the others.
    for index in (1, 4):
        before, weight = (
            onnx.numpy_helper.to_array(model.graph.initializer[i]).copy() for i in (index - 1, index)
        )
        before[:, 0], weight[0] = 0, 100
        for place, array in [(index - 1, before), (index, weight)]:
            model.graph.initializer[place].raw_data = array.tobytes()
    onnx.save(model, tmp_path / "m.onnx")
    for budget, kept in [
        (0.05, "2 of 7 layers; --fp16_skip_op_names layer1,layer4\n"),
        (9, "0 of 7 layers\n"),
        (0, "7 of 7"),
    ]:
        assert (
            f"kept in full precision: {kept}"
            in check(
                tmp_path / "m.onnx", tmp_path, "--precision", "int8_weight", "--error_budget", budget
            ).out
        )


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--error_budget", 0.1], "needs --precision"),
        (["--input_dir", SAMPLE], "are for --check"),
        (["--check", "--expect_dir", SAMPLE], "as many folders as --input_dir"),
        (["--check_on", "host"], "is for --check"),
        (["--check", "--check_on", "gpu"], "expected host or device"),
        (["--check", "--tolerance", -1], "--tolerance"),
    ],
)
def test_flags_that_do_not_go_together(flags, complaint, tmp_path):
    assert complaint in check(DIGITS / "model.onnx", tmp_path, *flags, code=2).err


def test_seeded_ids_reach_the_whole_table(tmp_path):
    table = normal(500, 32)
    table[:2] = 0
    onnx.save(infer_outputs("int64[b,n] ids", "y = Gather(table, ids)", table=table), tmp_path / "m.onnx")
    check(tmp_path / "m.onnx", tmp_path, "--check", "--precision", "int4_weight", "--tolerance", 1e-3, code=1)
