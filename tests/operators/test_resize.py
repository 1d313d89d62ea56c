"""Resize at dynamic sizes, with scales and crops from data, against onnxruntime."""

import numpy as np
import pytest
from harness import TARGETS, check_model, convert, infer_outputs, kiln, normal, save_inputs

SIZES = [(5, 10), (9, 7), (1, 30), (20, 3)]
TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
MODES = [
    'mode="linear"', 'mode="cubic"', 'mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5', 'mode="linear", antialias=1',
    'mode="cubic", antialias=1', *(f'nearest_mode="{mode}"' for mode in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
]  # fmt: skip
IMAGE = "float[1,2,h,w] x"


def images(dtype=np.float32):
    if dtype == np.float32:
        return [{"x": normal(1, 2, *size)} for size in SIZES]
    low = 0 if dtype == np.uint8 else -128
    return [
        {"x": np.random.default_rng(size).integers(low, low + 256, (1, 2, *size)).astype(dtype)}
        for size in SIZES
    ]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("transform", [*TRANSFORMS, "tf_half_pixel_for_nn"])
def test_scales_from_an_input(mode, transform, tmp_path):
    body = f'scales = Concat<axis=0>(ones, s)  y = Resize<{mode}, coordinate_transformation_mode="{transform}">(x, , scales)'
    model = infer_outputs(f"{IMAGE}, float[2] s", body, 19, ones=np.float32([1, 1]))
    scales = [(1.7, 0.7), (0.34, 2.3), (3, 1), (1.01, 1.1)]
    feeds = [feed | {"s": np.float32(scale)} for feed, scale in zip(images(), scales, strict=True)]
    check_model(model, tmp_path, *feeds, targets=[TARGETS[len(mode + transform) % len(TARGETS)]], atol=1e-4)


@pytest.mark.parametrize("mode", ['mode="linear"', 'mode="cubic", antialias=1', 'mode="nearest"'])
@pytest.mark.parametrize(
    ("attributes", "operands"),
    [
        ("", "decimal"),
        ("", ", sizes"),
        (', axes=[2,3], keep_aspect_ratio_policy="not_larger"', ", box"),
        (', axes=[2,3], keep_aspect_ratio_policy="not_smaller"', ", box"),
    ],
)
def test_dynamic_sizes(mode, attributes, operands, tmp_path):
    weights = {"decimal": np.float32([1, 1, 1.3, 0.7]), "sizes": [1, 2, 4, 7], "box": [16, 21]}
    check_model(
        infer_outputs(IMAGE, f"y = Resize<{mode}{attributes}>(x, , {operands})", **weights),
        tmp_path,
        *images(),
        atol=1e-4,
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_crop_from_an_input(mode, tmp_path):
    attributes = (
        f'mode="{mode}", coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=7.0'
    )
    model = infer_outputs(
        f"{IMAGE}, float[8] roi", f"y = Resize<{attributes}>(x, roi, , sizes)", sizes=[1, 2, 4, 6]
    )
    roi = np.float32([0, 0, 0.1, -0.3, 1, 1, 0.8, 1.2])
    check_model(model, tmp_path, *(feed | {"roi": roi} for feed in images()), atol=1e-4)


@pytest.mark.parametrize(("dtype", "name"), [(np.uint8, "uint8"), (np.int8, "int8"), (np.int32, "int32")])
def test_linear_of_integers_truncates_as_onnxruntime_does(dtype, name, tmp_path):
    model = infer_outputs(f"{name}[1,2,h,w] x", 'y = Resize<mode="linear">(x, , , sizes)', sizes=[1, 2, 6, 9])
    check_model(model, tmp_path, *images(dtype))


def test_antialiased_bytes_are_rounded_after_each_axis(tmp_path):
    model = infer_outputs(
        "uint8[1,2,h,w] x", 'y = Resize<mode="cubic", antialias=1>(x, , , sizes)', sizes=[1, 2, 7, 4]
    )
    check_model(model, tmp_path, *images(np.uint8)[:2])


@pytest.mark.parametrize("scales", [[1, 1, 0.6, 1.7], [1, 1, 2.5, 0.4]])
def test_opset_10_rounds_each_axis_by_its_own_scale(scales, tmp_path):
    model = infer_outputs(f"{IMAGE}, float[4] s", "y = Resize(x, s)", 10)
    check_model(model, tmp_path, *(feed | {"s": np.float32(scales)} for feed in images()[:2]))


def test_an_axis_whose_scale_turns_out_to_be_1_does_not_spread_nan(tmp_path):
    x = normal(2, 2, 3, 3)
    x[1] = np.nan
    model = infer_outputs("float[2,2,3,3] x, float[4] s", 'y = Resize<mode="linear">(x, , s)')
    check_model(model, tmp_path, {"x": x, "s": np.float32([1, 1, 2, 2])})


@pytest.mark.parametrize("scale", [0, -2, np.nan, np.inf])
def test_a_bad_scale_from_an_input_is_an_error(scale, tmp_path):
    _, bundle = convert(infer_outputs("float[3] x, float[1] s", "y = Resize(x, , s)"), tmp_path)
    folder = save_inputs(tmp_path / "bad", {"x": normal(3), "s": np.float32([scale])})
    assert "scale for axis 0 must be above 0" in kiln("run", bundle, "--input_dir", folder, code=3).err
