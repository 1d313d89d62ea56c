"""--typical_size and --max_size."""

import zipfile

import onnx
import pytest
from harness import check_model, convert, infer_outputs, kiln, normal, refusal, save_inputs

MODEL = infer_outputs("float[rows,64] x", "y = MatMul(x, w)", w=normal(64, 512))


def test_a_typical_size_changes_the_schedule_and_not_the_results(tmp_path):
    def multiply_adds(rows):
        flags = ["--typical_size", f"rows={rows}", "--compiler_options", "keep_glsl=true"]
        feeds = [{"x": normal(count, 64)} for count in (1, 200)]
        _, bundle = check_model(MODEL, tmp_path, *feeds, flags=flags, targets=["desktop"])
        return zipfile.ZipFile(bundle).read("kernels/0_shared_tiles.comp").count(b"fma(")

    assert multiply_adds(8192) > 2 * multiply_adds(16)


def test_a_run_over_the_largest_size_is_an_error(tmp_path):
    _, bundle = check_model(MODEL, tmp_path, {"x": normal(10, 64)}, flags=["--max_size", "rows=10"])
    error = kiln(
        "run", bundle, "--input_dir", save_inputs(tmp_path / "in", {"x": normal(11, 64)}), code=3
    ).err
    assert "rows = 11 (from 'x')" in error
    assert "--max_size rows=10" in error


def test_a_check_stays_within_the_largest_size(tmp_path):
    convert(MODEL, tmp_path, "--max_size", "rows=1", "--check")


def test_tuning_is_for_the_typical_size(tmp_path):
    onnx.save(infer_outputs("float[n] x", "y = Exp(x)"), tmp_path / "m.onnx")
    flags = ["--output_dir", tmp_path, "--target=cpu", "--tune", "--typical_size", "n=300"]
    assert "tuning with n = 300" in kiln("-i", tmp_path / "m.onnx", *flags).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--typical_size row=5", "no dynamic dimension 'row'. Did you mean 'rows'?"),
        ("--max_size rows=0", "--max_size: expected a whole number from 1"),
        ("--max_size rows=5 --typical_size rows=6", "rows=6 is over --max_size rows=5"),
        ("--max_size rows=5 --input_shape x=3,64", "They are all static"),
    ],
)
def test_wrong_sizes_are_explained(flags, message, tmp_path):
    assert message in refusal(MODEL, tmp_path, *flags.split(), code=2)
