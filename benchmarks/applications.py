"""Whole applications, as other people's tools export them. The right answers are onnxruntime's.

`applications.py NAME FOLDER` writes one as a workload, from its file in models/zoo.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from runtimes import carrying_state
from workloads import (
    EARLY_TOKEN,
    LAST_POSITION,
    LAST_TOKEN,
    PREFILL,
    PROMPT_LENGTH,
    TIMED_TOKENS,
    Array,
    Inputs,
    Step,
    Workload,
)

ZOO = Path(__file__).resolve().parent.parent / "models/zoo"
RANDOM = np.random.default_rng(0)

Runs = list[tuple[str | None, Inputs]]


def uniform(*shape: int) -> Array:
    return RANDOM.random(shape, np.float32)


def tokens(count: int) -> Array:
    return RANDOM.integers(1000, 30000, (1, count))


def phonemes(count: int) -> Array:
    return RANDOM.integers(20, 120, (1, count))


def text_generation(*, has_positions: bool) -> Runs:
    lengths = [
        (PREFILL, PROMPT_LENGTH),
        *[(EARLY_TOKEN, 1)] * TIMED_TOKENS,
        (None, LAST_POSITION - PROMPT_LENGTH - TIMED_TOKENS),
        *[(LAST_TOKEN, 1)] * TIMED_TOKENS,
    ]
    runs: Runs = []
    past = 0
    for case, new in lengths:
        inputs = {"input_ids": tokens(new), "attention_mask": np.ones((1, past + new), np.int64)}
        if has_positions:
            inputs["position_ids"] = np.arange(past, past + new)[np.newaxis]
        runs.append((case, inputs))
        past += new
    return runs


def transcription() -> Runs:
    audio = {"encoder_hidden_states": uniform(1, 1500, 384)}
    lengths = [("first step", 4), *[("later token", 1)] * TIMED_TOKENS]
    return [
        (case, {"input_ids": tokens(new), **audio, "use_cache_branch": np.array([new == 1])})
        for case, new in lengths
    ]


SINGLE_RUNS: dict[str, Callable[[], Inputs]] = {
    "yolo11n": lambda: {"images": uniform(1, 3, 640, 640)},
    "ssdlite": lambda: {"input": uniform(1, 3, 320, 320)},
    "faster_rcnn": lambda: {"input": uniform(1, 3, 320, 320)},
    "keras_lstm": lambda: {"input": uniform(1, 200, 12)},
    # The noise is off, so that there is one right answer.
    "piper": lambda: {
        "input": phonemes(80),
        "input_lengths": np.array([80]),
        "scales": np.array([0, 1, 0], np.float32),
    },
    "kokoro": lambda: {
        "input_ids": phonemes(30),
        "style": uniform(1, 256) / 5 - 0.1,
        "speed": np.ones(1, np.float32),
    },
}
DECODERS: dict[str, Callable[[], Runs]] = {
    "whisper_merged": transcription,
    "smollm2_optimum": lambda: text_generation(has_positions=True),
    "smollm2_genai_cpu": lambda: text_generation(has_positions=False),
}


def exact_session(path: Path) -> onnxruntime.InferenceSession:
    """accuracy_level lets onnxruntime round the activations of a MatMulNBits to 8 bits, which is no right answer."""
    model = onnx.load(path)
    for attribute in (each for node in model.graph.node for each in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 0
    return onnxruntime.InferenceSession(model.SerializeToString())


def put_pitch_first(path: Path) -> None:
    """Rounding flips the phases of Kokoro's waveform, even within onnxruntime, so its pitch curve is what is checked."""
    model = onnx.load(path)
    model.graph.output.insert(0, onnx.helper.make_empty_tensor_value_info("/encoder/F0_proj/Conv_output_0"))
    onnx.save(model, path)


def make_workload(name: str, folder: Path) -> Workload:
    if not (ZOO / name).exists():
        raise SystemExit(f"error: {ZOO / name} is missing; run scripts/zoo and scripts/stock-exports")
    # Runtimes refuse weights that are behind a link to another folder.
    for source in (ZOO / name).glob("model.onnx*"):
        (folder / source.name).write_bytes(source.read_bytes())
    if name == "kokoro":
        put_pitch_first(folder / "model.onnx")
    session = exact_session(folder / "model.onnx")
    runs = DECODERS[name]() if name in DECODERS else [("", SINGLE_RUNS[name]())]
    pasts = {port.name: port.shape for port in session.get_inputs() if port.name.startswith("past")}
    presents = [port.name for port in session.get_outputs() if port.name.startswith("present")]
    empty_state = {
        past: np.zeros((1, pasts[past][1], 0, 64), np.float32)
        for past in (present.replace("present", "past_key_values") for present in presents)
    }
    is_unordered = name in ("yolo11n", "ssdlite", "faster_rcnn")
    work = Workload(name, folder, [], runs[0][1], {}, empty_state, presents, name in DECODERS, is_unordered)
    reference = carrying_state(work, lambda inputs: session.run(None, inputs))
    work.steps = [Step(case, inputs, reference.run(inputs).copy()) for case, inputs in runs]
    return work


if __name__ == "__main__":
    make_workload(sys.argv[1], Path(sys.argv[2])).save()
