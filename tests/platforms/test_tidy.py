"""clang-tidy on the sources that scripts/lint cannot check, since they need another platform's headers."""

import json
import shlex

import pytest
from harness import ROOT, execute
from platform_tools import DEBIAN, TOOLS, build_runtime

MINGW = DEBIAN / "amd64-mingw/usr"


def system_flags(platform):
    if platform == "windows":
        library = next(MINGW.glob("lib/gcc/*/*-posix/include/c++"))
        folders = [library, library / "x86_64-w64-mingw32", MINGW / "share/mingw-w64/include"]
        return ["--target=x86_64-w64-mingw32", *(f"-isystem{folder}" for folder in folders)]
    if platform == "web":
        sysroot = next(TOOLS.glob("lib/emscripten-*/cache/sysroot"))
        return [
            "--target=wasm32-unknown-emscripten",
            f"--sysroot={sysroot}",
            f"-isystem{sysroot}/include/compat",
        ]
    return [f"-isystem{TOOLS}/lib/jvm/include", f"-isystem{TOOLS}/lib/jvm/include/linux"]


@pytest.mark.parametrize(
    ("platform", "ending"),
    [
        pytest.param("windows", "_windows.cpp", marks=pytest.mark.xdist_group("windows")),
        pytest.param("web", "_browser.cpp", marks=pytest.mark.xdist_group("browser")),
        pytest.param("java", "_jni.cpp", marks=pytest.mark.xdist_group("java")),
    ],
)
def test_sources(platform, ending):
    entries = json.loads((build_runtime(platform).parent / "compile_commands.json").read_text())
    entries = [entry for entry in entries if entry["file"].endswith(ending)]
    assert entries
    for entry in entries:
        flags = [word for word in shlex.split(entry["command"]) if word.startswith(("-I", "-D", "-std"))]
        program = ROOT / ".cache/lint/bin/clang-tidy"
        execute("--quiet", entry["file"], "--", *flags, *system_flags(platform), program=program)
