"""A decoder's cache is written in place, and the commands of one token serve the next."""

import threading
import time

import kiln as aot
import numpy as np
import onnx
import pytest
from decoders import PASTS, SPELLINGS, VOCABULARY, Reference, decoder, feed
from harness import (
    TARGETS,
    assert_same,
    convert,
    infer_outputs,
    inspect,
    kiln,
    normal,
    refusal,
    run_onnxruntime,
    save_inputs,
)

GROWING = [name for name in SPELLINGS if name != "TensorScatter"]


def tokens(*shape):
    return np.random.default_rng(shape).integers(0, VOCABULARY, shape)


def load(spelling, folder, device, *flags, target=TARGETS[0]):
    return aot.Runner(
        convert(decoder(spelling), folder, "--state", "auto", *flags, target=target)[1], device=device
    )


def check_step(runner, truth, ids):
    inputs, logits = truth.step(ids)
    assert_same(runner.run(inputs), [logits], atol=1e-3)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_tokens_replay(spelling, target, device, tmp_path):
    runner, truth = load(spelling, tmp_path, device, target=target), Reference(spelling)
    check_step(runner, truth, tokens(1, 230))
    for token in tokens(330):
        check_step(runner, truth, [token])
    assert runner.recording_count <= 10
    check_step(runner, truth, tokens(1, 3))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_token_writes_none_of_the_old_cache(spelling, tmp_path):
    _, bundle = convert(decoder(spelling), tmp_path, "--state", "auto")
    sizes = ["b=1", "new=1", "all=801", *(["past=800"] if spelling in GROWING else [])]
    one_cache = 2 * 800 * 16 * 4
    assert inspect(bundle, *(f"--size={size}" for size in sizes))["activation_bytes"] < one_cache / 2


@pytest.mark.parametrize("spelling", GROWING)
def test_a_state_is_read_cut_back_and_written(spelling, device, tmp_path):
    runner, truth = load(spelling, tmp_path, device), Reference(spelling, batch=2)
    assert runner.read_state() == {}
    check_step(runner, truth, tokens(2, 5))
    saved, truth_then = runner.read_state(), dict(truth.cache)
    assert list(saved) == PASTS
    assert_same(list(saved.values()), list(truth.cache.values()))
    for column in tokens(6, 2, 1):
        check_step(runner, truth, column)

    runner.truncate_state(7)
    truth.cache, truth.length = {name: value[:, :, :7].copy() for name, value in truth.cache.items()}, 7
    for column in tokens(3, 2, 1):
        check_step(runner, truth, column)
    assert_same(list(runner.read_state().values()), list(truth.cache.values()))

    runner.write_state(saved)
    truth.cache, truth.length = truth_then, 5
    check_step(runner, truth, tokens(2, 1))


def test_a_state_that_does_not_fit_is_refused_and_nothing_is_lost(device, tmp_path):
    runner, truth = load("Concat", tmp_path, device), Reference("Concat")
    check_step(runner, truth, tokens(1, 5))
    with pytest.raises(aot.KilnError, match="give a length from 0 to 5"):
        runner.truncate_state(6)
    with pytest.raises(aot.KilnError, match=r"past_key_values\.0\.value"):
        runner.write_state({PASTS[0]: normal(1, 2, 3, 16), PASTS[1]: normal(1, 2, 3, 15)})
    with pytest.raises(aot.KilnError, match=r"past_key_values\.0\.value"):
        runner.write_state({PASTS[0]: normal(1, 2, 3, 16)})
    check_step(runner, truth, tokens(1, 1))


@pytest.mark.parametrize("target", TARGETS)
def test_a_branch_keeps_its_cross_attention_cache(target, device, tmp_path):
    """As in optimum's merged decoders, the branch for later tokens gives an empty tensor for that cache."""
    model = infer_outputs(
        "float[b,n,4] x, float[b,m,4] audio, bool[1] later, float[b,p,4] own, float[b,q,4] cross",
        """y, y1, y2 = If(later) <
            then_branch = cached () => (float[] a, float[] grown, float[] kept) {
                grown = Concat<axis=1>(own, x)  kept = Identity(empty)  s = ReduceSum(grown, one)
                t = ReduceMax(cross, one)  a = Mul(s, t) },
            else_branch = first () => (float[] c, float[] fresh, float[] heard) {
                fresh = Neg(x)  heard = Tanh(audio)  u = ReduceSum(fresh, one)  v = ReduceMax(heard, one)
                c = Mul(u, v) }>""",
        one=[1],
        empty=np.zeros((0, 1, 4), np.float32),
    )
    runner = aot.Runner(
        convert(model, tmp_path, "--state", "own=y1", "cross=y2", target=target)[1], device=device
    )
    state = {"own": normal(1, 0, 4), "cross": normal(1, 0, 4)}
    for step in range(30):
        # A second recording starts again without a reset.
        is_first = step % 25 == 0
        audio = normal(1, 9 + step // 25, 4)
        inputs = {
            "x": normal(1, 1 + 2 * is_first, 4, scale=1 + step),
            "audio": audio,
            "later": [not is_first],
        }
        expected, state["own"], cross = run_onnxruntime(model, inputs | state)
        state["cross"] = cross if is_first else state["cross"]
        assert_same(runner.run(inputs), [expected], atol=1e-3)
    assert_same(list(runner.read_state().values()), list(state.values()))


def test_bench_repeats_a_step_whose_mask_covers_the_cache(tmp_path):
    _, bundle = convert(decoder("GroupQueryAttention"), tmp_path, "--state", "auto")
    inputs = save_inputs(tmp_path / "inputs", feed(tokens(1, 5), 0))
    assert "median" in kiln("bench", bundle, "--input_dir", inputs, "--iterations=3").out


def test_wildcards_pair_states(tmp_path):
    _, bundle = convert(decoder("Concat"), tmp_path, "--state", "past_key_values.*.*=present.*.*")
    assert [port["name"] for port in inspect(bundle)["outputs"]] == ["logits"]
    complaint = refusal(decoder("Concat"), tmp_path, "--export_bundle", "--state", "past*=next*", code=2)
    assert "pairs no input with an output" in complaint
    assert "'present.0.key'" in complaint


@pytest.mark.parametrize("spelling", ["Concat", "GroupQueryAttention"])
def test_only_the_last_position_is_computed(spelling, device, tmp_path):
    runner, truth = (
        load(spelling, tmp_path, device, "--last_position", "logits"),
        Reference(spelling, batch=2),
    )
    for ids in (tokens(2, 9), tokens(2, 1)):
        inputs, logits = truth.step(ids)
        assert_same(runner.run(inputs), [logits[:, -1:]], atol=1e-3)
    (logits,) = (
        port for port in onnx.load(tmp_path / TARGETS[0] / "model.onnx").graph.output if port.name == "logits"
    )
    assert logits.type.tensor_type.shape.dim[1].dim_value == 1
    assert "Did you mean 'logits'?" in refusal(
        decoder(spelling), tmp_path, "--last_position", "logit", code=2
    )


def test_a_run_is_cancelled_from_another_thread(device, tmp_path):
    body = """y = Loop(n, yes, x) <body = trip (int64 i, bool goes, float[4] a) => (bool still, float[4] b) {
        b = Cos(a)  top = ReduceMax<keepdims=0>(b)  still = Less(top, two) }>"""
    model = infer_outputs("float[4] x, int64 n", body, yes=True, two=np.float32(2))
    runner = aot.Runner(convert(model, tmp_path)[1], device=device)
    is_over = threading.Event()

    def keep_cancelling():
        while not is_over.is_set():
            runner.cancel()
            time.sleep(0.01)

    (canceller := threading.Thread(target=keep_cancelling)).start()
    try:
        with pytest.raises(aot.KilnError, match="cancelled") as raised:
            runner.run({"x": normal(4), "n": 2**62})
    finally:
        is_over.set()
        canceller.join()
    assert raised.value.status == 6
    assert_same(runner.run({"x": normal(4), "n": 1}), [np.cos(normal(4))])
