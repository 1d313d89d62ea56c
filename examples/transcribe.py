"""Transcribes a WAV file with Whisper, as optimum exports it. The decoder keeps both its caches on the device.

scripts/stock-exports whisper_merged && scripts/zoo piper && .cache/zoo/bin/pip install ./python
.cache/zoo/bin/python examples/transcribe.py models/zoo/whisper_merged speech.wav
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import kiln
import numpy as np
import soundfile
from scipy.signal import resample_poly
from tokenizers import Tokenizer
from transformers import WhisperFeatureExtractor

KILN = Path(__file__).resolve().parent.parent / "build/bin/kiln"
MOST_TOKENS = 224

Array = np.typing.NDArray[Any]


def load(model: Path, *flags: str) -> kiln.Runner:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [KILN, "-i", model, "--output_dir", folder, "--export_bundle", "--target", "native", *flags],
            check=True,
        )
        return kiln.Runner(Path(folder, "executable.kiln"))


def read_sound(path: Path, wanted_rate: int) -> Array:
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return np.asarray(resample_poly(samples.mean(axis=1), wanted_rate, rate))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="has encoder_model.onnx and decoder_model_merged.onnx")
    parser.add_argument("sound", type=Path)
    parser.add_argument("--language", default="en")
    arguments = parser.parse_args()
    folder: Path = arguments.folder

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    names = ["startoftranscript", arguments.language, "transcribe", "notimestamps", "endoftext"]
    *prompt, ending = (tokenizer.token_to_id(f"<|{name}|>") for name in names)
    if prompt[1] is None:
        parser.error(f"the model has no language {arguments.language!r}; give a code such as en or de")
    extractor = WhisperFeatureExtractor.from_pretrained(folder)
    sound = read_sound(arguments.sound, extractor.sampling_rate)
    encoder = load(folder / "encoder_model.onnx")
    decoder = load(folder / "decoder_model_merged.onnx", "--state", "auto", "--last_position", "logits")

    # Whisper hears 30 seconds at a time.
    for start in range(0, len(sound), extractor.n_samples):
        piece = sound[start : start + extractor.n_samples]
        features = extractor(piece, sampling_rate=extractor.sampling_rate, return_tensors="np")
        heard = {"encoder_hidden_states": encoder.run({"input_features": features.input_features})[0]}
        tokens = kiln.generate(decoder, prompt, MOST_TOKENS, stop_tokens=[ending], inputs=heard)
        print(tokenizer.decode(list(tokens)).strip(), flush=True)


if __name__ == "__main__":
    main()
