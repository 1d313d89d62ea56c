"""--preprocess, against Pillow."""

import numpy as np
import pytest
from harness import TARGETS, assert_same, convert, parse, refusal, run_bundle, run_onnxruntime
from PIL import Image

SIZES = [(37, 90), (131, 50), (24, 32), (9, 7)]


def picture(height, width, channels=3):
    return np.random.default_rng(height).integers(0, 256, (height, width, channels), np.uint8)


def resized(pixels, height, width, method=Image.BILINEAR):
    """In floats, since Pillow would round bytes after each axis."""
    planes = [
        Image.fromarray(np.float32(plane)).resize((width, height), method)
        for plane in pixels.transpose(2, 0, 1)
    ]
    return np.stack(planes, -1).clip(0, 255)


def cropped(pixels):
    height, width, _ = pixels.shape
    size = (40, int(40 * width / height)) if height < width else (int(40 * height / width), 40)
    top, left = (size[0] - 24) // 2, (size[1] - 32) // 2
    return resized(pixels, *size, Image.BICUBIC)[top : top + 24, left : left + 32]


def letterboxed(pixels):
    ratio = min(24 / pixels.shape[0], 32 / pixels.shape[1])
    height, width = (round(side * ratio) for side in pixels.shape[:2])
    canvas = np.full((24, 32, 3), 114, np.float32)
    top, left = (24 - height) // 2, (32 - width) // 2
    canvas[top : top + height, left : left + width] = resized(pixels, height, width)
    return canvas


def passing(declaration, opset=18):
    return parse(f"({declaration} x) => ({declaration} y) {{ y = Identity(x) }}", opset)


CASES = {
    "{}": lambda pixels: resized(pixels, 24, 32) / 255,
    "{fit: crop, resize: 40, interpolation: bicubic, mean: [0.4, 0.5, 0.6], std: 0.25}": lambda pixels: (
        (cropped(pixels) / 255 - [0.4, 0.5, 0.6]) / 0.25
    ),
    "{fit: letterbox, order: bgr, scale: 1/128, mean: [1, 0, 0]}": lambda pixels: (
        letterboxed(pixels)[..., ::-1] / 128 - [1, 0, 0]
    ),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("settings", CASES)
def test_the_bundle_and_the_export_take_any_size(settings, target, tmp_path):
    export, bundle = convert(
        passing("float[n,3,24,32]", 11), tmp_path, "--preprocess", f"x={settings}", "--check", target=target
    )
    for size in SIZES:
        pixels = picture(*size)
        wanted = [np.float32(CASES[settings](pixels)).transpose(2, 0, 1)[None]]
        assert_same(run_bundle(bundle, {"x": pixels[None]}), wanted, atol=2e-4)
        assert_same(run_onnxruntime(export, {"x": pixels[None]}), wanted, atol=2e-4)


@pytest.mark.parametrize(
    ("declaration", "settings", "channels", "expected"),
    [
        (
            "float[1,h,w,3]",
            "{size: [24, 32]}",
            3,
            lambda pixels: np.float32(resized(pixels[0], 24, 32)[None] / 255),
        ),
        ("float[1,3,h,w]", "{scale: 1}", 3, lambda pixels: np.float32(pixels.transpose(0, 3, 1, 2))),
        (
            "float[1,1,24,32]",
            "{}",
            1,
            lambda pixels: np.float32(resized(pixels[0], 24, 32).reshape(1, 1, 24, 32) / 255),
        ),
        ("uint8[1,37,90,3]", "{order: bgr, interpolation: nearest}", 3, lambda pixels: pixels[..., ::-1]),
    ],
)
def test_other_layouts_and_types(declaration, settings, channels, expected, tmp_path):
    bundle, pixels = (
        convert(passing(declaration), tmp_path, "--preprocess", f"x={settings}")[1],
        picture(37, 90, channels)[None],
    )
    assert_same(run_bundle(bundle, {"x": pixels}), [expected(pixels)], atol=1e-4)


@pytest.mark.parametrize(
    ("declaration", "flag", "message"),
    [
        ("float[1,3,8,8]", "z={}", "no input 'z'"),
        ("float[1,3,8,8]", "x={means: 1}", "Did you mean 'mean'"),
        ("float[1,3,8,8]", "x={fit: fill}", "stretch, crop, letterbox"),
        ("float[1,3,8,8]", "x={mean: [1, 2]}", "one number or 3"),
        ("float[1,3,8,8]", "x={std: 0}", "divide by 0"),
        ("float[1,3,8,8]", "x={size: 9}", "leave size out"),
        ("float[1,3,8,8]", "x={fit: crop, resize: 4}", "too small"),
        ("float[1,3,8,8]", "x={resize: 16}", "add fit: crop"),
        ("float[1,3,h,w]", "x={fit: crop}", "size: [480, 640]"),
        ("float[1,3,8,4]", "x={}", "layout: nchw"),
        ("float[1,8]", "x={}", "not a picture"),
    ],
)
def test_mistakes_are_explained(declaration, flag, message, tmp_path):
    assert message in refusal(passing(declaration), tmp_path, "--preprocess", flag, code=2)
