"""What shipping a model costs: the size of its bundles, loading them, and running it through onnxruntime."""

import argparse
import multiprocessing
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import kiln
import numpy as np
import onnxruntime

ZOO = Path(__file__).resolve().parent.parent / "models" / "zoo"
ALL_GPUS = "desktop,mobile,portable"
PROVIDER = "KilnExecutionProvider"
# The dynamic dimensions of the zoo's models.
SIZES = {"height": 640, "width": 640, "sequence_length": 128}


def process_bytes(key: str) -> int:
    return 1024 * int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def load(bundle: Path) -> tuple[float, int, int]:
    """Returns the seconds, and what the process gains at its peak and in the end."""
    device = kiln.Device()
    before, start = process_bytes("VmRSS"), time.perf_counter()
    _module = device.load(bundle)
    return time.perf_counter() - start, process_bytes("VmHWM") - before, process_bytes("VmRSS") - before


def load_afresh(bundle: Path) -> tuple[float, int, int]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(load, (bundle,))


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def provider_ratio(model: Path, rounds: int) -> float:
    """The latency through the provider over that of kiln's own session, timed in turn."""
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    own = kiln.InferenceSession(model)
    sessions = [onnxruntime.InferenceSession(model, settings, providers=[PROVIDER]), own]
    feed = {
        port.name: np.ones(
            [size if isinstance(size, int) else SIZES.get(str(size), 1) for size in port.shape], typed.dtype
        )
        for port, typed in zip(own.get_inputs(), own.runner.get_execute_inputs(), strict=True)
    }
    times = [[seconds_of(partial(session.run, None, feed)) for session in sessions] for _ in range(rounds)]
    through, direct = map(statistics.median, zip(*times, strict=True))
    return float(through / direct)


def measure(name: str, folder: Path, rounds: int) -> list[str]:
    model = ZOO / name / "model.onnx"
    bundles = {target: folder / target for target in ("cpu", "desktop", ALL_GPUS)}
    for target, path in bundles.items():
        path.write_bytes(kiln.convert(model, target=target, no_export_model=True).bundle)
    source = sum(path.stat().st_size for path in model.parent.glob("model.onnx*"))
    cpu, desktop, joint = (path.stat().st_size for path in bundles.values())
    loads = [load_afresh(bundles[target]) for _ in range(rounds) for target in ("desktop", ALL_GPUS)]
    alone, _, _ = map(statistics.median, zip(*loads[::2], strict=True))
    seconds, peak, kept = map(statistics.median, zip(*loads[1::2], strict=True))
    ratios = [cpu / source, joint / desktop, seconds / alone, provider_ratio(model, 4 * rounds)]
    return [
        name,
        *(f"{size / 1e6:.1f}" for size in (source, peak, kept)),
        *(f"{ratio:.2f}" for ratio in ratios),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet50", "mobilenet_v2", "yolo11n", "minilm", "vit"])
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    os.environ["MESA_SHADER_CACHE_DISABLE"] = "true"
    onnxruntime.register_execution_provider_library("kiln", kiln.get_provider_library_path())
    sizes = ["Source, MB", "Peak while loading, MB", "After loading, MB"]
    ratios = [
        "`cpu` bundle / source",
        "Three targets' size / one's",
        "Their loading time / one's",
        "Provider's latency / kiln's",
    ]
    print("|", " | ".join(["Model", *sizes, *ratios]), "|\n|---|" + "--:|" * 7)
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            print("|", " | ".join(measure(name, Path(folder), arguments.rounds)), "|", flush=True)


if __name__ == "__main__":
    main()
