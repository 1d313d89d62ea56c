"""Answers a prompt with SmolLM2-135M-Instruct. Its cache stays on the device between tokens.

scripts/zoo smollm2 && .cache/zoo/bin/pip install ./python
.cache/zoo/bin/python examples/generate_text.py "What is a kiln?" --precision int8_weight
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import kiln
import numpy as np
import transformers

ROOT = Path(__file__).resolve().parent.parent
KILN = ROOT / "build/bin/kiln"
MODEL = ROOT / "models/zoo/smollm2/model.onnx"
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def load(precision: str) -> kiln.Runner:
    described = subprocess.run([KILN, "inspect", MODEL, "--json"], stdout=subprocess.PIPE, check=True)
    pasts = [port["name"] for port in json.loads(described.stdout)["inputs"][1:]]
    states = [f"{past}={past.replace('past', 'present')}" for past in pasts]
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--output_dir", folder, "--export_bundle", "--target", "native", "--precision", precision]
        subprocess.run([KILN, "-i", MODEL, *flags, "--state", *states], check=True)
        return kiln.Runner(Path(folder, "executable.kiln"))


def generate(runner: kiln.Runner, prompt: list[int], count: int, ending: int) -> Iterator[int]:
    """The first run takes the whole prompt, and each later one only the newest token."""
    runner.reset_state()
    tokens = prompt
    for _ in range(count):
        (logits,) = runner.run({"ids": np.array([tokens], np.int64)})
        tokens = [int(logits[0, -1].argmax())]
        if tokens[0] == ending:
            return
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("prompt")
    parser.add_argument("--precision", default="int8_weight")
    parser.add_argument("--tokens", type=int, default=64, help="the most to generate")
    arguments = parser.parse_args()
    if not MODEL.exists():
        parser.error(f"{MODEL} is missing; run scripts/zoo smollm2")

    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)
    chat = [{"role": "user", "content": arguments.prompt}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)["input_ids"]
    streamer = transformers.TextStreamer(tokenizer)
    for token in generate(load(arguments.precision), prompt, arguments.tokens, tokenizer.eos_token_id):
        streamer.put(np.array([token]))
    streamer.end()


if __name__ == "__main__":
    main()
