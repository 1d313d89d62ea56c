"""Checks that each layer includes only the layers under it. docs/architecture.md describes them."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Each folder or pair of files, and those that it is built on. It may also use whatever they may.
LAYERS = {
    "lib/support": "",
    "lib/expr": "lib/support",
    "lib/plan": "lib/expr",
    "lib/bundle": "lib/plan",
    "lib/runtime": "lib/bundle",
    "backends/vulkan/device": "lib/runtime",
    "backends/webgpu/device": "lib/runtime",
    "backends/devices": "backends/vulkan/device backends/webgpu/device",
    "lib/kernel": "lib/expr",
    "lib/ir": "lib/kernel",
    "lib/host": "lib/ir",
    "lib/popart": "lib/ir",
    "lib/ops": "lib/ir",
    "lib/onnx": "lib/ops",
    "transforms": "lib/ops lib/host",
    "lib/lower": "lib/ir lib/plan",
    "lib/shader": "lib/kernel lib/plan",
    "lib/schedule": "lib/lower lib/shader",
    "lib/codegen": "lib/schedule lib/bundle",
    "backends/vulkan/printer": "lib/codegen",
    "backends/webgpu/printer": "lib/codegen",
    "lib/config": "lib/support",
    "lib/media": "lib/plan",
    "lib/verify": "lib/media lib/codegen lib/host lib/onnx transforms",
    "lib/selftest": "lib/verify",
    "lib/tune": "lib/verify",
    "lib/report": "lib/verify lib/config",
    "lib/compiler": "lib/tune lib/report",
    "lib/module": "lib/compiler backends/vulkan/printer",
    "tools/kiln/console": "lib/support",
    "tools/kiln/poprt": "tools/kiln/console lib/compiler",
    "tools/kiln/commands": "tools/kiln/poprt lib/module lib/selftest",
    "tools/kiln/options": "tools/kiln/commands",
    "tools/kiln/main": "tools/kiln/options",
}


def layer_of(path: str) -> str | None:
    """An installed header belongs to the layer that implements it. The C APIs are open to all."""
    path = re.sub(r"^(include/)?kiln/(?=.*/)", "lib/", path)
    return next((layer for layer in LAYERS if path.startswith((layer + "/", layer + "."))), None)


def reach(layer: str) -> set[str]:
    return {layer}.union(*map(reach, LAYERS[layer].split()))


def problems_in(path: Path) -> list[str]:
    name = path.relative_to(ROOT).as_posix()
    layer = layer_of(name)
    if layer is None:
        return [] if name.startswith("include/") else [f"{name} is in no layer; add its folder to LAYERS"]
    return [
        f"{name} includes {header}, but {layer} is not built on {other}"
        for header in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE)
        if (other := layer_of(header)) and other not in reach(layer)
    ]


def main() -> int:
    folders = ("include", "lib", "backends", "transforms", "tools")
    sources = [
        path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cpp")
    ]
    problems = [problem for path in sorted(sources) for problem in problems_in(path)]
    print(*problems, sep="\n", end="\n" if problems else "")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
