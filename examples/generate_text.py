"""Answers a prompt with a language model, as optimum or onnxruntime-genai exports it.

scripts/zoo smollm2_genai_cpu && .cache/zoo/bin/pip install ./python
.cache/zoo/bin/python examples/generate_text.py models/zoo/smollm2_genai_cpu "What is a kiln?"
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import kiln
import numpy as np
from jinja2.sandbox import SandboxedEnvironment
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

KILN = Path(__file__).resolve().parent.parent / "build/bin/kiln"


def load(model: Path, precision: str) -> kiln.Runner:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--output_dir", folder, "--export_bundle", "--target", "native", "--precision", precision]
        subprocess.run(
            [KILN, "-i", model, *flags, "--state", "auto", "--last_position", "logits"], check=True
        )
        return kiln.Runner(Path(folder, "executable.kiln"))


def as_chat(folder: Path, prompt: str) -> str:
    """A model that has no chat template just continues the prompt."""
    if not (path := folder / "chat_template.jinja").exists():
        return prompt
    template = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(path.read_text("utf-8"))
    return str(template.render(messages=[{"role": "user", "content": prompt}], add_generation_prompt=True))


def stop_tokens(folder: Path) -> list[int]:
    path = folder / "genai_config.json"
    settings = (
        json.loads(path.read_bytes())["model"]
        if path.exists()
        else json.loads((folder / "config.json").read_bytes())
    )
    return [int(token) for token in np.ravel(settings["eos_token_id"])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="has model.onnx and tokenizer.json")
    parser.add_argument("prompt")
    parser.add_argument("--precision", default="fp32", help="as kiln's flag, such as int8_weight")
    parser.add_argument("--tokens", type=int, default=64, help="the most to generate")
    parser.add_argument("--temperature", type=float, default=0, help="0 always takes the likeliest token")
    arguments = parser.parse_args()
    folder: Path = arguments.folder
    if not (folder / "tokenizer.json").exists():
        parser.error(f"{folder} has no tokenizer.json; give the folder that the exporter wrote")

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompt = tokenizer.encode(as_chat(folder, arguments.prompt)).ids
    runner = load(folder / "model.onnx", arguments.precision)
    text = DecodeStream(skip_special_tokens=True)
    for token in kiln.generate(
        runner, prompt, arguments.tokens, temperature=arguments.temperature, stop_tokens=stop_tokens(folder)
    ):
        print(text.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
