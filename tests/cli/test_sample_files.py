"""Pictures, sounds and .npz files as inputs, labels as outputs, and kernels and graphs from the command line."""

import json
import wave

import numpy as np
import onnx
import pytest
from harness import DIGITS, ROOT, convert, infer_outputs, kiln, normal, parse
from in_process import package
from PIL import Image, ImageOps

PIXELS = np.random.default_rng(0).integers(0, 256, (11, 17, 4), np.uint8)
IMAGES = np.load(DIGITS / "sample/input_0.npy")


def as_given(declaration, path, folder, code=0):
    """The tensor that a model with this input gets from the file."""
    bundle = convert(infer_outputs(f"{declaration} x", "y = Identity(x)"), folder)[1]
    result = kiln("run", bundle, "--input", path, "--output_dir", folder, code=code)
    return result.err if code else np.load(folder / "output_0.npy")


@pytest.mark.parametrize("name", ["RGB.png", "RGBA.png", "P.png", "L.png", "1.png", "RGB.JPG", "L.jpeg"])
def test_pictures_are_read_as_pillow_reads_them(name, tmp_path):
    Image.fromarray(PIXELS).convert("RGB" if name[0] == "P" else "RGBA").convert(name.split(".")[0]).save(
        tmp_path / name, progressive=True
    )
    with Image.open(tmp_path / name) as image:
        colour, grey = np.asarray(image.convert("RGB")), np.asarray(image.convert("L"))
    for declaration, wanted in [
        ("uint8[n,h,w,3]", colour[None]),
        ("uint8[3,11,17]", colour.transpose(2, 0, 1)),
        ("uint8[1,1,h,w]", grey[None, None]),
    ]:
        np.testing.assert_array_equal(as_given(declaration, tmp_path / name, tmp_path), wanted)


def test_sixteen_bits_keep_their_brightness(tmp_path):
    Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    np.testing.assert_array_equal(as_given("uint8[h,w]", tmp_path / "deep.png", tmp_path), PIXELS[..., 0])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_is_turned_upright(orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PIXELS[..., :3]).save(tmp_path / "photo.jpg", exif=exif)
    with Image.open(tmp_path / "photo.jpg") as image:
        wanted = np.asarray(ImageOps.exif_transpose(image))
    np.testing.assert_array_equal(as_given("uint8[h,w,3]", tmp_path / "photo.jpg", tmp_path), wanted)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_picture_that_does_not_fit_is_explained(name, tmp_path):
    Image.fromarray(PIXELS[..., :3]).save(path := tmp_path / name)
    for declaration in ("float[1,3,11,17]", "uint8[1,8,8,3]"):
        assert "--preprocess x=" in as_given(declaration, path, tmp_path, code=3)
    path.write_bytes(path.read_bytes()[:-60])
    assert f"{name}': cannot decode it" in as_given("uint8[h,w,3]", path, tmp_path, code=3)


def test_sounds(tmp_path):
    samples = np.random.default_rng(0).integers(-32768, 32768, (50, 2), np.int16)
    with wave.open(str(tmp_path / "sound.wav"), "wb") as file:
        file.setparams((2, 2, 16000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    mono = np.float32(samples.mean(1) / 32768)
    for declaration, wanted in [
        ("float[b,t]", mono[None]),
        ("float[1,t,1]", mono[None, :, None]),
        ("int16[1,2,t]", samples.T[None]),
    ]:
        np.testing.assert_array_equal(
            as_given(declaration, tmp_path / "sound.wav", tmp_path), wanted, strict=True
        )


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_files(save, tmp_path):
    model, a, b = infer_outputs("float[3] a, float[3] b", "y = Sub(a, b)"), normal(3), normal(3, scale=2)
    save(tmp_path / "named.npz", b=b, a=a)
    save(tmp_path / "numbered.npz", a, b)
    save(tmp_path / "wanted.npz", y=a - b)
    flags = ["--input_dir", tmp_path / "named.npz", "--expect_dir", tmp_path / "wanted.npz"]
    bundle = convert(model, tmp_path, "--check", *flags)[1]
    for words in (["named.npz"], ["numbered.npz"]):
        assert "y: matches" in kiln("run", bundle, "--input", tmp_path / words[0], *flags[2:]).out
    assert (
        "y: matches"
        in kiln("run", bundle, *(f"--input={name}={tmp_path}/named.npz" for name in "ab"), *flags[2:]).out
    )
    assert (
        "holds 'y', but the model has no such input"
        in kiln("run", bundle, "--input", tmp_path / "wanted.npz", code=2).err
    )
    np.save(tmp_path / "a.npy", a)
    assert "give a .npz file" in kiln("run", bundle, "--input", tmp_path / "a.npy", code=2).err


@pytest.fixture
def digit_pictures(tmp_path):
    (tmp_path / "pictures").mkdir()
    for digit, image in enumerate(IMAGES):
        Image.fromarray(np.uint8(np.kron(image[0], np.ones((5, 5))) * 255)).save(
            tmp_path / f"pictures/{digit}.png"
        )
    return tmp_path / "pictures"


def test_a_folder_of_pictures_serves_an_error_budget(digit_pictures, tmp_path):
    flags = [
        "-i",
        DIGITS / "model.onnx",
        "--output_dir",
        tmp_path,
        "--preprocess",
        "image={}",
        "--input_dir",
        digit_pictures,
    ]
    assert "probabilities: ok" in kiln(*flags, "--precision", "int8_weight", "--error_budget", "0.01").out
    (digit_pictures / "9.png").write_bytes(b"\x89PNG")
    assert "9.png" in kiln(*flags, "--check", code=3).err


WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


@pytest.mark.parametrize(
    "text",
    [
        "\r\n".join(WORDS) + "\r\n",
        json.dumps(WORDS),
        str(dict(enumerate(WORDS))),
        json.dumps({"id2label": dict(enumerate(WORDS))}),
    ],
    ids=["lines", "list", "map", "config"],
)
def test_labels_come_from_the_bundle(text, digit_pictures, tmp_path):
    model = onnx.load(DIGITS / "model.onnx")
    onnx.helper.set_model_props(model, {"names": text, "few": "a\nb"})
    bundle = convert(model, tmp_path, "--preprocess", "image={interpolation: nearest}")[1]
    lines = kiln("run", bundle, "--input", digit_pictures / "7.png", "--labels", "names").out.splitlines()
    assert lines[1].split() == ["7", "seven"]
    assert lines[3].split()[::2] == ["7", "seven"]
    assert len(lines) == 8
    assert "Did you mean 'names'" in kiln("run", bundle, "--labels", "name", code=2).err


def test_labels_that_fit_no_output_are_an_error(tmp_path):
    model = parse("() => (float[3] y) { y = Identity(w) }", w=normal(3))
    bundle = convert(model, tmp_path, "--compiler_options", "opaque_blobs={labels: one}")[1]
    assert "has 1 labels, and no output" in kiln("run", bundle, "--labels", "labels", code=2).err


def test_kernels_and_graphs_run_and_are_timed(tmp_path):
    bundle = package(tmp_path, ROOT / "tests/runtime/module.yaml")
    np.save(tmp_path / "x.npy", np.float32([1, 2]))
    np.save(tmp_path / "levels.npy", np.int32(IMAGES[:, 0] * 16))
    x, levels = f"x={tmp_path}/x.npy", f"levels={tmp_path}/levels.npy"
    assert (
        kiln("run", bundle, "--function", "add", "--input", x, "amount=0.5").out
        == "first: float32[] 1.5\nx: float32[2] 1.5 2.5\n"
    )
    assert (
        "digit: int32[10] 0 1 2 3 4 5 6 7 8 9"
        in kiln("run", bundle, "--model", "read_digits", "--input", levels, "scale=0.0625").out
    )
    kiln("run", bundle, "--function", "normalise", "--input", levels, "scale=2", "--output_dir", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "output_1.npy"), np.int32(IMAGES * 16) * 2)
    assert (
        "'many' is neither such numbers nor a file"
        in kiln("run", bundle, "--function", "add", "--input", "amount=many", code=2).err
    )

    (tmp_path / "two").mkdir()
    kernels = "kernels: {a: &k {parameters: {x: 'float32[1]'}, threads: 1, source: 'void main() {}'}, b: *k}"
    assert "--function: a, b" in kiln("run", package(tmp_path / "two", kernels), code=2).err

    timing = ["bench", bundle, "--iterations", 2, "--json", "--function"]
    assert (
        json.loads(kiln(*timing, "nested", "--input_shape", "x=100", "--input", "outer=3").out)["latency_ms"][
            "min"
        ]
        > 0
    )
    assert "'outer' (int32[]) was not given" in kiln(*timing, "nested", code=2).err
