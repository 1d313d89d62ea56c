"""The jobs of kit.py. `kit_jobs.py KILN FOLDER JOB WORD...` does one, and prints its result on the last line."""

import json
import math
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import single_layers
from commands import CannotRunError, output_of
from contender import Contender
from runtimes import Cuda, Kiln, Machine, Runtime
from single_layers import PRECISIONS
from workloads import Workload, obtain


class KilnInFormat(Kiln):
    """Its setting is a format. The error is reported beside the time, since a lossy format has a large one."""

    tolerance = math.inf

    def bundle(self, work: Workload, setting: str) -> Path:
        return work.folder / setting / "executable.kiln"


def time_contender(runtime: Runtime, work: Workload, setting: str) -> str:
    contender = Contender(runtime, work, setting)
    for _ in range(3):
        contender.take_turn()
    contender.close()
    times = [
        f"{case} {statistics.median(contender.times(case)):.3f} ms".strip() for case in contender.turns[0]
    ]
    return f"median {', '.join(times)}; off by {contender.start.error:.1e} of the largest output"


@dataclass
class Job:
    machine: Machine
    folder: Path

    def export(self, model: str) -> str:
        return f"{obtain(model, self.folder).onnx.stat().st_size >> 20} MiB"

    def convert(self, model: str, form: str) -> str:
        flags = ["--output_dir", form, *PRECISIONS[form]]
        Kiln(self.machine).make_bundle(obtain(model, self.folder), *flags, target="desktop")
        return ""

    def time_kiln(self, model: str, form: str) -> str:
        return time_contender(KilnInFormat(self.machine), obtain(model, self.folder), form)

    def time_pytorch(self, model: str, setting: str) -> str:
        peer, work = Cuda(self.machine), obtain(model, self.folder)
        peer.version()
        if setting not in peer.settings(work):
            return "a state that grows does not fit in a CUDA graph"
        return time_contender(peer, work, setting)

    def sweep_matmul(self, sizes: str) -> str:
        """The device's own times, without transfers."""
        rows, depth, columns = map(int, sizes.split("x"))
        (folder := self.folder / sizes).mkdir()
        times = {}
        for dtype in ("float32", "float16"):
            model = single_layers.matmul(folder / f"{dtype}.onnx", rows, depth, columns, dtype)
            for name, flags in ((dtype, []), (f"int4 by {dtype}", PRECISIONS["int4"])):
                Kiln(self.machine).convert(model, "--export_bundle", "--target", "desktop", *flags)
                report = output_of(
                    self.machine.kiln, "bench", folder / "executable.kiln", "--profile", "--json"
                )
                times[name] = sum(step["ms"] for step in json.loads(report)["profile"])
                print(name, report, flush=True)
        times |= time_cuda_matmuls(rows, depth, columns)
        return ", ".join(f"{name} {time:.4f} ms" for name, time in times.items())


def time_cuda_matmuls(rows: int, depth: int, columns: int) -> dict[str, float]:
    import torch

    times = {}
    for dtype in (torch.float32, torch.float16) if torch.cuda.is_available() else ():
        left, right = (
            torch.randn(shape, dtype=dtype, device="cuda") for shape in ((rows, depth), (depth, columns))
        )
        events = [torch.cuda.Event(enable_timing=True) for _ in range(21)]
        for event in events:
            left @ right
            event.record()
        torch.cuda.synchronize()
        times[str(dtype)] = statistics.median(map(torch.cuda.Event.elapsed_time, events, events[1:]))
    return times


if __name__ == "__main__":
    kiln, folder, name, *words = sys.argv[1:]
    try:
        print(getattr(Job(Machine(Path(kiln).absolute(), {}), Path(folder)), name)(*words))
    except CannotRunError as reason:
        raise SystemExit(f"error: {reason}") from reason
