"""kiln.generate, against a loop over onnxruntime and against the distributions that it should draw from."""

import kiln as aot
import numpy as np
import pytest
from decoders import Reference, decoder
from harness import convert
from kiln.generation import Sampler

PROMPT = [3, 14, 15, 9]


@pytest.fixture
def runner(device, tmp_path):
    flags = ["--state", "auto", "--last_position", "logits"]
    return aot.Runner(convert(decoder("GroupQueryAttention"), tmp_path, *flags)[1], device=device)


def test_greedy_tokens_are_onnxruntimes(runner):
    truth, expected, ids = Reference("GroupQueryAttention"), [], PROMPT
    for _ in range(12):
        ids = [int(truth.step(ids)[1][0, -1].argmax())]
        expected += ids
    assert list(aot.generate(runner, PROMPT, 12)) == expected
    assert list(aot.generate(runner, np.array([PROMPT]), 12, top_k=1)) == expected
    assert (
        list(aot.generate(runner, PROMPT, None, stop_tokens=[expected[5]]))
        == expected[: expected.index(expected[5])]
    )


def test_a_seed_repeats_a_sample(runner):
    first, again, other = (
        list(aot.generate(runner, PROMPT, 20, temperature=9, seed=seed)) for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "shares"),
    [
        (1, None, 1, [1, 4, 2, 3]),
        (0.5, None, 1, [1, 16, 4, 9]),
        (1, 3, 1, [0, 4, 2, 3]),
        (1, None, 0.6, [0, 4, 0, 3]),
    ],
)
def test_sampling(temperature, top_k, top_p, shares):
    sampler = Sampler(temperature, top_k, top_p, np.random.default_rng(0))
    draws = [sampler.choose(np.log(np.float32([1, 4, 2, 3]))) for _ in range(4000)]
    np.testing.assert_allclose(
        np.bincount(draws, minlength=4) / 4000, np.divide(shares, sum(shares)), rtol=0.2
    )


def test_wrong_calls_say_what_to_do(runner, device, tmp_path):
    with pytest.raises(aot.KilnError, match="one or more token ids"):
        aot.generate(runner, "text")
    with pytest.raises(aot.KilnError, match="top_p is 0"):
        aot.generate(runner, PROMPT, top_p=0)
    with pytest.raises(aot.KilnError, match="--state auto"):
        aot.generate(aot.Runner(convert(decoder("Concat"), tmp_path)[1], device=device), PROMPT)
