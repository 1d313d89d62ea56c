"""Times kiln's conversions in turn with onnxslim's and IREE's. Each is a whole command, start-up included."""

import importlib.util
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import onnx
from commands import CannotRunError, note, run_command
from iree_runtime import Iree
from long_graph import write_long_graph
from runtimes import Kiln
from workloads import Workload

NODE_COUNTS = [10_000, 100_000]
NO_CACHE = ["--compiler_options", "enable_engine_caching=false"]
# Where IREE is slower than this, it and kiln both have fewer rounds.
SECONDS_PER_ROUND = 12

Record = dict[str, Any]


def keep_least(record: Record, **values: float) -> None:
    for key, value in values.items():
        record[key] = min(value, record.get(key, value))


def measure_export(work: Workload, kiln: Kiln, rounds: int) -> Record:
    record: Record = {"nodes": len(onnx.load(work.onnx).graph.node)}
    slim = [sys.executable, "-m", "onnxslim", work.onnx.name, "onnxslim.onnx"]
    for _ in range(rounds):
        keep_least(record, kiln_seconds=kiln.convert(work.onnx).seconds)
        try:
            if importlib.util.find_spec("onnxslim") is None:
                raise CannotRunError("onnxslim is not installed")
            keep_least(record, onnxslim_seconds=run_command(slim, work.folder).seconds)
        except CannotRunError as reason:
            record["reason"] = str(reason)
    for converter in ("kiln", "onnxslim"):
        if f"{converter}_seconds" in record:
            record[f"{converter}_nodes"] = len(onnx.load(work.folder / f"{converter}.onnx").graph.node)
    return record


def measure_bundle(work: Workload, kiln: Kiln, iree: Iree | None, rounds: int) -> Record:
    """IREE is at its defaults, which compile fastest."""
    record: Record = {}
    end = time.monotonic() + SECONDS_PER_ROUND * (rounds - 1)
    for _ in range(rounds):
        if record and time.monotonic() > end:
            break
        with tempfile.TemporaryDirectory() as cache:
            for key in ("kiln_seconds", "kiln_cached_seconds"):
                keep_least(
                    record,
                    **{key: kiln.make_bundle(work, "--compiler_options", f"cache_path={cache}").seconds},
                )
        if iree is None or "reason" in record:
            continue
        try:
            importing, compiling = iree.compile(work, "defaults")
            keep_least(record, iree_import_seconds=importing.seconds, iree_compile_seconds=compiling.seconds)
        except CannotRunError as reason:
            record["reason"] = str(reason)
    return record


def measure_scaling(kiln: Kiln, folder: Path, rounds: int) -> Record:
    """By what is written, and then by the number of nodes."""
    folder.mkdir(exist_ok=True)
    for count in NODE_COUNTS:
        write_long_graph(count, folder / f"{count}.onnx")
    products = {"export": [], "bundle": ["--export_bundle", "--target", "native", *NO_CACHE]}
    records: Record = {product: {count: {} for count in NODE_COUNTS} for product in products}
    for _ in range(rounds):
        for product, flags in products.items():
            for count in NODE_COUNTS:
                cost = kiln.convert(folder / f"{count}.onnx", *flags)
                note(f"  the {product} of {count} nodes took {cost.seconds:.2f} s")
                keep_least(records[product][count], **asdict(cost))
    return records
