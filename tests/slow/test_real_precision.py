"""Narrow formats on real models, images and text. With -rP these print the tables of docs/reference/precision.md."""

import json
import re
from pydoc_data.topics import topics

import numpy as np
import onnx
import pytest
import skimage
import sklearn.datasets
import torch
import transformers
from harness import ROOT, convert, kiln, reference, run_bundle, run_onnxruntime, save_inputs
from kiln import Runner

ZOO = ROOT / "models" / "zoo"
# Prose from the Python Language Reference, which comes with Python under the PSF licence.
TEXT = " ".join(" ".join(topics[name].split()) for name in ("objects", "execmodel", "exceptions", "truth"))
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FORMATS = ["fp32", "fp16", "int8_weight", "fp8_weight", "int4_weight"]


def photographs(mean, deviation):
    names = ["astronaut", "chelsea", "coffee", "rocket"]
    for image in [
        *(getattr(skimage.data, name)() for name in names),
        *sklearn.datasets.load_sample_images().images,
    ]:
        side = min(image.shape[:2])
        top, left = ((extent - side) // 2 for extent in image.shape[:2])
        square = skimage.transform.resize(image[top : top + side, left : left + side], (224, 224))
        yield {"input": np.float32((square - mean) / deviation).transpose(2, 0, 1)[None]}


def sentences():
    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    for sentence in [each for each in re.split(r"(?<=\.) ", TEXT) if len(each) > 40][:16]:
        yield dict(tokenizer([sentence], return_tensors="np", return_token_type_ids=True))


SAMPLES = {
    "resnet50": lambda: photographs([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    "vit": lambda: photographs(0.5, 0.5),
    "minilm": sentences,
}
# The largest share of the fp32 bundle's size, and the least cosine.
GOALS = {"fp16": (0.55, 0.9999), "int8_weight": (0.30, 0.999)}


def cosine(actual, expected):
    actual, expected = actual.ravel().astype(float), expected.ravel().astype(float)
    return actual @ expected / np.linalg.norm(actual) / np.linalg.norm(expected)


def device_bytes(bundle, folder, inputs):
    flags = ["--input_dir", save_inputs(folder / "inputs", inputs), "--iterations", 1, "--json"]
    return json.loads(kiln("bench", bundle, *flags).out)["device_memory_bytes"]


@pytest.mark.parametrize("target", ["cpu", "desktop"])
@pytest.mark.parametrize("name", SAMPLES)
def test_size_and_error(name, target, tmp_path):
    source, samples = ZOO / name / "model.onnx", list(SAMPLES[name]())
    samples = samples if target == "cpu" else samples[:1]  # the GPU kernels are slow on lavapipe
    oracle = reference(source)
    expected = [oracle(inputs)[0] for inputs in samples]
    sizes, cosines = {}, {}
    for precision in FORMATS:
        # Winograd's larger weights in fp32 would flatter the other formats.
        flags = ["--precision", precision, "--compiler_options", "use_winograd=false"]
        export, bundle = convert(source, tmp_path, *flags, target=target)
        runner = Runner(bundle)
        pairs = [(runner.run(inputs)[0], wanted) for inputs, wanted in zip(samples, expected, strict=True)]
        sizes[precision] = size = bundle.stat().st_size
        cosines[precision] = min(cosine(*pair) for pair in pairs)
        error = max(abs(actual - wanted).max() / abs(wanted).max() for actual, wanted in pairs)
        cells = [
            f"{size / 1e6:.1f}",
            f"{size / sizes['fp32']:.3f}",
            f"{device_bytes(bundle, tmp_path, samples[0]) / 1e6:.1f}",
        ]
        print("|", " | ".join([name, precision, *cells, f"{cosines[precision]:.6f}", f"{error:.1e}"]), "|")
        assert cosine(pairs[0][0], run_onnxruntime(export, samples[0])[0]) > 0.9999
    for precision, (share, least) in GOALS.items():
        assert sizes[precision] <= share * sizes["fp32"]
        assert cosines[precision] >= least
    assert sizes["int4_weight"] <= 0.25 * sizes["fp32"]


def test_perplexity(tmp_path):
    tokens = transformers.AutoTokenizer.from_pretrained(LANGUAGE_MODEL)(TEXT)["input_ids"]
    windows = torch.tensor(tokens[:2048]).reshape(8, 256)
    source = ZOO / "smollm2/model.onnx"
    count = len(onnx.load(source, load_external_data=False).graph.input) - 1
    states = [f"past_{i}=present_{i}" for i in range(count)]

    def perplexity(predict):
        losses = [
            torch.nn.functional.cross_entropy(predict(window[None])[0, :-1], window[1:]) for window in windows
        ]
        return torch.stack(losses).mean().exp().item()

    model = transformers.AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL, dtype=torch.float32)
    with torch.no_grad():
        figures = {"PyTorch": perplexity(lambda ids: model(ids).logits)}
    print(f"| PyTorch | | {figures['PyTorch']:.2f} |")
    for precision in FORMATS:
        bundle = convert(source, tmp_path, "--precision", precision, "--state", *states)[1]
        runner = Runner(bundle)

        def predict(ids, runner=runner):
            runner.reset_state()
            return torch.tensor(
                np.concatenate([runner.run({"ids": half.numpy()})[0] for half in ids.chunk(2, 1)], 1)
            )

        figures[precision] = perplexity(predict)
        print(f"| {precision} | {bundle.stat().st_size / 1e6:.0f} | {figures[precision]:.2f} |")
    assert figures["fp32"] == pytest.approx(figures["PyTorch"], rel=1e-3)
    assert figures["fp16"] == pytest.approx(figures["fp32"], rel=2e-3)
    assert figures["int8_weight"] == pytest.approx(figures["fp32"], rel=0.02)


def test_a_published_quantised_model(tmp_path):
    """Two runs of it round some activations apart, so the bound is what its own quantisation costs."""
    source = ZOO / "minilm_quantized/model.onnx"
    bundle = convert(source, tmp_path)[1]
    assert bundle.stat().st_size < 1.15 * source.stat().st_size
    for inputs in list(sentences())[:4]:
        expected, unquantised = (
            run_onnxruntime(path, inputs)[0] for path in (source, ZOO / "minilm/model.onnx")
        )
        apart, cost = 1 - cosine(run_bundle(bundle, inputs)[0], expected), 1 - cosine(unquantised, expected)
        print(f"{apart:.1e} {cost:.1e}")
        assert apart < cost
