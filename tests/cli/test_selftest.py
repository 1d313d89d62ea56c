"""`kiln selftest`, over the hostile driver."""

import json

import pytest
from harness import kiln


@pytest.mark.parametrize("target", ["cpu", "desktop"])
def test_every_schedule_gives_the_hosts_answers(target):
    report = json.loads(kiln("selftest", "--json", "--target", target, code=None).out)
    assert [test for test in report["tests"] if test["failure"]] == []
    used = {word.strip(",") for test in report["tests"] for word in test["schedule"].split()}
    assert used >= {"map", "scatter", "register_tiles", "row_reduction", "attention"}
    assert target == "cpu" or used >= {"shared_tiles", "matrix_vector", "attention_tiles"}
