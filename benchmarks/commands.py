"""Runs a command, and says what it cost or why it failed.

A child's peak memory starts from its parent's, so this file, run as a small script, is the parent.
"""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

PATIENCE_SECONDS = 300


class CannotRunError(Exception):
    """A contender cannot do what it was asked. The text is the reason, for the report."""


@dataclass
class Cost:
    seconds: float
    processor_seconds: float
    peak_bytes: int


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def explain(log: str, code: int) -> str:
    """The line of a log that best says what went wrong."""
    lines = re.sub(r"\x1b\[[0-9;]*m", "", log).strip().splitlines()
    telling = (line for line in lines if re.search(r"error:|not exists|\bfailed\b", line, re.IGNORECASE))
    line = next(telling, lines[-1] if lines and code >= 0 else "")
    message = re.sub(r"^.*?(error|Status Message): ", "", line, count=1).strip()
    if code == -signal.SIGALRM:
        return f"not done after {PATIENCE_SECONDS} s"
    return f"{signal.strsignal(-code)}; {message}".rstrip("; ") if code < 0 else message


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{done.stderr}{command[0]} ended with {done.returncode}")
    return done.stdout


def run_command(command: Sequence[str | Path], folder: Path) -> Cost:
    """Raises CannotRunError if it fails."""
    done = subprocess.run(
        [sys.executable, "-S", __file__, *command],
        cwd=folder,
        capture_output=True,
        text=True,
        errors="replace",
        check=True,
    )
    code, seconds, processor_seconds, kilobytes = done.stdout.split()
    if int(code) != 0:
        raise CannotRunError(explain(done.stderr, int(code)))
    return Cost(float(seconds), float(processor_seconds), int(kilobytes) * 1024)


def measure(command: list[str]) -> None:
    start = time.perf_counter()
    # An alarm outlives exec.
    child = subprocess.Popen(command, stdout=sys.stderr, preexec_fn=lambda: signal.alarm(PATIENCE_SECONDS))
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    print(os.waitstatus_to_exitcode(status), seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)


if __name__ == "__main__":
    measure(sys.argv[1:])
