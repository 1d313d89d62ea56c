"""Renames the libraries that an installation has brought with it, so that Python can load it.

A process has one library of each name. Python's modules load the system's libstdc++ and OpenSSL before kiln is
loaded, and those may be older than kiln's.
"""

import subprocess
import sys
from pathlib import Path

PATCHELF = Path(__file__).resolve().parent.parent / ".cache/env/bin/patchelf"
# The runtime opens these itself, by these names.
KEPT_NAMES = {"libvulkan.so.1", "libwgpu_native.so"}


def main(prefix: Path) -> None:
    brought = [path for path in (prefix / "lib/kiln").iterdir() if path.name not in KEPT_NAMES]
    names = {path.name: path.name.replace(".so", "-kiln.so", 1) for path in brought}
    changes = [word for old, new in names.items() for word in ("--replace-needed", old, new)]
    for path in brought:
        subprocess.run([PATCHELF, "--set-soname", names[path.name], path], check=True)
        path.rename(path.with_name(names[path.name]))
    for path in [prefix / "bin/kiln", *(prefix / "lib").rglob("*.so*")]:
        # Applications copy the runtime alone, so it keeps to the system's libraries.
        if path.name != "libkiln_runtime.so":
            subprocess.run([PATCHELF, *changes, path], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
