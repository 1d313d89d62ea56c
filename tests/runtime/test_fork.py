"""Vulkan does not survive a fork, so a child gets an error where it would wait for ever."""

import sys

from harness import DIGITS, ROOT, convert, execute

SCRIPT = """
import os, signal, sys
import kiln, numpy as np

def in_child(action):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        action()
        sys.exit(0)  # frees every handle, and runs the driver's own handlers
    assert os.waitpid(child, 0)[1] == 0

def refused():
    for use in (
        lambda: runner.run(feed),
        lambda: runner.execute_async(feed, {}).wait(),
        runner.reset_state,
        array.numpy,
        kiln.Device,
    ):
        try:
            use()
        except kiln.KilnError as error:
            print(error, flush=True)

feed = {"image": np.zeros((1, 1, 8, 8), np.float32)}
kiln._api.library()
in_child(lambda: kiln.Runner(sys.argv[1]).run(feed))
runner, array = kiln.Runner(sys.argv[1]), kiln.Device().zeros(3)
before = {}
runner.execute_async(feed, before).wait()
in_child(refused)
assert (runner.run(feed)[1] == before["probabilities"]).all()
"""


def test_a_forked_child_is_refused_and_exits(tmp_path):
    bundle = convert(DIGITS / "model.onnx", tmp_path)[1]
    variables = {
        "PYTHONPATH": str(ROOT / "python"),
        "KILN_RUNTIME_LIBRARY": str(ROOT / "build/lib/libkiln_runtime.so"),
        # The validation layer's own destructors crash in a forked child.
        "VK_INSTANCE_LAYERS": "",
    }
    said = execute("-c", SCRIPT, bundle, program=sys.executable, env=variables).out
    assert said.count("forked after a device was opened") == 5
