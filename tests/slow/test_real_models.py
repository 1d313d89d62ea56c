"""The models of scripts/zoo. Bundle and export must be within 1e-3 of onnxruntime's largest output."""

import functools
from pathlib import Path

import numpy as np
import onnx
import onnxslim
import pytest
from harness import (
    ROOT,
    convert,
    count_dispatches,
    normal,
    operator_types,
    reference,
    run_bundle,
    run_onnxruntime,
)
from kiln import Runner

TARGETS = ["cpu", "desktop"]
ZOO = ROOT / "models" / "zoo"
LIGHT = sorted((Path(onnx.__file__).parent / "backend" / "test" / "data" / "light").glob("*.onnx"))


def sentences(batch, length):
    ids = np.random.default_rng(length).integers(1000, 30000, (batch, length))
    mask = np.arange(length) < np.linspace(length, (length + 1) // 2, batch)[:, np.newaxis]
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}


def with_token_types(inputs):
    return inputs | {"token_type_ids": np.zeros_like(inputs["input_ids"])}


def speech(*phonemes):
    ids = np.array([[1, 0, *(token for phoneme in phonemes for token in (phoneme, 0)), 2]])
    return {"input": ids, "input_lengths": np.array([ids.size]), "scales": np.float32([0, 1, 0])}


CLASSIFIERS = "resnet50 resnet50_torchscript mobilenet_v2 mobilenet_v2_torchscript densenet121 efficientnet_b0 regnet_y_400mf shufflenet_v2 squeezenet convnext_atto mobilevit_xxs swin_tiny vit_tiny vit"
FEEDS = {
    **{name: [{"input": normal(1, 3, 224, 224)}] for name in CLASSIFIERS.split()},
    **{name: [sentences(2, 19)] for name in ("bert", "gpt2", "llama")},
    "minilm": [with_token_types(sentences(*sizes)) for sizes in [(1, 1), (3, 37), (1, 512)]],
    "detr": [{"input": normal(1, 3, 320, 416)}],
    "whisper_encoder": [{"features": normal(1, 80, 3000, scale=0.3)}],
    "piper": [speech(20, 59, 24, 120, 27, 100, 3, 35, 120, 62, 122, 24, 17), speech(120, 14, 74)],
}


def assert_close(outputs, expected):
    for actual, wanted in zip(outputs, expected, strict=True):
        assert actual.shape == wanted.shape
        assert np.abs(actual - wanted).max() <= 1e-3 * np.abs(wanted).max()


def source_of(name):
    return ZOO / name / "model.onnx"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", FEEDS)
def test_model(name, target, tmp_path):
    export, bundle = convert(source_of(name), tmp_path, target=target)
    for inputs in FEEDS[name]:
        expected = run_onnxruntime(source_of(name), inputs)
        assert_close(run_bundle(bundle, inputs), expected)
        assert_close(run_onnxruntime(export, inputs), expected)


@pytest.mark.parametrize("name", FEEDS)
def test_the_export_has_no_more_nodes_than_onnxslims(name, tmp_path):
    """With -rP it prints the table of docs/reference/transforms.md."""
    own = len(operator_types(convert(source_of(name), tmp_path)[0]))
    theirs = len(onnxslim.slim(onnx.load(source_of(name))).graph.node)
    print(f"| {name} | {len(operator_types(source_of(name)))} | {theirs} | {own} |")
    assert own <= theirs


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_light_model(path, tmp_path):
    graph = onnx.load(path).graph
    (name,) = {port.name for port in graph.input} - {weight.name for weight in graph.initializer}
    inputs = {name: normal(1, 3, 224, 224)}
    assert_close(run_bundle(convert(path, tmp_path)[1], inputs), run_onnxruntime(path, inputs))


def decode_greedily(step, prompt):
    tokens = list(prompt)
    for _ in range(32):
        tokens.append(int(step(np.array([tokens]))[0, -1].argmax()))
    return tokens


@pytest.mark.parametrize("target", TARGETS)
def test_distilgpt2_decodes_with_its_cache_on_the_device(target, tmp_path):
    states = [f"past_{i}=present_{i}" for i in range(12)]
    runner = Runner(convert(source_of("distilgpt2"), tmp_path, "--state", *states, target=target)[1])
    oracle = reference(source_of("distilgpt2"))
    empty = {f"past_{i}": np.zeros((1, 12, 0, 64), np.float32) for i in range(12)}
    for prompt in ([464, 3139, 286, 4881, 318], [15496]):

        def step(ids, prompt=prompt):
            logits = runner.run({"ids": ids if ids.size == len(prompt) else ids[:, -1:]})[0]
            assert_close([logits[:, -1]], [oracle({"ids": ids} | empty)[0][:, -1]])
            return logits

        assert decode_greedily(step, prompt) == decode_greedily(
            lambda ids: oracle({"ids": ids} | empty)[0], prompt
        )
        runner.reset_state()


@pytest.mark.parametrize("name", ["t5", "whisper_decoder"])
def test_greedy_decoding_gives_the_same_tokens(name, tmp_path):
    export, bundle = convert(source_of(name), tmp_path)
    runners = [Runner(bundle).run, reference(export), reference(source_of(name))]
    if name == "t5":
        prompt, feeds = (
            [0],
            [{"source": np.array([[13959, 1566, 12, 2968, 10, 37, 629, 19, 1627, 5, 1]])}] * 3,
        )
    else:
        encoder = source_of("whisper_encoder")
        (tmp_path / "encoder").mkdir()
        encoders = [Runner(convert(encoder, tmp_path / "encoder")[1]).run, *[reference(encoder)] * 2]
        prompt, feeds = (
            [50258, 50259, 50359, 50363],
            [{"encoded": run(FEEDS["whisper_encoder"][0])[0]} for run in encoders],
        )

    def step(run, feed, ids):
        return run(feed | {"ids": ids})[0]

    steps = [functools.partial(step, run, feed) for run, feed in zip(runners, feeds, strict=True)]
    own, exported, expected = (decode_greedily(step, prompt) for step in steps)
    assert own == exported == expected
    assert_close([steps[0](np.array([own]))], [steps[2](np.array([own]))])


def test_one_minilm_context_serves_every_size(tmp_path):
    context, oracle = Runner(convert(source_of("minilm"), tmp_path)[1]).run, reference(source_of("minilm"))
    for batch, length in zip([*range(1, 9), 1, 8], [512, 2, 257, 7, 33, 128, 15, 1, 1, 512], strict=True):
        inputs = with_token_types(sentences(batch, length))
        assert_close(context(inputs), oracle(inputs))


def test_one_resnet_context_serves_every_image_size(tmp_path):
    context, oracle = (
        Runner(convert(source_of("resnet50_dynamic"), tmp_path)[1]).run,
        reference(source_of("resnet50_dynamic")),
    )
    for shape in [(1, 3, 224, 224), (2, 3, 97, 161), (1, 3, 32, 32), (1, 3, 320, 257)]:
        assert_close(context({"input": normal(*shape)}), oracle({"input": normal(*shape)}))


def test_minilm_is_outlined_layer_by_layer(tmp_path):
    plain = count_dispatches(convert(source_of("minilm"), tmp_path)[1])
    export, bundle = convert(source_of("minilm"), tmp_path, "--compiler_options", "enable_outlining=True")
    functions = onnx.load(export).functions
    assert [operator_types(export).count(function.name) for function in functions] == [6] * len(functions)
    assert "MatMul" not in operator_types(export)
    assert count_dispatches(bundle) == plain
    inputs = FEEDS["minilm"][1]
    expected = run_onnxruntime(source_of("minilm"), inputs)
    assert_close(run_bundle(bundle, inputs), expected)
    assert_close(run_onnxruntime(export, inputs), expected)
