"""lavapipe's workers are kept on separate processors, and no other thread is touched."""

import json
import os
import sys
from pathlib import Path

import pytest
from harness import LAVAPIPE, ROOT, convert, execute, infer_outputs, normal

PROCESSORS = sorted(os.sched_getaffinity(0))[:2]
PROGRAM = """
import json, os, sys, threading, time
import kiln
os.sched_setaffinity(0, json.loads(sys.argv[1]))
threading.Thread(target=time.sleep, args=[60], daemon=True).start()
before = set(os.listdir("/proc/self/task"))
allowed = {thread: os.sched_getaffinity(int(thread)) for thread in before}
name = open("/proc/thread-self/comm").read()
device = kiln.Device()
assert name == open("/proc/thread-self/comm").read()
assert allowed == {thread: os.sched_getaffinity(int(thread)) for thread in before}
# Mesa lets the threads of its disk cache run anywhere.
new = [each for each in set(os.listdir("/proc/self/task")) - before if "$" not in open(f"/proc/self/task/{each}/comm").read()]
print(json.dumps([sorted(os.sched_getaffinity(int(each))) for each in new]))
"""
BESIDE_BUSY_THREADS = """
import hashlib, json, os, sys, threading, time
import kiln, numpy
os.sched_setaffinity(0, json.loads(sys.argv[1]))
runner = kiln.Runner(sys.argv[2])
workers = [each for each in map(int, os.listdir("/proc/self/task")) if len(os.sched_getaffinity(each)) == 1]
for _ in range(4):
    threading.Thread(target=hashlib.pbkdf2_hmac, args=["sha256", b"", b"", 2**31 - 1], daemon=True).start()
history, end = [], time.monotonic() + 60
while len(history) < 3 and time.monotonic() < end:
    counts = [len(os.sched_getaffinity(each)) for each in workers]
    if [counts] != history[-1:]:
        history.append(counts)
    runner.run({"x": numpy.ones((256, 256), "f")})
print(json.dumps(history), flush=True)
os._exit(0)
"""

pytestmark = pytest.mark.skipif(len(PROCESSORS) < 2, reason="there is only one processor")


def run_program(program, processors, *arguments, **variables):
    variables |= {
        "PYTHONPATH": str(ROOT / "python"),
        "KILN_RUNTIME_LIBRARY": str(ROOT / "build/lib/libkiln_runtime.so"),
        "VK_DRIVER_FILES": str(LAVAPIPE),
        "LP_NUM_THREADS": "2",
    }
    words = ["-c", program, json.dumps(processors), *arguments]
    return json.loads(execute(*words, program=sys.executable, env=variables).out)


def narrowed_affinities(processors, **variables):
    return sorted(
        affinity for affinity in run_program(PROGRAM, processors, **variables) if affinity != processors
    )


def test_each_worker_gets_its_own_processor():
    assert narrowed_affinities(PROCESSORS) == [[each] for each in PROCESSORS]


def test_workers_stay_within_the_affinity_of_the_process():
    assert narrowed_affinities(PROCESSORS[1:]) == []


def test_it_can_be_turned_off():
    assert narrowed_affinities(PROCESSORS, KILN_NO_THREAD_PINNING="1") == []


@pytest.mark.skipif(
    not Path("/proc/self/schedstat").exists(), reason="the kernel does not count waiting time"
)
def test_workers_are_let_go_while_other_work_wants_their_processors(tmp_path):
    model = infer_outputs("float[256,256] x", "y = MatMul(x, w)", w=normal(256, 256))
    _, bundle = convert(model, tmp_path, target="cpu")
    assert run_program(BESIDE_BUSY_THREADS, PROCESSORS, bundle) == [[1, 1], [2, 2], [1, 1]]
