"""Stock decoders with their caches on the device, and the two examples that use them."""

import sys

import kiln as aot
import numpy as np
import pytest
import soundfile
from harness import ROOT, convert, execute, run_onnxruntime
from test_stock_exports import ZOO, exact_reference, smollm2_step
from tokenizers import Tokenizer

SMOLLM2 = ["smollm2_optimum", "smollm2_genai_cpu"]


def run_example(name, *words):
    variables = {"PYTHONPATH": str(ROOT / "python"), "VK_INSTANCE_LAYERS": ""}
    return execute(ROOT / "examples" / name, *words, program=sys.executable, env=variables).out


@pytest.mark.parametrize("name", SMOLLM2)
def test_greedy_tokens_are_onnxruntimes_and_replay(name, device, tmp_path):
    prompt = Tokenizer.from_file(str(ZOO / name / "tokenizer.json")).encode("A kiln is an oven that").ids
    run, expected, ids, cache, past = exact_reference(ZOO / name / "model.onnx"), [], prompt, {}, 0
    for _ in range(48):
        feed = smollm2_step(len(ids), past, has_positions=name == "smollm2_optimum")
        logits, *presents = run(feed | cache | {"input_ids": np.array([ids])})
        cache = dict(zip([key for key in feed if key.startswith("past")], presents, strict=True))
        past, ids = past + len(ids), [int(logits[0, -1].argmax())]
        expected += ids

    _, bundle = convert(ZOO / name / "model.onnx", tmp_path, "--state", "auto", "--last_position", "logits")
    runner = aot.Runner(bundle, device=device)
    assert list(aot.generate(runner, prompt, len(expected))) == expected
    assert runner.recording_count <= 5


@pytest.mark.parametrize("name", SMOLLM2)
def test_the_example_answers(name):
    assert "Paris" in run_example("generate_text.py", ZOO / name, "What is the capital of France?")


def test_the_example_transcribes(tmp_path):
    """The sound is piper's, from the phonemes of "hello world" with a pause after each."""
    phonemes = [1, 20, 59, 24, 120, 27, 100, 3, 35, 120, 62, 122, 24, 17, 10]
    ids = np.array([[*np.stack([phonemes, np.zeros_like(phonemes)], 1).ravel(), 2]])
    feed = {"input": ids, "input_lengths": [ids.size], "scales": np.float32([0, 1, 0])}
    soundfile.write(tmp_path / "hello.wav", run_onnxruntime(ZOO / "piper/model.onnx", feed)[0].ravel(), 22050)
    heard = run_example("transcribe.py", ZOO / "whisper_merged", tmp_path / "hello.wav")
    assert "".join(filter(str.isalpha, heard.lower())) == "helloworld"
