"""The installed headers: those of earlier releases stay, and the manual lists them all."""

import re

from harness import ENVIRONMENT, ROOT, execute

INCLUDE = ROOT / "build/include"
INSTALLED = sorted(str(path.relative_to(INCLUDE)) for path in INCLUDE.rglob("*") if path.is_file())


def test_every_released_header_is_installed_and_all_compile_together(tmp_path):
    released = (ROOT / "tests/cli/released_headers.txt").read_text().splitlines()[1:]
    assert "kiln/ir/graph.h" in released
    assert [name for name in released if name not in INSTALLED] == []
    (tmp_path / "all.cpp").write_text("".join(f"#include <{name}>\n" for name in INSTALLED))
    flags = ["-fsyntax-only", "-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{INCLUDE}"]
    execute(*flags, f"-isystem{ENVIRONMENT}/include", tmp_path / "all.cpp", program=ENVIRONMENT / "bin/g++")


def test_the_manual_lists_every_installed_header():
    page = (ROOT / "docs/reference/headers.md").read_text()
    assert sorted(re.findall(r"`((?:kiln|popart)/[\w/]+\.h(?:pp)?)`", page)) == INSTALLED
