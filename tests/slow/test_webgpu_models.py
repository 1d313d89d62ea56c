"""Real models for the target webgpu, over lavapipe."""

import pytest
from harness import WGPU_FAULTS, convert, run_bundle
from test_real_models import FEEDS, source_of
from test_stock_exports import CASES, assert_close, exact_reference

MODELS = {name: (feeds, 1e-3) for name, feeds in FEEDS.items()} | CASES


@pytest.mark.parametrize("name", MODELS)
def test_model(name, tmp_path):
    feeds, share = MODELS[name]
    bundle = convert(source_of(name), tmp_path, target="webgpu")[1]
    assert_close(
        run_bundle(bundle, feeds[-1], env=WGPU_FAULTS), exact_reference(source_of(name))(feeds[-1]), share
    )
