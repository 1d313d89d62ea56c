"""Checks and times kiln on this machine's GPU, within a limit of time.

Every job is a process of its own, so a crash, a hang or a wrong answer costs only that job. Each one's output and
log are in OUT as soon as it ends, and OUT/summary.md has a line for it. The most telling jobs come first.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from commands import explain
from single_layers import PRECISIONS

HERE = Path(__file__).resolve().parent
MODELS = ["resnet50", "minilm", "decoder", "mobilenet_v2", "resnet50@32", "minilm@32", "mobilenet_v2@32"]
FORMATS = ["fp32", "fp16", "int4 with fp16"]
MATMULS = ["1x4096x4096", "128x384x1536", "512x512x512", "2048x2048x2048", "4096x4096x4096"]
# NVIDIA's containers put their driver where Vulkan's loader does not look.
CONTAINER_DRIVER = Path("/usr/local/nvidia/share/vulkan/icd.d/nvidia_icd.json")

Command = list[str | Path]


@dataclass
class Jobs:
    folder: Path
    deadline: float

    def run(self, name: str, command: Command, seconds: float = 60) -> bool:
        stem = self.folder / re.sub(r"\W+", "_", name)
        began = time.monotonic()
        seconds = min(seconds, self.deadline - began)
        if seconds < 1:
            return self.record(name, "skipped", "the time is up")
        with stem.with_suffix(".out").open("w") as out, stem.with_suffix(".log").open("w") as log:
            child = subprocess.Popen(command, stdout=out, stderr=log, start_new_session=True)
        try:
            code = child.wait(seconds)
        except subprocess.TimeoutExpired:
            return self.record(name, "failed", f"not done after {seconds:.0f} s")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        output, messages = (
            stem.with_suffix(suffix).read_text(errors="replace") for suffix in (".out", ".log")
        )
        last_line = "".join(output.strip().splitlines()[-1:]).strip("{}")
        outcome = f"{'failed' if code else 'done'} in {time.monotonic() - began:.0f} s"
        return self.record(name, outcome, (code and explain(messages, code)) or last_line)

    def record(self, name: str, outcome: str, detail: str) -> bool:
        line = f"| {name} | {outcome} | {detail.replace('|', '/')} |"
        with (self.folder / "summary.md").open("a") as summary:
            print(line, file=summary)
        print(line, flush=True)
        return outcome.startswith("done")


def find_device(kiln: Path) -> dict[str, str]:
    def first() -> dict[str, str]:
        listing = subprocess.run([kiln, "devices", "--json"], capture_output=True, text=True, check=False)
        return dict(json.loads(listing.stdout)[0]) if listing.returncode == 0 else {"error": listing.stderr}

    if first().get("kind", "cpu") == "cpu" and CONTAINER_DRIVER.exists():
        os.environ.setdefault("VK_DRIVER_FILES", str(CONTAINER_DRIVER))
    if "error" in (device := first()):
        raise SystemExit(device["error"])
    return device


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("output", type=Path, metavar="OUT")
    add("--seconds", type=float, default=540, help="when to stop (default 540)")
    add("--allow_software", action="store_true", help="for a rehearsal, whose times mean nothing")
    add("--models", nargs="*", default=MODELS, metavar="NAME[@BATCH]", help=f"default: {' '.join(MODELS)}")
    add("--matmuls", nargs="*", default=MATMULS, metavar="MxKxN", help=f"default: {' '.join(MATMULS)}")
    add("--kiln", type=Path, default=HERE.parent / "bin/kiln", help="another executable than the kit's")
    return parser.parse_args()


def check_and_time(arguments: argparse.Namespace, jobs: Jobs, work: Path) -> None:
    kiln = arguments.kiln
    selftest: Command = [kiln, "selftest", "--target", "desktop"]

    def job(*words: str) -> Command:
        return [sys.executable, HERE / "kit_jobs.py", kiln, work, *words]

    def prepare(model: str) -> list[str]:
        """Returns the formats that could be made."""
        is_made = jobs.run(f"export {model}", job("export", model), 150)
        return [
            form
            for form in FORMATS
            if is_made and jobs.run(f"convert {model} {form}", job("convert", model, form))
        ]

    # Nothing is timed until the exports, which keep many cores busy, are over.
    with ThreadPoolExecutor(max((os.cpu_count() or 1) // 2, 1)) as pool:
        made = pool.map(prepare, arguments.models)
        jobs.run("selftest", selftest, 120)
        formats = dict(zip(arguments.models, made, strict=True))

    for model, forms in formats.items():
        for form in forms:
            jobs.run(f"kiln {model} {form}", job("time_kiln", model, form))
        for setting in ("eager", "fp16 graphs") if forms else ():
            jobs.run(f"PyTorch {model} {setting}", job("time_pytorch", model, setting))
    for sizes in arguments.matmuls:
        jobs.run(f"matmul {sizes}", job("sweep_matmul", sizes))
    for model, forms in formats.items():
        for form in forms:
            jobs.run(
                f"profile {model} {form}",
                [kiln, "bench", work / model / form / "executable.kiln", "--profile", "--json"],
            )

    # The log of a tuning has the time of every candidate, from which a target's costs can be calibrated.
    tuning = ["--target", "desktop", "--tune", "--tune_seconds", "20", "--logging_level", "DEBUG"]
    for source in [*sorted(work.glob("*x*x*/float32.onnx")), *sorted(work.glob("*/model.onnx"))]:
        for form in ("fp16", "fp32"):
            folder = source.parent / f"tuned {form}"
            jobs.run(
                f"candidates {source.parent.name} {form}",
                [kiln, "-i", source, "--output_dir", folder, *tuning, *PRECISIONS[form]],
            )
    jobs.run("selftest of all candidates", [*selftest, "--all_candidates"], arguments.seconds)


def main() -> None:
    arguments = parse_arguments()
    jobs = Jobs(arguments.output, time.monotonic() + arguments.seconds)
    device = find_device(arguments.kiln)
    if device["kind"] == "cpu" and not arguments.allow_software:
        raise SystemExit(
            f"{device['name']} is a software device; point VK_DRIVER_FILES at a GPU's driver, "
            "or add --allow_software to rehearse"
        )
    jobs.folder.mkdir(parents=True, exist_ok=True)
    with (jobs.folder / "summary.md").open("a") as summary:
        print(f"# {device['name']} ({device['driver']})\n\n| Job | Outcome | |\n|---|---|---|", file=summary)
    with tempfile.TemporaryDirectory() as work:
        check_and_time(arguments, jobs, Path(work))


if __name__ == "__main__":
    main()
