"""For a decoder's token, a GPU's matmuls compute their own norms and gates."""

import json

import kiln as aot
import numpy as np
import pytest
from harness import TARGETS, assert_same, convert, infer_outputs, inspect, kiln, normal, reference

GPUS = [target for target in ("desktop", "mobile", "portable") if target in TARGETS or "desktop" in TARGETS]
WIDTH, HIDDEN = 160, 204

NORMS = {
    "rms": "{0} = RMSNormalization({1}, gain)",
    "layer": "{0} = LayerNormalization({1}, gain, bias)",
}
GATES = {
    "apart": "g = MatMul(n2, gate)  u = MatMul(n2, up)",
    "together": "gu = MatMul(n2, both)  g, u = Split<axis=-1, num_outputs=2>(gu)",
}


def layer(norm="rms", gate="apart"):
    """A layer of Llama, with widths that no tile divides."""
    split = " ".join(f"{x}3 = Reshape({x}, heads)  {x}4 = Transpose<perm=[0,2,1,3]>({x}3)" for x in "qkv")
    body = f"""{NORMS[norm].format("n1", "x")}  q = MatMul(n1, wq)  k = MatMul(n1, wk)  v = MatMul(n1, wv)  {split}
        qr = RotaryEmbedding(q4, cos, sin, positions)  kr = RotaryEmbedding(k4, cos, sin, positions)
        mixed, y1, y2 = Attention<is_causal=1>(qr, kr, v4, "", pk, pv)
        m = Transpose<perm=[0,2,1,3]>(mixed)  flat = Reshape(m, rows)  o = MatMul(flat, wo)  h = Add(x, o)
        {NORMS[norm].format("n2", "h")}  {GATES[gate]}
        s = Sigmoid(g)  swish = Mul(g, s)  gated = Mul(swish, u)  d = MatMul(gated, down)  y = Add(h, d)"""
    shapes = {"wq": (WIDTH, 128), "wk": (WIDTH, 64), "wv": (WIDTH, 64), "wo": (128, WIDTH)}
    shapes |= {"gate": (WIDTH, HIDDEN), "up": (WIDTH, HIDDEN), "both": (WIDTH, 2 * HIDDEN)}
    shapes |= {"down": (HIDDEN, WIDTH)}
    angles = np.outer(np.arange(700, dtype=np.float32), 0.7 ** np.arange(16, dtype=np.float32))
    return infer_outputs(
        f"float[b,new,{WIDTH}] x, int64[b,new] positions, float[b,2,past,32] pk, float[b,2,past,32] pv",
        body,
        23,
        **{
            name: normal(*shape, scale=0.08 + index / 1000)
            for index, (name, shape) in enumerate(shapes.items())
        },
        gain=1 + normal(WIDTH, scale=0.2),
        bias=normal(WIDTH, scale=0.1),
        cos=np.cos(angles),
        sin=np.sin(angles),
        heads=[0, 0, -1, 32],
        rows=[0, 0, 128],
    )


def convert_layer(model, folder, *flags, target="desktop"):
    return convert(model, folder, "--state", "pk=y1", "pv=y2", *flags, target=target)


def check_steps(runner, run, batch, lengths, **tolerances):
    runner.reset_state()
    cache, past = dict.fromkeys(["pk", "pv"], normal(batch, 2, 0, 32)), 0
    for new in lengths:
        positions = np.tile(np.arange(past, past + new), (batch, 1))
        inputs = {"x": 0.5 + normal(batch, new, WIDTH, scale=1 + past / 100), "positions": positions}
        cache["pk"], cache["pv"], expected = run(inputs | cache)
        assert_same(runner.run(inputs), [expected], **tolerances)
        past += new


@pytest.mark.parametrize("target", GPUS)
@pytest.mark.parametrize(("norm", "gate"), [("rms", "apart"), ("layer", "together")])
def test_few_rows_and_many_give_onnxruntimes_answers(norm, gate, target, device, tmp_path):
    model = layer(norm, gate)
    runner = aot.Runner(convert_layer(model, tmp_path, target=target)[1], device=device)
    check_steps(runner, reference(model), 1, [9, 1, 1, 4, 5, 520, 1, 2], atol=1e-4)
    check_steps(runner, reference(model), 3, [1, 2, 1], atol=1e-4)


@pytest.mark.skipif("desktop" not in TARGETS, reason="the driver cannot run this target")
@pytest.mark.parametrize(
    ("flags", "tolerance"),
    [
        (["--precision", "int4_weight"], 1e-4),
        (["--precision", "int8_weight"], 1e-4),
        (["--input_shape", "x=1,1,160", "positions=1,1", "pk=1,2,-1,32", "pv=1,2,-1,32"], 1e-4),
        (["--precision", "fp16"], 2e-2),
    ],
)
def test_other_formats_and_a_static_token(flags, tolerance, device, tmp_path):
    export, bundle = convert_layer(layer(), tmp_path, *flags)
    lengths = [1, 1, 1] if "--input_shape" in flags else [9, 1, 2]
    check_steps(aot.Runner(bundle, device=device), reference(export), 1, lengths, atol=tolerance)


@pytest.mark.parametrize("gate", GATES)
def test_a_token_takes_eight_dispatches_and_no_more_weights(gate, tmp_path):
    model = layer(gate=gate)
    _, bundle = convert_layer(model, tmp_path)

    def count(new):
        kernels = inspect(bundle, "--size=b=1", f"--size=new={new}", "--size=past=100")["kernels"]
        return sum(kernel["dispatches"] for kernel in kernels)

    assert (count(1), count(5)) == (8, 12)
    without_state = convert(model, tmp_path, target="mobile")[1]
    assert inspect(bundle)["weight_bytes"] <= inspect(without_state)["weight_bytes"]


@pytest.mark.skipif("desktop" not in TARGETS, reason="the driver cannot run this target")
def test_a_profile_lists_only_the_dispatches_that_ran(tmp_path):
    report = kiln("bench", convert_layer(layer(), tmp_path)[1], "--profile", "--json", "--iterations=2").out
    steps = json.loads(report)["profile"]
    assert [step["operations"] > 0 for step in steps if step["kernel"] is not None] == [True] * 8
