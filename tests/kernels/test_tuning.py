"""--tune and its files. What is fastest varies, so nothing here depends on which schedule wins."""

import json

import numpy as np
import onnx
import pytest
from harness import (
    ROOT,
    TARGETS,
    assert_same,
    convert,
    execute,
    infer_outputs,
    kiln,
    normal,
    run_bundle,
    run_onnxruntime,
    save_inputs,
    schedules_of,
)


def network(rows=20):
    return infer_outputs(
        f"float[1,{rows},40] x",
        """a = MatMul(x, w)  n = LayerNormalization(a, scale)  t = Transpose<perm=[0,2,1]>(n)
           s = MatMul(n, t)  p = Softmax(s)  y = MatMul(p, a)""",
        w=normal(40, 24, scale=0.15),
        scale=normal(24, scale=0.3),
    )


def product():
    return infer_outputs("float[16,64] x", "y = MatMul(x, w)", w=normal(64, 32))


def tuned(model, folder, *flags, target=TARGETS[0], code=0):
    onnx.save(model, folder / "source.onnx")
    return kiln(
        "-i",
        folder / "source.onnx",
        "--output_dir",
        folder,
        "--export_bundle",
        "--target",
        target,
        *flags,
        code=code,
    )


@pytest.mark.parametrize("target", TARGETS)
def test_every_candidate_is_right_and_the_choice_is_repeated_without_a_device(target, tmp_path):
    model = network()
    log = tuned(model, tmp_path, "--tune", target=target).err
    assert "other results" not in log
    assert len(json.loads((tmp_path / "tuning.json").read_text())["schedules"]) >= 2
    inputs = {"x": normal(1, 20, 40)}
    assert_same(run_bundle(tmp_path / "executable.kiln", inputs), run_onnxruntime(model, inputs))

    flags = ["--export_bundle", "--target", target, "--tuning_file", tmp_path / "tuning.json"]
    execute(
        "-i",
        tmp_path / "source.onnx",
        "--output_dir",
        tmp_path / "again",
        *flags,
        env={"VK_DRIVER_FILES": "none"},
    )
    assert (tmp_path / "again/executable.kiln").read_bytes() == (tmp_path / "executable.kiln").read_bytes()


def test_a_budget_leaves_kernels_for_the_next_run(tmp_path):
    assert "left for another run" in tuned(product(), tmp_path, "--tune", "--tune_seconds", "1e-9").err
    assert json.loads((tmp_path / "tuning.json").read_text())["schedules"] == {}
    assert "timed 1 kernels" in tuned(product(), tmp_path, "--tune").err
    before = (tmp_path / "tuning.json").read_text()
    assert "timed 0 kernels" in tuned(product(), tmp_path, "--tune").err
    assert (tmp_path / "tuning.json").read_text() == before


def test_dynamic_sizes_come_from_a_sample(tmp_path):
    model = infer_outputs("float[n,8] x", "y = MatMul(x, w)", w=normal(8, 8))
    folder = save_inputs(tmp_path / "sample", {"x": normal(37, 8)})
    assert "tuning with n = 37" in tuned(model, tmp_path, "--tune", "--input_dir", folder).err
    save_inputs(folder, {"x": np.zeros((3, 9), np.float32)})
    assert "'x'" in tuned(model, tmp_path, "--tune", "--input_dir", folder, code=None).err


def test_the_first_format_still_chooses_a_schedule(tmp_path):
    flags = ["--tuning_file", ROOT / "tests/compatibility/tuning_1.json"]
    assert schedules_of(convert(product(), tmp_path, target="desktop")[1]) == ["shared_tiles"]
    _, bundle = convert(product(), tmp_path, *flags, target="desktop")
    assert schedules_of(bundle) == ["matrix_vector"]


def test_a_schedule_that_is_no_candidate_is_never_used(tmp_path):
    tuning = json.loads((ROOT / "tests/compatibility/tuning_1.json").read_text())
    tuning["schedules"] = dict.fromkeys(tuning["schedules"], "matrix_vector tile 0x0 group 9x9x9 steps 0")
    (tmp_path / "edited.json").write_bytes(
        b"\xef\xbb\xbf// edited\r\n" + json.dumps(tuning, indent=1).replace("\n", "\r\n").encode()
    )
    _, bundle = convert(product(), tmp_path, "--tuning_file", tmp_path / "edited.json", target="desktop")
    assert schedules_of(bundle) == ["shared_tiles"]


@pytest.mark.parametrize(
    ("change", "flags", "code", "message"),
    [
        ({"target": "mobile"}, [], 2, "is for the target 'mobile'"),
        ({"format_version": 99}, [], 3, "upgrade kiln"),
        ({"schedules": 3}, [], 3, "is not a tuning file"),
        ({"format": "other"}, ["--tune"], 3, "is not a tuning file"),
        ({"device": "another"}, ["--tune"], 2, "was measured on 'another'"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_and_kept(change, flags, code, message, tmp_path):
    text = json.dumps(json.loads((ROOT / "tests/compatibility/tuning_1.json").read_text()) | change)
    (tmp_path / "other.json").write_text(text)
    result = tuned(
        product(), tmp_path, "--tuning_file", tmp_path / "other.json", *flags, target="desktop", code=code
    )
    assert message in result.err
    assert "other.json" in result.err
    assert (tmp_path / "other.json").read_text() == text
