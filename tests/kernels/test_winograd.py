"""Convolutions that are large enough for Winograd's algorithm."""

import zipfile

import numpy as np
import pytest
from harness import (
    TARGETS,
    assert_same,
    check_model,
    convert,
    infer_outputs,
    normal,
    run_bundle,
    run_onnxruntime,
)


def convolution(declared, features, attributes, before="a = Identity(x)"):
    channels = declared[1]
    return infer_outputs(
        f"float[{','.join(map(str, declared))}] x",
        f"{before}  c = Conv<{attributes}>(a, w, bias)  y = Relu(c)",
        w=normal(features, channels, 3, 3, scale=(9 * channels) ** -0.5),
        bias=normal(features),
        starts=[1, 2],
        ends=[-2, -1],
        axes=[2, 3],
    )


def uses_winograd(bundle):
    return b"Winograd" in zipfile.ZipFile(bundle).read("manifest.json")


@pytest.mark.parametrize(
    ("shape", "features", "pads"),
    [
        ((1, 128, 28, 28), 128, "1,1,1,1"),
        ((2, 99, 21, 18), 101, "1,1,1,1"),
        ((1, 128, 23, 30), 96, "0,0,0,0"),
        ((1, 96, 26, 25), 128, "2,0,1,3"),
        ((8, 256, 4, 4), 256, "1,1,1,1"),
    ],
    ids=str,
)
def test_three_kernels_give_what_one_does(shape, features, pads, tmp_path):
    model = convolution(shape, features, f"pads=[{pads}]")
    check_model(model, tmp_path, {"x": normal(*shape)}, atol=1e-4)
    assert uses_winograd(convert(model, tmp_path, target="cpu")[1])


def test_dynamic_images_and_a_residual(tmp_path):
    model = infer_outputs(
        "float[n,64,h,w] x",
        "a = Conv<pads=[1,1,1,1]>(x, k)  r = Relu(a)  b = Conv<pads=[1,1,1,1]>(r, k)  y = Add(b, x)",
        k=normal(64, 64, 3, 3, scale=1 / 24),
    )
    feeds = [{"x": normal(*shape)} for shape in [(1, 64, 1, 1), (2, 64, 7, 13), (1, 64, 8, 4)]]
    check_model(model, tmp_path, *feeds, atol=1e-4)
    assert uses_winograd(convert(model, tmp_path, target="cpu")[1])


@pytest.mark.parametrize("pads", ["0,0,0,0", "1,1,1,1"])
def test_what_a_slice_leaves_out_is_not_read(pads, tmp_path):
    x = normal(1, 128, 30, 28)
    x[:, :, [0, -2, -1]] = x[:, :, :, [0, 1, -1]] = np.nan
    model = convolution(x.shape, 128, f"pads=[{pads}]", "a = Slice(x, starts, ends, axes)")
    check_model(model, tmp_path, {"x": x}, atol=1e-4)


@pytest.mark.parametrize("attributes", ["strides=[2,1]", "dilations=[1,2]"])
def test_other_windows_stay_direct(attributes, tmp_path):
    _, bundle = check_model(
        convolution((1, 128, 28, 28), 128, attributes), tmp_path, {"x": normal(1, 128, 28, 28)}, atol=1e-4
    )
    assert not uses_winograd(bundle)


def test_without_it_a_nan_reaches_only_its_neighbours(tmp_path):
    model = convolution((1, 128, 28, 28), 128, "pads=[1,1,1,1]")
    x = normal(1, 128, 28, 28)
    x[0, 5, 9, 9] = np.nan
    for target in TARGETS:
        _, bundle = convert(model, tmp_path, "--compiler_options", "use_winograd=false", target=target)
        assert not uses_winograd(bundle)
        assert_same(run_bundle(bundle, {"x": x}), run_onnxruntime(model, {"x": x}), atol=1e-4)
