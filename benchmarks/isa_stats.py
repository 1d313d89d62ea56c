"""Compiles kiln's kernels with real GPU compilers, and prints what they made as Markdown.

These are a compiler's figures and no timings: they say nothing of caches or of hidden latency.
"""

import argparse
import json
import math
import shlex
import subprocess
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import single_layers
from amd_listing import Count, Listing
from commands import output_of
from single_layers import PRECISIONS
from workloads import TITLES, obtain

ROOT = Path(__file__).resolve().parent.parent
KILN = ROOT / "build/bin/kiln"
# An H100 has this many multiprocessors.
ENOUGH_WORKGROUPS = 132


@dataclass
class Kernel:
    file: Path
    statistics: dict[str, int]
    lanes: int

    @property
    def spills(self) -> bool:
        """Turnip reports no spills, but nothing else in these kernels uses private memory."""
        return any(self.statistics.get(name) for name in ("Spilled VGPRs", "Scratch size", "STP Count"))

    @property
    def waves(self) -> int:
        """RADV counts in waves of 32."""
        return self.statistics["Subgroups per SIMD"] * 32 // self.lanes

    def hot_loops(self) -> list[Count]:
        return Listing.parse(Path(f"{self.file}.listing").read_text(), self.lanes).hot_loops()


def compile_bundle(bundle: Path, compiler: str, folder: Path, *, has_matrices: bool) -> list[Kernel]:
    with zipfile.ZipFile(bundle) as archive:
        requests, files = "", []
        for entry in json.loads(archive.read("manifest.json"))["kernels"]:
            form = entry.get("with_matrices", entry) if has_matrices else entry
            files.append(Path(archive.extract(form["file"], folder)))
            requests += f"{entry['buffers']} {0 if form is entry else form['workgroup_size']} {files[-1]}\n"
    reply = subprocess.run(shlex.split(compiler), input=requests, capture_output=True, text=True, check=False)
    if reply.returncode != 0:
        raise SystemExit(f"{reply.stderr}the kernels of {bundle} did not compile")
    kernels = []
    for file in files:
        rows = (line.split("\t") for line in Path(f"{file}.statistics").read_text().splitlines())
        kernels.append(Kernel(file, {name: int(value) for name, value in rows}, int(reply.stdout.split()[0])))
    return kernels


def dispatches_of(bundle: Path) -> list[dict[str, Any]]:
    with zipfile.ZipFile(bundle) as archive:
        steps = json.loads(archive.read("manifest.json"))["models"][0]["steps"]
    return [step for step in steps if step["kind"] == "dispatch"]


def describe_layer(kernels: list[Kernel], _: Path) -> str:
    hottest = max(kernels, key=lambda kernel: kernel.hot_loops()[0].multiply_adds)
    return f"{hottest.hot_loops()[0].density:.2f} multiply-adds an instruction, {hottest.waves} waves"


def describe_matrix_vector(kernels: list[Kernel], _: Path) -> str:
    """The lightest loop is the one for a single row. A trip takes a multiple of 32 weights."""
    loop = kernels[0].hot_loops()[-1]
    return f"{loop.instructions / (loop.multiply_adds // 32 * 32):.2f} instructions a weight, {kernels[0].waves} waves"


def describe_last(kernels: list[Kernel], bundle: Path) -> str:
    """The kernel for one token comes after those that it replaces."""
    steps = [
        step for step in dispatches_of(bundle) if kernels[step["kernel"]].hot_loops()[0].multiply_adds >= 64
    ]
    kernel = kernels[steps[-1]["kernel"]]
    loop = kernel.hot_loops()[0]
    return f"{loop.instructions / (loop.multiply_adds // 32 * 32):.2f} instructions a weight, {kernel.waves} waves"


def describe_waves(kernels: list[Kernel], _: Path) -> str:
    return f"{min(kernel.waves for kernel in kernels)} waves"


def describe_model(kernels: list[Kernel], bundle: Path) -> str:
    steps = dispatches_of(bundle)
    loops = [kernel.hot_loops()[0] for kernel in kernels]
    work = sum(step.get("operations", 0) for step in steps)
    density = sum(step.get("operations", 0) * loops[step["kernel"]].density for step in steps) / work
    wide = sum(step.get("operations", 0) for step in steps if math.prod(step["grid"]) >= ENOUGH_WORKGROUPS)
    return (
        f"{density:.2f} multiply-adds an instruction, at least {min(kernel.waves for kernel in kernels)} waves, "
        f"{len(steps)} dispatches, {wide / work:.0%} of the work in grids of {ENOUGH_WORKGROUPS} or more"
    )


Subject = tuple[str, Callable[[Path], Path], list[str], Callable[[list[Kernel], Path], str]]


def subjects(kept: Path) -> list[Subject]:
    large = partial(single_layers.matmul, rows=2048, depth=2048, columns=2048)
    half = partial(large, dtype="float16")
    chosen: list[Subject] = [
        ("fp32 matmul", large, [], describe_layer),
        ("fp32 convolution", single_layers.convolution, [], describe_layer),
        ("fp16 matmul", half, [], describe_layer),
        ("int8 matmul in fp16", half, ["--precision", "int8_weight"], describe_layer),
        ("int4 matmul in fp16", large, PRECISIONS["int4 with fp16"], describe_layer),
        ("int8 matmul in int8", large, ["--activations", "int8"], describe_layer),
    ]
    for name, rows in (("static", 1), ("dynamic", "rows")):
        # The compiler would unroll a shallower loop whole.
        layer = partial(single_layers.matmul, rows=str(rows), depth=18944, columns=2176)
        chosen.append((f"int4 matrix-vector, {name}", layer, PRECISIONS["int4"], describe_matrix_vector))
    gated = [*PRECISIONS["int4"], "--state", "past=y1"]
    chosen.append(("int4 norm, gate and up projection", single_layers.gated_layer, gated, describe_last))
    for head in (64, 128, 256):
        for name, dtype in (("fp32", "float32"), ("fp16", "float16")):
            layer = partial(single_layers.attention, head=head, dtype=dtype)
            chosen.append(
                (
                    f"{name} attention, heads of {head}",
                    layer,
                    ["--typical_size", "queries=512", "keys=512"],
                    describe_waves,
                )
            )

    def network(name: str, _: Path) -> Path:
        return obtain(name, kept).onnx

    for model in ("resnet50", "mobilenet_v2", "minilm"):
        for name in ("fp32", "fp16"):
            chosen.append(
                (f"{name} {TITLES[model]}", partial(network, model), PRECISIONS[name], describe_model)
            )
    return chosen


def measure(subject: Subject, arguments: argparse.Namespace, folder: Path) -> list[str]:
    title, make, flags, describe = subject
    folder.mkdir(parents=True, exist_ok=True)
    model = make(folder / "model.onnx")
    bundles = {}
    for target in ("desktop", "mobile") if arguments.adreno else ("desktop",):
        output_of(
            KILN, "-i", model, "--export_bundle", "--target", target, "--output_dir", folder / target, *flags
        )
        bundles[target] = folder / target / "executable.kiln"
    compiled = {
        name: compile_bundle(bundles[target], compiler, folder / name, has_matrices=name == "RDNA3")
        for name, compiler, target in [
            ("RDNA3", arguments.rdna3, "desktop"),
            ("RDNA2", arguments.rdna2, "desktop"),
            ("Adreno 740", arguments.adreno, "mobile"),
        ]
        if compiler
    }
    spills = [
        f"{name}: {kernel.file.stem}"
        for name, kernels in compiled.items()
        for kernel in kernels
        if kernel.spills
    ]
    return [title, describe(compiled["RDNA3"], bundles["desktop"]), ", ".join(spills) or "none"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("rdna3", "rdna2", "adreno"):
        parser.add_argument(f"--{name}", metavar="COMMAND", help="runs kiln_compile_kernels on that driver")
    parser.add_argument("--only", default="", metavar="TEXT", help="the rows whose titles have this")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keeps the models and the listings")
    arguments = parser.parse_args()
    print("| Model | On RDNA3 | Kernels that spill |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        kept = (arguments.keep or Path(scratch)).absolute()
        for subject in subjects(kept):
            if arguments.only in subject[0]:
                print("|", " | ".join(measure(subject, arguments, kept / subject[0])), "|", flush=True)


if __name__ == "__main__":
    main()
