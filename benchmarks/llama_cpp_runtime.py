"""llama.cpp's Vulkan back end, on a Q4_0 model of SmolLM2-135M's shape. Its own llama-bench does the timing."""

import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
from commands import CannotRunError, explain
from contender import Contender, Start, pin_lavapipe_workers
from runtimes import Runtime
from workloads import EARLY_TOKEN, PREFILL, PROMPT_LENGTH, TIMED_TOKENS, Workload

ENVIRONMENT = Path(__file__).resolve().parent.parent / ".cache/llama_cpp"
LAYERS, WIDTH, HIDDEN, HEADS, KEY_HEADS, VOCABULARY = 30, 576, 1536, 9, 3, 49152


def write_model(path: Path) -> None:
    """The weights are seeded, and the embedding is tied, as it is in SmolLM2."""
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(LAYERS)
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KEY_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("none")
    keys = WIDTH // HEADS * KEY_HEADS
    layer = {
        "attn_q": (WIDTH, WIDTH),
        "attn_k": (keys, WIDTH),
        "attn_v": (keys, WIDTH),
        "attn_output": (WIDTH, WIDTH),
    }
    layer |= {"ffn_gate": (HIDDEN, WIDTH), "ffn_up": (HIDDEN, WIDTH), "ffn_down": (WIDTH, HIDDEN)}
    matrices = {f"blk.{index}.{name}": shape for index in range(LAYERS) for name, shape in layer.items()}
    random, codes = np.random.default_rng(0), gguf.GGMLQuantizationType.Q4_0
    for name, shape in {"token_embd": (VOCABULARY, WIDTH), **matrices}.items():
        weights = 0.02 * random.standard_normal(shape, np.float32)
        writer.add_tensor(f"{name}.weight", gguf.quantize(weights, codes), raw_dtype=codes)
    for name in ["output", *(f"blk.{index}.{part}" for index in range(LAYERS) for part in ("attn", "ffn"))]:
        writer.add_tensor(f"{name}_norm.weight", np.ones(WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class LlamaCpp(Runtime):
    name = "llama.cpp on Vulkan"
    packages = ("gguf",)

    def version(self) -> str:
        super().version()
        if not (records := list(ENVIRONMENT.glob("conda-meta/llama.cpp-*.json"))):
            raise CannotRunError("llama.cpp is not installed")
        return str(json.loads(records[0].read_text())["version"])

    def takes(self, work: Workload) -> bool:
        return work.name == "smollm2_genai_cpu"

    def settings(self, work: Workload) -> list[str]:
        # lavapipe only emulates cooperative matrices.
        return ["Q4_0, no cooperative matrices" if self.machine.device["kind"] == "cpu" else "Q4_0"]

    def prepare(self, work: Workload) -> None:
        if not (work.folder / "model.gguf").exists():
            write_model(work.folder / "model.gguf")


class LlamaBench(Contender):
    """Each turn is a run of llama-bench, which warms up first. Its answers cannot be checked."""

    def __init__(self, runtime: Runtime, work: Workload, setting: str) -> None:
        self.setting, self.turns = setting, []
        self._runtime, self._folder = runtime, work.folder
        self.start = Start(None, None, None, None)
        self.take_turn()

    def take_turn(self) -> None:
        variables = {**os.environ, "GGML_VK_VISIBLE_DEVICES": "0"}
        if "no cooperative" in self.setting:
            variables["GGML_VK_DISABLE_COOPMAT"] = "1"
        # Its tokens have almost nothing in their cache, which favours it a little.
        sizes = ["-p", str(PROMPT_LENGTH), "-n", str(TIMED_TOKENS), "-r", "2", "-ngl", "99"]
        command = [str(ENVIRONMENT / "bin/llama-bench"), "-m", "model.gguf", *sizes, "-o", "json"]
        report, log = self._folder / "llama.json", self._folder / "llama.log"
        with report.open("w") as out, log.open("w") as errors:
            child = subprocess.Popen(command, cwd=self._folder, env=variables, stdout=out, stderr=errors)
        while child.poll() is None:
            if self._runtime.machine.pins_peers:
                pin_lavapipe_workers(child.pid)
            time.sleep(0.25)
        if child.returncode != 0:
            raise CannotRunError(explain(log.read_text(errors="replace"), child.returncode))
        prompt, tokens = json.loads(report.read_text())
        if "Vulkan" not in prompt["backends"] or not prompt["gpu_info"]:
            raise CannotRunError("it does not see the device")
        self.turns.append(
            {
                PREFILL: [each / 1e6 for each in prompt["samples_ns"]],
                EARLY_TOKEN: [each / 1e6 / TIMED_TOKENS for each in tokens["samples_ns"]],
            }
        )

    def close(self) -> None:
        pass
