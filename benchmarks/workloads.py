"""A model with the runs to time and their right answers, kept in a folder from one benchmark to the next."""

import hashlib
import pickle
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from commands import run_command

Array = np.typing.NDArray[Any]
Inputs = dict[str, Array]

CONVOLUTIONAL = ["resnet18", "resnet50", "mobilenet_v2"]
TITLES = {
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "mobilenet_v2": "MobileNetV2",
    "vit": "ViT-B/16",
    "minilm": "MiniLM",
    "minilm_dynamic": "MiniLM, dynamic length",
    "whisper_encoder": "Whisper-tiny's encoder",
    "decoder": "Decoder",
    "deep_encoder": "Encoder of 48 layers",
}
# These are files from other people's tools, in models/zoo.
APPLICATIONS = {
    "yolo11n": "YOLO11n with 300 detections",
    "ssdlite": "SSDlite",
    "faster_rcnn": "Faster R-CNN",
    "piper": "piper",
    "kokoro": "Kokoro",
    "keras_lstm": "Keras LSTM",
    "whisper_merged": "Whisper-tiny's decoder",
    "smollm2_optimum": "SmolLM2 from optimum",
    "smollm2_genai_cpu": "SmolLM2 in int4 from genai",
}
TITLES |= APPLICATIONS

PROMPT_LENGTH = 64
LATE_POSITION = 512
PREFILL = f"prompt of {PROMPT_LENGTH}"
EARLY_TOKEN = f"token after {PROMPT_LENGTH}"
LATE_TOKEN = f"token after {LATE_POSITION}"
LAST_POSITION = 2048
LAST_TOKEN = f"token after {LAST_POSITION:,}"
TIMED_TOKENS = 8


@dataclass
class Step:
    case: str | None  # what its time counts towards; None if it only builds up the state
    inputs: Inputs
    expected: Array  # the first output, from PyTorch or for an application from onnxruntime


@dataclass
class Workload:
    name: str
    folder: Path
    steps: list[Step]
    example: Inputs  # every input of the ONNX model, in order
    dynamic_axes: dict[str, dict[int, str]]
    empty_state: Inputs  # the last inputs, which the outputs after the first feed in turn
    state_outputs: list[str]
    # Only the last position of the logits counts, and kiln computes no other.
    keeps_last_position: bool = False
    # Rounding may reorder detections, so only the sorted values are compared, and loosely.
    is_unordered: bool = False

    @property
    def onnx(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def title(self) -> str:
        return TITLES.get(self.name, self.name)

    def save(self) -> None:
        (self.folder / "workload.pickle").write_bytes(pickle.dumps(self))


def obtain(name: str, kept: Path) -> Workload:
    """Makes the workload unless it is there, in a process of its own so that this one need not hold PyTorch."""
    folder = kept / name
    maker = Path(__file__).with_name("applications.py" if name in APPLICATIONS else "networks.py")
    stamp = folder / hashlib.sha256(maker.read_bytes() + Path(__file__).read_bytes()).hexdigest()
    if not stamp.exists():
        if (folder / "workload.pickle").exists():
            shutil.rmtree(folder)
        folder.mkdir(parents=True, exist_ok=True)
        run_command([sys.executable, maker, name, folder], folder)
        stamp.touch()
    work: Workload = pickle.loads((folder / "workload.pickle").read_bytes())
    work.folder = folder
    return work
