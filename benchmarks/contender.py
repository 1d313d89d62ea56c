"""One runtime at one setting, in a process of its own: it starts cold, and a crash is only a reason."""

import importlib
import multiprocessing
import os
import re
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from commands import PATIENCE_SECONDS, CannotRunError, explain
from runtimes import Runtime, Session
from workloads import Step, Workload

# Mesa's and NVIDIA's names for it.
NO_DRIVER_CACHE = {"MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0"}
SECONDS_PER_TURN = 0.5

Samples = dict[str, list[float]]  # milliseconds, by case


@dataclass
class Start:
    """None stands for what could not be measured."""

    first_result_seconds: float | None
    error: float | None
    device_bytes: int | None
    resident_bytes: int | None


def pin_lavapipe_workers(process: int) -> None:
    """Does for a peer what kiln's runtime does for itself. The workers are started just after as many rasterisers."""
    with suppress(OSError):  # The process or a thread may end meanwhile.
        threads = sorted(int(each.name) for each in Path(f"/proc/{process}/task").iterdir())
        names = [Path(f"/proc/{process}/task/{thread}/comm").read_text() for thread in threads]
        processors, count = sorted(os.sched_getaffinity(0)), 0
        for place, name in enumerate(names):
            if name.startswith("llvmpipe-"):
                count += 1
                continue
            for index, worker in enumerate(
                threads[place : place + count] if count <= len(processors) else []
            ):
                os.sched_setaffinity(worker, processors[index::count])
            count = 0


def resident_bytes() -> int:
    """Without the files that the system can read again. lavapipe's device memory is a file with no name."""
    mappings = Path("/proc/self/smaps").read_text(errors="replace")
    anonymous = re.findall(r"^Anonymous:\s*(\d+)", mappings, re.MULTILINE)
    nameless = re.findall(r"\(deleted\)$.*?^Rss:\s*(\d+)", mappings, re.MULTILINE | re.DOTALL)
    return 1024 * sum(map(int, anonymous + nameless))


def error_in(session: Session, step: Step, *, is_unordered: bool) -> float:
    output = session.run(step.inputs)
    if output.shape != step.expected.shape:
        raise CannotRunError(f"its output is {list(output.shape)}, not {list(step.expected.shape)}")
    expected = step.expected
    if is_unordered:
        output, expected = np.sort(output, axis=None), np.sort(expected, axis=None)
    return float(np.abs(output - expected).max() / np.abs(expected).max())


def start(runtime: Runtime, work: Workload, setting: str) -> tuple[Session, Start]:
    importlib.import_module(runtime.module)
    held, began = resident_bytes(), time.perf_counter()
    session = runtime.load(work, setting)
    errors = [error_in(session, work.steps[0], is_unordered=work.is_unordered)]
    seconds, growth, device_bytes = (
        time.perf_counter() - began,
        resident_bytes() - held,
        session.device_bytes(),
    )
    if runtime.machine.pins_peers and runtime.module != "kiln":
        pin_lavapipe_workers(os.getpid())
    errors += [error_in(session, step, is_unordered=work.is_unordered) for step in work.steps[1:]]
    error = float(np.max(errors))
    if not error <= (Runtime.tolerance if work.is_unordered else runtime.tolerance):
        raise CannotRunError(f"a wrong answer, off by {error:.2g} of the largest output")
    return session, Start(seconds, error, device_bytes, growth)


def take_turn(session: Session, work: Workload) -> Samples:
    samples: Samples = {}
    end = time.perf_counter() + SECONDS_PER_TURN
    while not samples or time.perf_counter() < end:
        session.reset_state()
        for step in work.steps:
            began = time.perf_counter()
            session.run(step.inputs)
            if step.case is not None:
                samples.setdefault(step.case, []).append((time.perf_counter() - began) * 1e3)
    return samples


def serve(runtime: Runtime, work: Workload, setting: str, log: Path, parent: Connection) -> None:
    os.environ.update(NO_DRIVER_CACHE)
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    try:
        signal.alarm(PATIENCE_SECONDS)
        session, started = start(runtime, work, setting)
        signal.alarm(0)
        parent.send(started)
        while parent.recv():
            parent.send(take_turn(session, work))
    except Exception as error:
        parent.send(CannotRunError(str(error).partition("\n")[0] or explain(log.read_text(), 1)))


class Contender:
    """Raises CannotRunError unless the runtime loads the model and gives the right answer at every step."""

    def __init__(self, runtime: Runtime, work: Workload, setting: str) -> None:
        runtime.prepare_setting(work, setting)
        self.setting = setting
        self.turns: list[Samples] = []
        self._log = work.folder / (re.sub(r"\W+", "_", f"{runtime.name} {setting}") + ".log")
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        arguments = (runtime, work, setting, self._log, far_end)
        self._process = context.Process(target=serve, args=arguments, daemon=True)
        self._process.start()
        far_end.close()
        self.start: Start = self._receive()

    def _receive(self) -> Any:
        try:
            reply = self._pipe.recv()
        except EOFError:
            self._process.join()
            reply = CannotRunError(
                explain(self._log.read_text(errors="replace"), self._process.exitcode or 0)
            )
        if isinstance(reply, CannotRunError):
            self.close()
            raise reply
        return reply

    def take_turn(self) -> None:
        self._pipe.send(True)
        self.turns.append(self._receive())

    def times(self, case: str) -> list[float]:
        return [sample for turn in self.turns for sample in turn[case]]

    def seconds_spent(self) -> float:
        return sum(sum(self.times(case)) for case in self.turns[0]) / 1e3 if self.turns else 0

    def least_total(self) -> float:
        return sum(min(self.times(case)) for case in self.turns[0])

    def close(self) -> None:
        self._process.kill()
        self._process.join()
