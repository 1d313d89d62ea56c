"""Outlining and the main loop."""

import zipfile

import numpy as np
import onnx
import pytest
from harness import (
    TARGETS,
    assert_same,
    check_model,
    convert,
    count_dispatches,
    infer_outputs,
    inspect,
    normal,
    operator_types,
    run_bundle,
    run_onnxruntime,
)

OUTLINE = ["--compiler_options", "enable_outlining=True"]


def layers(count):
    body = " ".join(
        f"m{i} = MatMul(h{i}, w{i})  s{i} = Softmax(m{i})  h{i + 1} = Add(s{i}, h{i})" for i in range(count)
    )
    weights = {f"w{i}": normal(8, 8, scale=1 + i) for i in range(count)}
    return infer_outputs("float[n,8] h0", f"{body}  y = Neg(h{count})", **weights)


def kernels_of(bundle):
    with zipfile.ZipFile(bundle) as archive:
        return count_dispatches(bundle), sorted(
            archive.read(name) for name in archive.namelist() if name.endswith(".spv")
        )


@pytest.mark.parametrize(
    "flags", [OUTLINE, ["--compiler_options", "custom_transform_applier_settings={Fwd1: [SubgraphOutline]}"]]
)
def test_repeats_become_calls_and_the_kernels_stay_the_same(flags, tmp_path):
    plain = kernels_of(convert(layers(3), tmp_path)[1])
    export, bundle = check_model(layers(3), tmp_path, {"h0": normal(5, 8)}, flags=flags, targets=["cpu"])
    (function,) = onnx.load(export).functions
    assert [node.op_type for node in function.node] == ["MatMul", "Softmax", "Add"]
    assert operator_types(export) == [function.name] * 3 + ["Neg"]
    assert kernels_of(bundle) == plain


def test_the_threshold_spares_what_is_worth_less(tmp_path):
    assert not onnx.load(convert(layers(3), tmp_path, *OUTLINE, "outline_threshold=1e6")[0]).functions


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("flags", [[], OUTLINE], ids=["plain", "outlined"])
def test_the_main_loop_runs_each_step_in_one_submission(flags, target, tmp_path):
    export, bundle = convert(layers(2), tmp_path, "--batches_per_step", 4, *flags, target=target)
    steps = normal(4, 5, 8)
    expected = [np.stack([run_onnxruntime(layers(2), {"h0": step})[0] for step in steps])]
    assert operator_types(export) == ["Loop"]
    assert_same(run_onnxruntime(export, {"h0": steps}), expected)
    assert_same(run_bundle(bundle, {"h0": steps}), expected)
    assert inspect(bundle)["waits"] == 0
