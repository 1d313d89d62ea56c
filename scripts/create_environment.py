"""Creates a conda environment with py-rattler, on machines that have no conda client.

Usage: create_environment.py environment.yml PREFIX
"""

import asyncio
import os
import sys
from pathlib import Path

import yaml
from rattler import VirtualPackage, install, solve


async def create(description: Path, prefix: Path) -> None:
    wanted = yaml.safe_load(description.read_text())
    records = await solve(
        wanted["channels"],
        wanted["dependencies"],
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2])))
    # rattler's worker threads can crash an interpreter that is shutting down in the ordinary way.
    os._exit(0)
