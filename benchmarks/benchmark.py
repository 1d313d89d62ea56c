"""Times kiln and its peers in turn on the best device present, and prints Markdown tables."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from chart import draw_chart
from commands import CannotRunError, note, output_of
from conversion import measure_bundle, measure_export, measure_scaling
from iree_runtime import Iree
from latency import measure_latency
from litert_runtime import LiteRt
from llama_cpp_runtime import LlamaCpp
from ncnn_runtime import Ncnn
from runtimes import Cuda, Kiln, KilnForGpus, KilnOnWebGpu, Machine, Onnxruntime, Runtime, WebGpu
from tables import markdown
from workloads import APPLICATIONS, TITLES, obtain

ROOT = Path(__file__).resolve().parent.parent
PEERS = {
    "desktop": KilnForGpus,
    "kiln_webgpu": KilnOnWebGpu,
    "ncnn": Ncnn,
    "litert": LiteRt,
    "webgpu": WebGpu,
    "iree": Iree,
    "llama.cpp": LlamaCpp,
    "onnxruntime": Onnxruntime,
    "cuda": Cuda,
}
RUN_MODELS = [name for name in TITLES if name != "deep_encoder"]
DEFAULT_MODELS = {
    "latency": RUN_MODELS,
    "export": ["minilm", "deep_encoder"],
    "bundle": [name for name in RUN_MODELS if name not in APPLICATIONS],
}
PARTS = [*DEFAULT_MODELS, "scaling"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--kiln", type=Path, default=ROOT / "build/bin/kiln", help="an executable, or an unpacked package")
    add("--models", nargs="+", metavar="NAME", help=f"{', '.join(TITLES)}, or a classifier of torchvision's")
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    add(
        "--unpinned_peers",
        action="store_true",
        help="leaves lavapipe's workers in the peers where Linux puts them",
    )
    add("--rounds", type=int, default=6, help="how many turns each runtime takes")
    add("--conversions", type=int, default=2, help="how many times each conversion is timed")
    add(
        "--keep",
        type=Path,
        metavar="DIR",
        help="keeps the models, and the peers' models and fastest settings",
    )
    add("--output_dir", type=Path, metavar="DIR", help="gets results.md, results.json and latency.svg")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.conversions) < 1:
        parser.error("--rounds and --conversions must be at least 1")
    return arguments


def describe_machine(kiln: Path) -> Machine:
    """Also has the peers use the loader and the driver that kiln uses."""
    kiln = (kiln / "bin/kiln" if kiln.is_dir() else kiln).absolute()
    machine = Machine(kiln, json.loads(output_of(kiln, "devices", "--json"))[0])
    os.environ.setdefault("NCNN_VULKAN_DRIVER", str(machine.vulkan_loader))
    if machine.device["fallback"]:
        prefix = (machine.libraries / "kiln/libvulkan_lvp.so").resolve().parent.parent
        os.environ["VK_DRIVER_FILES"] = str(next((prefix / "share/vulkan/icd.d").glob("lvp*.json")))
    return machine


def measure(arguments: argparse.Namespace, kept: Path) -> dict[str, Any]:
    machine = describe_machine(arguments.kiln)
    machine.pins_peers = not arguments.unpinned_peers
    kiln = Kiln(machine)
    versions, skipped = {kiln.name: kiln.version()}, {}
    peers: list[Runtime] = []
    for peer in (PEERS[name](machine) for name in arguments.peers):
        try:
            versions[peer.name] = peer.version()
            peers.append(peer)
        except CannotRunError as reason:
            skipped[peer.name] = str(reason)
    iree = next((peer for peer in peers if isinstance(peer, Iree)), None)

    results: dict[str, Any] = {part: {} for part in PARTS}
    # Bundles come first, because timing IREE's compiler leaves the module that its runtime needs.
    for part in (part for part in ("export", "bundle", "latency") if part in arguments.parts):
        for name in arguments.models or DEFAULT_MODELS[part]:
            note(f"{part} of {name}")
            try:
                work = obtain(name, kept)
            except CannotRunError as reason:
                skipped[name] = str(reason)
                continue
            if part == "export":
                results[part][name] = measure_export(work, kiln, arguments.conversions)
            elif part == "bundle":
                results[part][name] = measure_bundle(work, kiln, iree, arguments.conversions)
            else:
                results[part][name] = measure_latency(work, kiln, peers, arguments.rounds)
    if "scaling" in arguments.parts:
        note("scaling")
        results["scaling"] = measure_scaling(kiln, kept / "long_graphs", arguments.conversions)
    return {
        "device": machine.device,
        "cores": os.cpu_count(),
        "pins_peers": machine.pins_peers,
        "versions": versions,
        "skipped": skipped,
        **results,
    }


def main() -> None:
    arguments = parse_arguments()
    sys.path.append(str(ROOT / "python"))
    with tempfile.TemporaryDirectory() as scratch:
        try:
            results = measure(arguments, (arguments.keep or Path(scratch)).absolute())
        except CannotRunError as reason:
            raise SystemExit(f"The benchmark stopped: {reason}") from reason
    print(markdown(results), end="")
    if folder := arguments.output_dir:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "results.md").write_text(markdown(results))
        (folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")
        if results["latency"]:
            (folder / "latency.svg").write_text(draw_chart(results["latency"]))


if __name__ == "__main__":
    main()
