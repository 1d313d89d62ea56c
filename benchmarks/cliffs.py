"""Looks for cliffs: kiln's time and memory on awkward operators, beside onnxruntime's time on one thread.

All times are CPU seconds, so a busy machine changes them little. `run` is a later run, after the driver has compiled
the kernels. A line ends with SLOW if that takes over 2 ms, and over ten times as long as onnxruntime's.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from probes import PROBES, Probe
from workloads import Array

ROOT = Path(__file__).resolve().parent.parent

Run = Callable[[], list[Array]]


@dataclass
class Timing:
    first_seconds: float
    run_seconds: float
    result: Array


@dataclass
class Child:
    value: Any
    exit_code: int
    seconds: float
    megabytes: int


def in_child(function: Callable[[], object], most_seconds: int) -> Child:
    reader, writer = multiprocessing.Pipe(duplex=False)
    if (child := os.fork()) == 0:
        resource.setrlimit(resource.RLIMIT_CPU, (most_seconds, most_seconds))
        try:
            writer.send(function())
        except Exception as error:
            print("   ", str(error)[:300], flush=True)
        os._exit(0)
    writer.close()
    try:
        value = reader.recv()
    except EOFError:
        value = None
    _, status, usage = os.wait4(child, 0)
    return Child(
        value, os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10
    )


def timed(load: Callable[[], Run]) -> Timing:
    shortest_span = 0.05  # The clock moves in ticks.
    start = time.process_time()
    run = load()
    result = run()[0]
    middle, count = time.process_time(), 0
    while count == 0 or time.process_time() - middle < shortest_span:
        result, count = run()[0], count + 1
    return Timing(middle - start, (time.process_time() - middle) / count, result)


def agree(actual: Array, expected: Array) -> bool:
    tolerance = 2e-3 * np.abs(expected).max() if expected.dtype.kind == "f" else 0
    return actual.shape == expected.shape and np.allclose(actual, expected, 0, tolerance)


def compare(probe: Probe, folder: Path, arguments: argparse.Namespace) -> str:
    model, inputs = probe
    onnx.save(model, source := folder / "model.onnx")

    def with_onnxruntime() -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        session = onnxruntime.InferenceSession(source, options)
        return lambda: session.run(None, inputs)

    def with_kiln() -> Run:
        import kiln

        runner = kiln.Runner(folder / "executable.kiln")
        return lambda: runner.run(inputs)

    theirs = in_child(lambda: timed(with_onnxruntime), arguments.limit).value
    line = f"onnxruntime {theirs.run_seconds * 1e3:.2f} ms" if theirs else "onnxruntime failed"
    flags: list[str | Path] = [
        "--output_dir",
        folder,
        "--export_bundle",
        "--target",
        arguments.target,
        "--logging_level",
        "ERROR",
    ]
    conversion = in_child(
        lambda: os.execv(arguments.kiln, [arguments.kiln, "-i", source, *flags]), arguments.limit
    )
    line += f" | convert {conversion.seconds:.1f} s, {conversion.megabytes} MB"
    if conversion.exit_code != 0:
        return f"{line} STOPPED ({conversion.exit_code})"
    child = in_child(lambda: timed(with_kiln), arguments.limit)
    if not (ours := child.value):
        return f"{line} | run STOPPED ({child.exit_code}) after {child.seconds:.0f} s, {child.megabytes} MB"
    line += f" | first {ours.first_seconds:.2f} s, run {ours.run_seconds * 1e3:.1f} ms, {child.megabytes} MB"
    if not theirs:
        return line
    ratio = ours.run_seconds / max(theirs.run_seconds, 1e-4)
    is_slow: bool = ratio > 10 and ours.run_seconds > 2e-3
    return f"{line} | x{ratio:.1f}" + " SLOW" * is_slow + " WRONG" * (not agree(ours.result, theirs.result))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kiln", type=Path, default=ROOT / "build/bin/kiln")
    parser.add_argument("--target", default="cpu")
    parser.add_argument(
        "--limit", type=int, default=15, help="the CPU seconds after which a stage is stopped"
    )
    parser.add_argument(
        "names", nargs="*", default=list(PROBES), metavar="NAME[=SIZE]", help=" ".join(PROBES)
    )
    arguments = parser.parse_args()
    if unknown := [each for each in arguments.names if each.partition("=")[0] not in PROBES]:
        parser.error(f"there is no probe {unknown[0]!r}; --help lists them")
    sys.path.append(str(ROOT / "python"))
    library = arguments.kiln.resolve().parent.parent / "lib/libkiln_runtime.so"
    os.environ.update(KILN_RUNTIME_LIBRARY=str(library), KILN_CACHE_DIR="", MESA_SHADER_CACHE_DISABLE="true")
    lines = []
    for name, _, chosen in (each.partition("=") for each in arguments.names):
        sizes, make = PROBES[name]
        for size in [int(chosen)] if chosen else sizes:
            with tempfile.TemporaryDirectory() as folder:
                lines.append(compare(make(size), Path(folder), arguments))
            print(f"{name}={size}: {lines[-1]}", flush=True)
    counts = (
        f"{sum(word in line for line in lines)} {word.lower()}" for word in ("SLOW", "STOPPED", "WRONG")
    )
    print(f"{len(lines)} probes: {', '.join(counts)}")


if __name__ == "__main__":
    main()
