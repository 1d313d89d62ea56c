"""Every schedule that a cost model or --tune may choose, on lavapipe under the hostile driver."""

import json

import pytest
from harness import kiln


@pytest.mark.parametrize("target", ["cpu", "desktop"])
def test_every_candidate_of_every_schedule(target):
    report = json.loads(kiln("selftest", "--all_candidates", "--json", "--target", target, code=None).out)
    assert [test for test in report["tests"] if test["failure"]] == []
    assert len(report["tests"]) > 100
