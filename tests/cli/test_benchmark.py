"""The benchmark's checks and reports, on a model too small for its times to mean anything."""

import os
import re
import signal
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from benchmark import describe_machine
from chart import draw_chart
from commands import CannotRunError, run_command
from harness import KILN, check_model, normal, parse
from latency import measure_latency
from long_graph import WIDTH, write_long_graph
from runtimes import Kiln, Onnxruntime
from tables import markdown
from workloads import Step, Workload


class Forgetful(Onnxruntime):
    name = "forgetful"

    def load(self, work, setting):
        session = super().load(work, setting)
        return replace(session, run=lambda inputs: (session.reset_state(), session.run(inputs))[1])


class Crashing(Onnxruntime):
    name = "crashing"

    def load(self, work, setting):
        os.kill(os.getpid(), signal.SIGKILL)


class Spinning(Onnxruntime):
    name = "spinning"
    spins_when_idle = True


@pytest.fixture
def machine(monkeypatch):
    for name in ("NCNN_VULKAN_DRIVER", "VK_DRIVER_FILES"):
        monkeypatch.setenv(name, os.environ.get(name, ""))  # so that it is put back
        if not os.environ[name]:
            del os.environ[name]
    return describe_machine(KILN)


def running_sum(folder):
    model = parse("""(float[length] x, float[past] before) => (float[1] y, float[total] after) {
        after = Concat<axis=0>(before, x)  y = ReduceSum(after) }""")
    onnx.save(model, folder / "model.onnx")
    ones, empty = np.ones(3, np.float32), {"before": np.zeros(0, np.float32)}
    steps = [
        Step(case, {"x": ones}, np.float32([3 * i + 3])) for i, case in enumerate(["first", None, "last"])
    ]
    axes = {"x": {0: "length"}, "before": {0: "past"}}
    return Workload("sum", folder, steps, {"x": ones, **empty}, axes, empty, ["after"])


def test_only_peers_with_right_answers_are_timed(machine, tmp_path):
    peers = [Spinning(machine), Onnxruntime(machine), Forgetful(machine), Crashing(machine)]
    records = measure_latency(running_sum(tmp_path), Kiln(machine), peers, rounds=1)
    for name in ("kiln", Onnxruntime.name, "spinning"):
        assert (list(records[name]["cases"]), records[name]["error"]) == (["first", "last"], 0)
    assert records["forgetful"] == {"reason": "a wrong answer, off by 0.67 of the largest output"}
    assert records["crashing"] == {"reason": "Killed"}

    parts = {part: {} for part in ("versions", "skipped", "export", "bundle", "scaling")}
    report = markdown(
        {"device": machine.device, "cores": 1, "pins_peers": True, "latency": {"sum": records}, **parts}
    )
    assert "| sum | crashing | cannot: `Killed` |" in report
    assert "| sum, last | onnxruntime on the CPU | defaults |" in report
    texts = list(ElementTree.fromstring(draw_chart({"sum": records})).itertext())
    assert {"sum, first", "sum, last", "spinning"} <= set(texts)
    assert sum(re.fullmatch(r"\d+\.\d\d", text) is not None for text in texts) == 4


def test_a_commands_memory_is_its_own_and_its_failure_has_a_reason(tmp_path):
    ballast = np.ones(200_000_000, np.uint8)
    cost = run_command([sys.executable, "-S", "-c", "held = b'x' * 50_000_000"], tmp_path)
    assert 50_000_000 < cost.peak_bytes < ballast.nbytes
    with pytest.raises(CannotRunError, match=r"^no such layer$"):
        run_command(
            ["sh", "-c", "echo reading; echo 'm.mlir:3: error: no such layer'; echo bye; false"], tmp_path
        )


def test_the_long_graph_is_a_real_model(tmp_path):
    write_long_graph(200, tmp_path / "long.onnx")
    model = onnx.load(tmp_path / "long.onnx")
    assert 200 <= len(model.graph.node) < 300
    check_model(model, tmp_path, {"x": normal(5, WIDTH), "mask": normal(5)}, targets=["desktop"])
