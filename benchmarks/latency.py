"""Times the runtimes in turn on one workload, and reports each at its fastest setting."""

import json
import re
from dataclasses import asdict
from typing import Any

import numpy as np
from commands import CannotRunError, note
from contender import Contender
from llama_cpp_runtime import LlamaBench, LlamaCpp
from runtimes import Kiln, Runtime
from workloads import Workload

# A setting that is this many times slower than another of its runtime's is dropped, though not for one turn.
HOPELESS = 1.8
# One that is slower than this sits out the last rounds.
SECONDS_PER_ROUND = 2

Record = dict[str, Any]


class Memo:
    """A peer's fastest setting, or why it has none. Finding that out is most of a first benchmark."""

    def __init__(self, runtime: Runtime, work: Workload) -> None:
        self._path = work.folder / (re.sub(r"\W+", "_", runtime.name) + ".json")
        self._conditions = [runtime.version(), runtime.machine.device, runtime.settings(work)]

    def read(self) -> Record:
        kept: Record = json.loads(self._path.read_text()) if self._path.exists() else {}
        return kept if kept.get("conditions") == self._conditions else {}

    def write(self, record: Record) -> None:
        outcome = {key: record[key] for key in ("setting", "reason") if key in record}
        self._path.write_text(json.dumps({"conditions": self._conditions, **outcome}))


def start_settings(runtime: Runtime, work: Workload, known: Record, rounds: int) -> list[Contender]:
    """Those that give the right answer. Raises CannotRunError if none does.

    Those that spin when idle come back closed, with their turns taken.
    """
    if "reason" in known:
        raise CannotRunError(known["reason"])
    runtime.prepare(work)
    contenders, reasons = [], []
    for setting in [known["setting"]] if known else runtime.settings(work):
        try:
            contenders.append(
                (LlamaBench if isinstance(runtime, LlamaCpp) else Contender)(runtime, work, setting)
            )
            note(f"  {runtime.name} ({setting}) has started")
            if runtime.spins_when_idle:
                race([contenders[-1:]], rounds)
                contenders[-1].close()
        except CannotRunError as reason:
            note(f"  {runtime.name} ({setting}): {reason}")
            reasons.append(reason)
    if not contenders:
        raise reasons[0]
    return sorted(contenders, key=Contender.least_total) if runtime.spins_when_idle else contenders


def race(teams: list[list[Contender]], rounds: int) -> None:
    """They alternate, so that a change in the machine's speed meets them all. Each team ends fastest first."""
    for number in range(rounds):
        for team in teams:
            for contender in team:
                if contender.seconds_spent() < SECONDS_PER_ROUND * rounds:
                    contender.take_turn()
            team.sort(key=Contender.least_total)
            while number > 0 and team[-1].least_total() > HOPELESS * team[0].least_total():
                team.pop().close()


def summarise(contender: Contender, kiln: Contender, case: str) -> Record:
    times = contender.times(case)
    ratios = [
        np.median(own[case]) / np.median(other[case])
        for own, other in zip(contender.turns, kiln.turns, strict=False)
    ]
    return {
        "runs": len(times),
        "least_ms": min(times),
        "median_ms": float(np.median(times)),
        "ratio_of_least": min(times) / min(kiln.times(case)),
        "median_ratio": float(np.median(ratios)),
    }


def measure_latency(work: Workload, kiln: Kiln, peers: list[Runtime], rounds: int) -> Record:
    """By runtime: its start and its times for each case, or the reason that it has none."""
    peers = [peer for peer in peers if peer.takes(work)]
    memos = {peer.name: Memo(peer, work) for peer in peers}
    records: Record = {runtime.name: {} for runtime in [kiln, *peers]}
    teams = {kiln.name: start_settings(kiln, work, {}, rounds)}

    def enter(spinning: bool) -> None:
        for peer in (peer for peer in peers if peer.spins_when_idle == spinning):
            try:
                teams[peer.name] = start_settings(peer, work, memos[peer.name].read(), rounds)
            except CannotRunError as reason:
                records[peer.name] = {"reason": str(reason)}

    enter(spinning=False)
    race(list(teams.values()), rounds)
    enter(spinning=True)
    for name, team in teams.items():
        cases = {case: summarise(team[0], teams[kiln.name][0], case) for case in team[0].turns[0]}
        records[name] = {"setting": team[0].setting, **asdict(team[0].start), "cases": cases}
        for contender in team:
            note(f"  {name} ({contender.setting}): {contender.least_total():.1f} ms")
            contender.close()
    for name, memo in memos.items():
        memo.write(records[name])
    records[kiln.name].update(kiln.memory(work))
    return records
