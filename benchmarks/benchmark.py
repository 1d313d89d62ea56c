"""Times kiln and its peers in turn on the best device present, and prints a Markdown table."""

import argparse
import json
import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from contenders import (
    AbsentError,
    Contender,
    Workload,
    call,
    cuda_contenders,
    kiln_contenders,
    ncnn_contenders,
    onnxruntime_contenders,
)
from networks import IMAGE, NAMES, make_network

ROOT = Path(__file__).resolve().parent.parent
RUNS_PER_ROUND = 5
# As a share of the largest output. Peers may use fp16, so theirs only tells a wrong answer from a rough one.
KILN_TOLERANCE = 1e-3
PEER_TOLERANCE = 0.25

Peers = dict[str, Callable[[Workload], list[Contender]]]


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def share_driver(kiln: Path, is_fallback: bool) -> None:
    """Has ncnn use the loader and the driver that kiln uses."""
    companions = kiln.resolve().parent.parent / "lib" / "kiln"
    os.environ.setdefault("NCNN_VULKAN_DRIVER", str((companions / "libvulkan.so.1").resolve()))
    if is_fallback:
        prefix = (companions / "libvulkan_lvp.so").resolve().parent.parent
        os.environ["VK_DRIVER_FILES"] = str(next((prefix / "share/vulkan/icd.d").glob("lvp*.json")))


def prepare(work: Workload, peers: Peers) -> list[tuple[str, Contender]]:
    """Every setting of every peer that is present and gives the right answer."""
    with torch.inference_mode():
        expected = work.module(torch.from_numpy(work.input)).numpy()
    entries = []
    for peer, make in list(peers.items()):
        try:
            contenders = make(work)
        except (ImportError, AbsentError) as reason:
            print(f"Skipped {peer}: {reason}.\n")
            del peers[peer]
            continue
        for contender in contenders:
            error = np.abs(contender.output - expected).max() / np.abs(expected).max()
            note(f"  {peer} ({contender.setting}) is within {error:.1e} of PyTorch")
            if error <= (KILN_TOLERANCE if peer == "kiln" else PEER_TOLERANCE):
                entries.append((peer, contender))
            elif peer == "kiln":
                raise SystemExit("kiln's answer is wrong")
    return entries


def measure(name: str, peers: Peers, rounds: int, folder: Path) -> list[str]:
    """The table's rows for one network."""
    note(f"{name}:")
    work = Workload(make_network(name), np.random.default_rng(0).standard_normal(IMAGE, np.float32), folder)
    torch.onnx.export(
        work.module, (torch.from_numpy(work.input),), work.onnx, input_names=["input"], dynamo=False
    )
    entries = prepare(work, peers)
    times = np.array(
        [[entry.least_milliseconds(RUNS_PER_ROUND) for _, entry in entries] for _ in range(rounds)]
    )
    least = times.min(axis=0)
    for (peer, entry), time in zip(entries, least, strict=True):
        note(f"  {peer} ({entry.setting}): {time:.1f} ms")

    rows = []
    for peer in peers:
        settings = [index for index, (owner, _) in enumerate(entries) if owner == peer]
        if not settings:
            rows.append(f"| {NAMES.get(name, name)} | {peer} | wrong answer at every setting | | | |")
            continue
        best = min(settings, key=lambda index: least[index])
        ratios = f"{least[best] / least[0]:.2f} | {np.median(times[:, best] / times[:, 0]):.2f}"
        rows.append(
            f"| {NAMES.get(name, name)} | {peer} | {entries[best][1].setting} | {least[best]:.1f} | {ratios} |"
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--kiln", type=Path, default=ROOT / "build/bin/kiln", help="an executable, or an unpacked package"
    )
    parser.add_argument("--models", nargs="+", default=list(NAMES), help="names of torchvision's classifiers")
    parser.add_argument("--rounds", type=int, default=12)
    arguments = parser.parse_args()
    kiln = (arguments.kiln / "bin/kiln" if arguments.kiln.is_dir() else arguments.kiln).absolute()
    warnings.simplefilter("ignore")

    device = json.loads(call(kiln, "devices", "--json"))[0]
    share_driver(kiln, device["fallback"])
    print(f"Device: {device['name']}, {device['driver']}; {os.cpu_count()} CPU cores.\n")
    peers: Peers = {
        "kiln": lambda work: kiln_contenders(work, kiln),
        "ncnn on Vulkan": lambda work: ncnn_contenders(work, device["name"], device["kind"] != "cpu"),
        "onnxruntime on the CPU": onnxruntime_contenders,
        "PyTorch on CUDA": cuda_contenders,
    }
    rows = []
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            rows += measure(name, peers, arguments.rounds, Path(folder))
    print("| Model | Runtime | Setting | Least ms | Times kiln's least | Median of the rounds' ratios |")
    print("|---|---|---|--:|--:|--:|")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
