"""lavapipe's workers are kept on separate processors, and no other thread is touched."""

import json
import os
import sys

import pytest
from harness import LAVAPIPE, ROOT, execute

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

pytestmark = pytest.mark.skipif(len(PROCESSORS) < 2, reason="there is only one processor")


def narrowed_affinities(processors, **variables):
    variables |= {
        "PYTHONPATH": str(ROOT / "python"),
        "KILN_RUNTIME_LIBRARY": str(ROOT / "build/lib/libkiln_runtime.so"),
        "VK_DRIVER_FILES": str(LAVAPIPE),
        "LP_NUM_THREADS": "2",
    }
    printed = execute("-c", PROGRAM, json.dumps(processors), program=sys.executable, env=variables).out
    return sorted(affinity for affinity in json.loads(printed) if affinity != processors)


def test_each_worker_gets_its_own_processor():
    assert narrowed_affinities(PROCESSORS) == [[each] for each in PROCESSORS]


def test_workers_stay_within_the_affinity_of_the_process():
    assert narrowed_affinities(PROCESSORS[1:]) == []


def test_it_can_be_turned_off():
    assert narrowed_affinities(PROCESSORS, KILN_NO_THREAD_PINNING="1") == []
