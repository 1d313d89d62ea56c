"""Runs clang-tidy on the given files, on every core.

A source that passed is not checked again until it, a header that it includes, its flags or the checks change.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMPILER = ROOT / ".cache/env/bin/g++"
# These need another platform's headers. scripts/test-platforms checks those that it can build.
ELSEWHERE = ("_windows.cpp", "_browser.cpp", "_jni.cpp", "_android.cpp")
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "kiln" / "tidy"


def output_of(*command: str | Path) -> str:
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=True,
    ).stdout


def system_includes() -> list[str]:
    """GCC's own search path, but for the headers that belong to the compiler itself."""
    listing = output_of(COMPILER, "-E", "-v", "-xc++", "-").split("<...> search starts here:")[1]
    folders = [Path(line).resolve() for line in listing.split("End of search list")[0].split()]
    return [
        f"-isystem{folder}"
        for folder in folders
        if not (folder / "stdatomic.h").exists() or "c++" in folder.parts
    ]


def flags_by_source() -> dict[Path, list[str]]:
    entries = json.loads((ROOT / "build/compile_commands.json").read_text())
    return {
        Path(entry["file"]).resolve(): [
            word for word in shlex.split(entry["command"]) if word.startswith(("-I", "-D", "-std"))
        ]
        for entry in entries
    }


def check(source: Path, flags: list[str], includes: list[str], settings: str) -> bool:
    language = ["-xc"] if source.suffix == ".c" else []
    dependencies = shlex.split(output_of(COMPILER, "-MM", *language, *flags, source).replace("\\\n", ""))[1:]
    own = [Path(name).resolve() for name in dependencies if ".cache" not in Path(name).parts]
    text = [settings, *flags, *(f"{path}{path.read_text()}" for path in own)]
    mark = PASSED / hashlib.sha256("".join(text).replace(str(ROOT), "").encode()).hexdigest()
    if mark.exists():
        return True
    command = ["clang-tidy", "--quiet", str(source), "--", *flags, *([] if language else includes)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        mark.touch()
    else:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    known = flags_by_source()
    includes = system_includes()
    settings = "".join(
        (ROOT / name).read_text() for name in (".clang-tidy", ".ci/requirements.txt", "environment.yml")
    )

    def check_source(name: str) -> bool:
        source = Path(name).resolve()
        # Examples and test plugins are built outside the tree, as users build theirs.
        outside = [f"-I{ROOT}/build/include", "-std=c99" if source.suffix == ".c" else "-std=c++20"]
        return check(source, known.get(source, outside), includes, settings)

    sources = [
        name for name in sys.argv[1:] if name.endswith((".c", ".cpp")) and not name.endswith(ELSEWHERE)
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(check_source, sources))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
