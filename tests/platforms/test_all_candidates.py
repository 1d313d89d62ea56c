"""Every schedule that a cost model or --tune may choose, on lavapipe under the hostile driver.

lavapipe takes seconds to compile each kernel with cooperative matrices, so `desktop` takes about 20 minutes until
Mesa has cached them.
"""

import pytest
from harness import kiln


@pytest.mark.parametrize("target", ["cpu", "desktop"])
def test_every_candidate_of_every_schedule(target):
    report = kiln("selftest", "--all_candidates", "--target", target, code=None)
    results = report.out.splitlines()[2:-1]
    assert [line for line in results if not line.startswith("ok")] == []
    assert len(results) > 100
    assert report.code == 0
