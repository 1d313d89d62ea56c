"""Reads the pages of the manual, and follows its first tutorial."""

import os
import re
import sys
from pathlib import Path

from harness import ENVIRONMENT, KILN, ROOT, execute

DOCS = ROOT / "docs"


def listings(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def run_shell(commands, folder):
    """With the checkout's kiln and this Python, and the environment's compiler if the system has none."""
    path = [KILN.parent, Path(sys.executable).parent, os.environ["PATH"], ENVIRONMENT / "bin"]
    variables = {"PATH": os.pathsep.join(map(str, path)), "PYTHONPATH": str(ROOT / "python")}
    return execute("-ec", commands, program="bash", cwd=folder, env=variables).out


def follow_getting_started(folder, *, export):
    """Returns what its commands print. Without `export`, the folder must have the files of export.py."""
    sources = listings("getting-started.md", "python") + listings("getting-started.md", "c")
    for name, source in zip(["export.py", "classify.py", "classify.c"], sources, strict=True):
        (folder / name).write_text(source)
    _install, run_export, *rest = listings("getting-started.md", "sh")
    return run_shell("".join([run_export, *rest] if export else rest), folder)
