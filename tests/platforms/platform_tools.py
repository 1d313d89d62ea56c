"""The toolchains and programs that scripts/test-platforms installs."""

import contextlib
import functools
import os
import subprocess
from pathlib import Path

import numpy as np
from harness import ROOT, execute, normal

DEBIAN = ROOT / ".cache/debian"
TOOLS = ROOT / ".cache/platforms"

TOKENS = np.random.default_rng(0).integers(1000, 30000, (2, 70))


def sentences(length):
    ids = TOKENS[:, :length]
    return {
        "input_ids": ids,
        "attention_mask": np.int64(np.arange(length) < [[length], [length // 2]]),
        "token_type_ids": ids % 2,
    }


FEEDS = {"mobilenet_v2": {"input": normal(1, 3, 224, 224)}, "minilm": sentences(23)}


def zoo_model(name):
    return ROOT / "models/zoo" / name / "model.onnx"


def assert_close(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-3 * abs(wanted).max())


def libraries_in(unpacked):
    """A search path for the programs in a folder of Debian's packages."""
    folders = ["usr/lib/x86_64-linux-gnu", "usr/lib/x86_64-linux-gnu/pulseaudio", "lib/x86_64-linux-gnu"]
    return os.pathsep.join(str(DEBIAN / unpacked / folder) for folder in folders)


@functools.cache
def build_runtime(platform, *targets):
    """Returns the folder where it is installed."""
    return Path(execute(platform, *targets, program=ROOT / "scripts/build-runtime").out.strip())


@contextlib.contextmanager
def virtual_display():
    """Gives a value for DISPLAY."""
    command = [
        TOOLS / "bin/Xvfb",
        "-displayfd",
        "1",
        "-screen",
        "0",
        "1024x768x24",
        "-nolisten",
        "tcp",
        "-noreset",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f":{int(server.stdout.readline())}"
        finally:
            server.terminate()
