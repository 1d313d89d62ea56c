"""Stock decoders with their caches on the device, and the two examples that use them."""

import sys

import kiln as aot
import numpy as np
import onnx
import pytest
import soundfile
import torch
from harness import ROOT, convert, execute, run_onnxruntime
from scipy.signal import resample_poly
from test_stock_exports import ZOO, exact_reference, smollm2_step
from tokenizers import Tokenizer
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

SMOLLM2 = ["smollm2_optimum", "smollm2_genai_cpu"]


def run_example(name, *words):
    variables = {"PYTHONPATH": str(ROOT / "python"), "VK_INSTANCE_LAYERS": ""}
    return execute(ROOT / "examples" / name, *words, program=sys.executable, env=variables).out


@pytest.mark.parametrize("name", SMOLLM2)
def test_greedy_tokens_are_onnxruntimes_and_replay(name, device, tmp_path):
    prompt = Tokenizer.from_file(str(ZOO / name / "tokenizer.json")).encode("A kiln is an oven that").ids
    run, expected, ids, cache, past = exact_reference(ZOO / name / "model.onnx"), [], prompt, {}, 0
    outputs = onnx.load(ZOO / name / "model.onnx", load_external_data=False).graph.output
    pasts = [output.name.replace("present", "past_key_values") for output in outputs[1:]]
    for _ in range(48):
        feed = smollm2_step(len(ids), past, has_positions=name == "smollm2_optimum")
        logits, *presents = run(feed | cache | {"input_ids": np.array([ids])})
        cache = dict(zip(pasts, presents, strict=True))
        past, ids = past + len(ids), [int(logits[0, -1].argmax())]
        expected += ids

    _, bundle = convert(ZOO / name / "model.onnx", tmp_path, "--state", "auto", "--last_position", "logits")
    runner = aot.Runner(bundle, device=device)
    assert list(aot.generate(runner, prompt, len(expected))) == expected
    assert runner.recording_count <= 5


@pytest.mark.parametrize("name", SMOLLM2)
def test_the_example_answers(name):
    assert "Paris" in run_example("generate_text.py", ZOO / name, "What is the capital of France?")


def heard_by_pytorch(path):
    sound, rate = soundfile.read(path, dtype="float32")
    extractor = WhisperFeatureExtractor.from_pretrained(ZOO / "whisper_merged")
    features = extractor(resample_poly(sound, 16000, rate), sampling_rate=16000, return_tensors="pt")
    whisper = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    tokenizer = Tokenizer.from_file(str(ZOO / "whisper_merged/tokenizer.json"))
    ids = [
        tokenizer.token_to_id(f"<|{name}|>")
        for name in ("startoftranscript", "en", "transcribe", "notimestamps")
    ]
    while ids[-1] != tokenizer.token_to_id("<|endoftext|>"):
        logits = whisper(features.input_features, decoder_input_ids=torch.tensor([ids])).logits
        ids.append(int(logits[0, -1].argmax()))
    return tokenizer.decode(ids).strip()


def test_the_example_transcribes(tmp_path):
    """The sound is piper's, from the phonemes of "hello world" with a pause after each."""
    phonemes = [1, 20, 59, 24, 120, 27, 100, 3, 35, 120, 62, 122, 24, 17, 10]
    ids = np.array([[*np.stack([phonemes, np.zeros_like(phonemes)], 1).ravel(), 2]])
    feed = {"input": ids, "input_lengths": [ids.size], "scales": np.float32([0, 1, 0])}
    soundfile.write(tmp_path / "hello.wav", run_onnxruntime(ZOO / "piper/model.onnx", feed)[0].ravel(), 22050)
    heard = run_example("transcribe.py", ZOO / "whisper_merged", tmp_path / "hello.wav")
    assert heard.strip() == heard_by_pytorch(tmp_path / "hello.wav")
    assert "world" in heard.lower()
