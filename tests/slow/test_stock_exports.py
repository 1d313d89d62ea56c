"""What other people's tools write, converted with no flag but the target, against onnxruntime."""

import numpy as np
import onnx
import pytest
from harness import ROOT, convert, normal, reference, run_bundle
from onnx import helper

ZOO = ROOT / "models" / "zoo"


def images(*sizes, name="input"):
    return [{name: normal(batch, 3, height, width)} for batch, height, width in sizes]


def tokens(batch, length, count=30000):
    return np.random.default_rng(length).integers(1000, count, (batch, length))


def sentences(*sizes):
    return [
        {
            "input_ids": tokens(*size),
            "attention_mask": np.ones(size, np.int64),
            "token_type_ids": np.zeros(size, np.int64),
        }
        for size in sizes
    ]


def smollm2_step(new, past, dtype=np.float32, has_positions=False):
    feed = {"input_ids": tokens(1, new), "attention_mask": np.ones((1, past + new), np.int64)}
    for layer in range(30):
        for kind in ("key", "value"):
            feed[f"past_key_values.{layer}.{kind}"] = normal(1, 3, past, 64, scale=0.1 + layer / 100).astype(
                dtype
            )
    return feed | ({"position_ids": np.arange(past, past + new)[np.newaxis]} if has_positions else {})


def whisper_step(new, past):
    """The first step has no cache, so the encoder's is empty though its axis has the name of a full one."""
    feed = {
        "input_ids": tokens(1, new),
        "encoder_hidden_states": normal(1, 1500, 384),
        "use_cache_branch": np.array([past > 0]),
    }
    for layer in range(4):
        for side, length in (("decoder", past), ("encoder", 1500 if past else 0)):
            for kind in ("key", "value"):
                feed[f"past_key_values.{layer}.{side}.{kind}"] = normal(1, 6, length, 64, scale=0.3)
    return feed


def digits(count):
    return {"X": np.float32(np.random.default_rng(count).integers(0, 17, (count, 64)))}


# Each has its feeds, and the error that is allowed, as a share of the largest output. Where activations are
# quantised or half, a value between two codes may round the other way, and that grows through the layers.
CASES = {
    "smollm2_optimum": (
        [smollm2_step(7, 0, has_positions=True), smollm2_step(1, 9, has_positions=True)],
        1e-3,
    ),
    "smollm2_genai_cpu": ([smollm2_step(7, 0), smollm2_step(1, 9)], 1e-3),
    "smollm2_genai_webgpu": ([smollm2_step(7, 0, np.float16), smollm2_step(1, 9, np.float16)], 5e-2),
    "whisper_merged": ([whisper_step(4, 0), whisper_step(1, 4)], 1e-3),
    "silero_vad": (
        [
            {
                "input": normal(batch, length, scale=0.2),
                "state": normal(2, batch, 128, scale=0.1),
                "sr": np.array(rate),
            }
            for batch, length, rate in [(1, 576, 16000), (3, 288, 8000)]
        ],
        1e-3,
    ),
    "yolo11n": (images((1, 96, 128), (1, 160, 64), name="images"), 1e-3),
    "tf_mobilenetv3": (images((1, 224, 224), (2, 97, 130)), 1e-3),
    "keras_lstm": ([{"input": normal(1, 5, 12)}, {"input": normal(3, 17, 12)}], 1e-3),
    "logistic_regression": ([digits(1), digits(50)], 1e-3),
    "random_forest": ([digits(1), digits(50)], 1e-3),
    "cnn_optimised": (images((1, 224, 224), (2, 97, 130)), 1e-3),
    "cnn_quantised": (images((1, 96, 96), (2, 65, 130)), 5e-2),
    "bert_optimised": (sentences((1, 5), (3, 37)), 1e-3),
    "bert_quantised": (sentences((1, 5), (3, 37)), 5e-2),
}


def as_tensor(output):
    """onnxruntime gives a ZipMap as a list of dictionaries."""
    return np.float32([list(row.values()) for row in output]) if isinstance(output, list) else output


def assert_close(outputs, expected, share):
    for actual, wanted in zip(outputs, map(as_tensor, expected), strict=True):
        assert actual.shape == wanted.shape
        assert np.abs(actual - wanted).max(initial=0) <= share * np.abs(wanted).max(initial=0)


def exact_reference(path):
    """accuracy_level lets onnxruntime round the activations of a MatMulNBits to 8 bits. It is only a permission."""
    model = onnx.load(path)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0
    return reference(model)


@pytest.mark.parametrize("target", ["cpu", "desktop"])
@pytest.mark.parametrize("name", CASES)
def test_model(name, target, tmp_path):
    feeds, share = CASES[name]
    export, bundle = convert(ZOO / name / "model.onnx", tmp_path, target=target)
    run_source, run_export = exact_reference(ZOO / name / "model.onnx"), reference(export)
    for inputs in feeds:
        expected = run_source(inputs)
        assert any(np.any(as_tensor(output)) for output in expected)
        assert_close(run_bundle(bundle, inputs), expected, share)
        assert_close(run_export(inputs), expected, share)


DURATIONS = "/encoder/Clip_output_0"
SOURCE_SPECTRUM = "/decoder/decoder/generator/Concat_3_output_0"
BEFORE_THE_PHASE = [
    "/encoder/Div_output_0",
    "/encoder/F0_proj/Conv_output_0",
    "/encoder/N_proj/Conv_output_0",
]
SPEECH = [
    {"input_ids": np.array([[0, *phonemes, 0]]), "style": normal(1, 256, scale=0.1), "speed": np.float32([1])}
    for phonemes in ([50, 83, 54, 156, 57, 135], [81, 83, 16, 53, 65, 156, 102, 53, 16, 44, 123])
]


def kokoro(name, outputs, inputs=()):
    """The model with more outputs, and with `inputs`, pairs of a name and a rank, in place of those tensors."""
    model = onnx.load(ZOO / name / "model.onnx")
    model.graph.output.extend(helper.make_empty_tensor_value_info(tensor) for tensor in outputs)
    for tensor, rank in inputs:
        (node,) = (node for node in model.graph.node if tensor in node.output)
        model.graph.node.remove(node)
        model.graph.input.append(helper.make_tensor_value_info(tensor, onnx.TensorProto.FLOAT, [None] * rank))
    return model


def test_kokoro(tmp_path):
    """The least rounding flips phases between pi and -pi, so the waveform is compared from the same phases."""
    whole = kokoro("kokoro", [*BEFORE_THE_PHASE, SOURCE_SPECTRUM])
    run_source, (_, bundle) = reference(whole), convert(whole, tmp_path, target="cpu")
    _, rest = convert(kokoro("kokoro", [], [(SOURCE_SPECTRUM, 3)]), tmp_path, target="desktop")
    for inputs in SPEECH:
        waveform, *expected, spectrum = run_source(inputs)
        own_waveform, *outputs, _ = run_bundle(bundle, inputs)
        assert own_waveform.shape == waveform.shape
        assert_close(outputs, expected, 1e-3)
        assert_close(run_bundle(rest, inputs | {SOURCE_SPECTRUM: spectrum}), [waveform], 1e-3)


def test_quantised_kokoro(tmp_path):
    """Codes that round the other way grow into as much error as quantising made, which is enough to change a duration.

    So the durations are those of the float model, and the error that is allowed is twice the quantisation's own.
    """
    convert(ZOO / "kokoro_quantized" / "model.onnx", tmp_path, target="cpu")
    model = kokoro("kokoro_quantized", BEFORE_THE_PHASE, [(DURATIONS, 2)])
    run_floats = reference(kokoro("kokoro", [*BEFORE_THE_PHASE, DURATIONS]))
    run_source, (_, bundle) = reference(model), convert(model, tmp_path, target="cpu")
    for speech in SPEECH:
        _, *floats, durations = run_floats(speech)
        inputs = speech | {DURATIONS: durations}
        for own, quantised, exact in zip(
            run_bundle(bundle, inputs)[1:], run_source(inputs)[1:], floats, strict=True
        ):
            assert np.linalg.norm(own - quantised) <= 2 * np.linalg.norm(quantised - exact)
