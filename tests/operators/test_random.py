"""Random operators have the right distributions, and repeat only when they should."""

import numpy as np
import pytest
from harness import TARGETS, convert, infer_outputs, run_bundle

COUNT = 200_000
FEED = {"x": np.full(COUNT, 0.2, np.float32)}


def bundle_of(body, folder, target="cpu", **weights):
    return convert(infer_outputs("float[n] x", body, **weights), folder, target=target)[1]


@pytest.mark.parametrize("target", TARGETS)
def test_distributions(target, tmp_path):
    body = f"""y = RandomUniformLike<low=2.0, high=6.0>(x)  y1 = RandomNormal<shape=[{COUNT}], mean=1.0, scale=3.0>()
        y2 = Bernoulli(x)  y3, y4 = Dropout(x, ratio, yes)  y5 = Multinomial<sample_size={COUNT}>(logits)"""
    weights = {"ratio": np.float32(0.75), "yes": True, "logits": np.log(np.float32([[1, 6, 3]]))}
    uniform, gaussian, coins, dropped, mask, classes = run_bundle(
        bundle_of(body, tmp_path, target, **weights), FEED
    )
    np.testing.assert_allclose(np.quantile(uniform, [0, 0.25, 0.5, 1]), [2, 3, 4, 6], atol=0.02)
    np.testing.assert_allclose(np.quantile(gaussian, [0.02275, 0.5, 0.84134]), [-5, 1, 4], atol=0.08)
    np.testing.assert_allclose([coins.mean(), mask.mean()], [0.2, 0.25], atol=0.005)
    np.testing.assert_allclose(dropped, mask * 0.8, rtol=1e-6)
    np.testing.assert_allclose(np.bincount(classes[0]) / COUNT, [0.1, 0.6, 0.3], atol=0.005)
    correlations = np.corrcoef([uniform, np.roll(uniform, 1), gaussian, coins, mask])
    assert np.abs(correlations - np.eye(5)).max() < 0.01


def test_a_seed_decides_the_sequence_and_each_run_moves_on(tmp_path):
    body = "y = RandomUniformLike<seed=1.0>(x)  y1 = RandomUniformLike<seed=1.0>(x)  y2 = RandomUniformLike<seed=2.0>(x)"
    bundle = bundle_of(body, tmp_path)
    first, same, other = run_bundle(bundle, FEED)
    np.testing.assert_array_equal(first, same)
    np.testing.assert_array_equal(first, run_bundle(bundle, FEED)[0])
    assert (first == other).mean() < 0.001
    assert (first == run_bundle(bundle, FEED, after=[FEED])[0]).mean() < 0.001
