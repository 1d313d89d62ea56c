import gc

import pytest
from in_process import validated_device


@pytest.fixture
def device(capfd):
    yield validated_device()
    gc.collect()
    printed = "".join(capfd.readouterr())
    assert "Validation" not in printed, printed
