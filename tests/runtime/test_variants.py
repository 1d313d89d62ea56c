"""Bundles for several targets, and weights that are stored once."""

import json
import zipfile

import numpy as np
import onnx
import pytest
from harness import (
    DIGITS,
    TARGETS,
    assert_same,
    convert,
    infer_outputs,
    inspect,
    kiln,
    normal,
    run_bundle,
    run_onnxruntime,
)
from in_process import package
from test_command_line import repack

ALL = ["portable", "mobile", "desktop", "cpu"]


def stored_bytes(bundle):
    with zipfile.ZipFile(bundle) as archive:
        return archive.getinfo("weights.bin").file_size


def weight_bytes(model):
    return sum(len(weight.raw_data) for weight in model.graph.initializer)


def network():
    """Across the targets it has Winograd, split-K, depthwise tiles, partial panels and pooled constants."""
    return infer_outputs(
        "float[1,64,28,28] x",
        """a = Conv<pads=[1,1,1,1]>(x, w1, b1)  r = Add(a, x)
           d = Conv<pads=[1,1,1,1], group=64>(r, w2)  wide = Conv<strides=[4,4]>(d, w3)
           e = Conv<pads=[1,1,1,1]>(wide, w4)  p = GlobalAveragePool(e)  f = Flatten(p)  y = MatMul(f, w5)""",
        w1=normal(64, 64, 3, 3, scale=0.05),
        b1=normal(64),
        w2=normal(64, 1, 3, 3, scale=0.3),
        w3=normal(256, 64, 1, 1, scale=0.1),
        w4=normal(200, 256, 3, 3, scale=0.02),
        w5=normal(200, 77, scale=0.1),
    )


def promote(target):
    """Leaves a manifest with that variant alone."""

    def change(manifest):
        variants = manifest.pop("variants")
        manifest.update(next((variant for variant in variants if variant["target"] == target), {}))

    return change


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8_weight", "int4_weight"])
def test_each_variant_gives_what_its_own_bundle_gives(precision, tmp_path):
    feed, flags = {"x": normal(1, 64, 28, 28)}, ["--precision", precision]
    joint = convert(network(), tmp_path, *flags, target=",".join(ALL))[1]
    for target in ALL:
        alone = convert(network(), tmp_path, *flags, target=target)[1]
        variant = repack(joint, tmp_path / "variant.kiln", promote(target))
        assert inspect(variant)["target"] == target
        assert_same(run_bundle(variant, feed), run_bundle(alone, feed), rtol=0, atol=0)
        assert stored_bytes(joint) < 1.1 * stored_bytes(alone)
    if precision == "fp32":
        assert_same(run_bundle(joint, feed), run_onnxruntime(network(), feed), rtol=1e-3, atol=1e-4)


def test_winograds_filters_are_made_at_load(tmp_path):
    bundle = convert(network(), tmp_path, target="cpu")[1]
    assert stored_bytes(bundle) < 1.1 * weight_bytes(network())
    assert inspect(bundle)["weight_bytes"] > weight_bytes(network()) + (36 - 9) * 64 * 64 * 4


@pytest.mark.parametrize(
    ("targets", "best"), [("portable,cpu", "cpu"), ("[portable, desktop, mobile]", "desktop")]
)
def test_the_runtime_loads_the_fastest(targets, best, device, tmp_path):
    bundle = convert(
        DIGITS / "model.onnx", tmp_path, "--run", "--report", tmp_path / "r.json", target=targets
    )[1]
    assert device.load(bundle).properties["target"] == best
    assert json.loads(kiln("bench", bundle, "--iterations", 1, "--profile", "--json").out)["target"] == best
    assert json.loads((tmp_path / "r.json").read_text())["bundle"]["target"] == best
    assert inspect(bundle)["target"] == "portable"
    assert best in inspect(bundle)["other_targets"]


def test_a_variant_that_needs_too_much_is_passed_over(device, tmp_path):
    bundle = convert(DIGITS / "model.onnx", tmp_path, target="cpu,portable")[1]
    changed = repack(
        bundle, tmp_path / "other.kiln", lambda manifest: manifest["needs"].update(subgroup_size=3)
    )
    assert device.load(changed).properties["target"] == "portable"


def test_check_covers_every_target(tmp_path):
    (tmp_path / "options.yaml").write_text("target: [mobile, native, cpu]\ncheck: true\n")
    result = kiln(
        "-i", DIGITS / "model.onnx", "--output_dir", tmp_path, "--config_yaml", tmp_path / "options.yaml"
    )
    assert [line for line in result.out.splitlines() if "target" in line] == [
        "for the target mobile:",
        "for the target cpu:",
    ]
    assert result.out.count("probabilities: ok") == 2
    assert "Did you mean 'mobile'" in kiln("-i", DIGITS / "model.onnx", "--target", "cpu,mobil", code=2).err


def tied(rows):
    return infer_outputs(
        f"int64[{rows}] ids",
        "e = Gather(table, ids)  t = Transpose(table)  y = MatMul(e, t)",
        table=normal(1003, 48),
    )


@pytest.mark.parametrize("target", TARGETS)
def test_a_tied_embedding_is_stored_once(target, tmp_path):
    bundle, feed = convert(tied(5), tmp_path, target=target)[1], {"ids": np.int64([0, 1002, 7, 7, 500])}
    assert stored_bytes(bundle) < 1.05 * weight_bytes(tied(5))
    assert_same(run_bundle(bundle, feed), run_onnxruntime(tied(5), feed), atol=1e-4)


def test_the_models_of_a_module_share_their_weights(device, tmp_path):
    for name, rows in [("one", 1), ("many", 40)]:
        onnx.save(tied(rows), tmp_path / f"{name}.onnx")
    bundle = package(tmp_path, tmp_path / "one.onnx", tmp_path / "many.onnx", target="portable,cpu")
    assert stored_bytes(bundle) < 1.05 * weight_bytes(tied(1))
    module = device.load(bundle)
    for name, rows in [("one", 1), ("many", 40)]:
        ids = np.arange(rows) * 25
        assert_same(module[name](ids), run_onnxruntime(tied(rows), {"ids": ids}), atol=1e-4)


@pytest.mark.parametrize(
    "change", [{"rows": 4800}, {"width": 0}, {"bits": 24}, {"depth": 7}, {"span": 5}, {"pieces": -1}], ids=str
)
@pytest.mark.parametrize("side", ["stored", "loaded"])
def test_a_layout_that_does_not_fit_is_an_error(side, change, tmp_path):
    def damage(manifest):
        next(weight for weight in manifest["weights"] if side in weight)[side].update(change)

    bundle = repack(convert(tied(5), tmp_path)[1], tmp_path / "damaged.kiln", damage)
    assert "layouts of a weight do not fit" in kiln("inspect", bundle, code=3).err


def test_much_code_is_compressed_and_still_verified(tmp_path):
    bundle = convert(network(), tmp_path, target="cpu")[1]
    with zipfile.ZipFile(bundle) as archive:
        kernel = max(
            (entry for entry in archive.infolist() if entry.filename.endswith(".spv")),
            key=lambda entry: entry.file_size,
        )
    assert kernel.compress_size < kernel.file_size / 3
    damaged = bytearray(bundle.read_bytes())
    damaged[kernel.header_offset + 200] ^= 1
    bundle.write_bytes(damaged)
    assert f"checksum of '{kernel.filename}'" in kiln("inspect", bundle, code=3).err


def test_a_bundle_that_is_mostly_code_stores_deltas(tmp_path):
    widths = range(25, 49)
    body = " ".join(f"x{i + 1} = Conv<pads=[2,2,2,2]>(x{i}, w{i})" for i in widths)
    weights = {f"w{i}": normal(i + 1, i, 5, 5, scale=0.04) for i in widths}
    model, feed = (
        infer_outputs("float[1,25,12,12] x25", f"{body} y = Relu(x49)", **weights),
        {"x25": normal(1, 25, 12, 12)},
    )
    bundle = convert(model, tmp_path, target="cpu")[1]
    with zipfile.ZipFile(bundle) as archive:
        kernels = [entry for entry in archive.infolist() if entry.filename.endswith(".spvd")]
    assert sum(entry.compress_size for entry in kernels) < sum(entry.file_size for entry in kernels) / 6
    assert_same(run_bundle(bundle, feed), run_onnxruntime(model, feed), rtol=1e-3, atol=1e-3)
