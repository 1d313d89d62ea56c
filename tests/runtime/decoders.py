"""Tiny decoders, with each of the usual spellings of a cache. Their ports are named as optimum names them."""

import numpy as np
from harness import infer_outputs, normal, reference

VOCABULARY = 50
PASTS = ["past_key_values.0.key", "past_key_values.0.value"]

WEIGHTS = {
    "words": normal(VOCABULARY, 32),
    "places": normal(900, 32, scale=0.5),
    "wq": normal(32, 32, scale=0.3),
    "wk": normal(32, 32, scale=0.31),
    "wv": normal(32, 32, scale=0.32),
    "head": normal(32, VOCABULARY, scale=0.4),
    "heads": [0, 0, 2, 16],
    "flat": [0, 0, 32],
    "one": 1,
    "ones": [1],
    "zero": 0,
    "minus": np.float32(-1e4),
    "nothing": np.float32(0),
}
EMBED = """e = Gather(words, input_ids)  at = Gather(places, position_ids)  x = Add(e, at)
    q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)"""
SPLIT = " ".join(f"{x}3 = Reshape({x}, heads)  {x}4 = Transpose<perm=[0,2,1,3]>({x}3)" for x in "qkv")
JOIN = "m = Transpose<perm=[0,2,1,3]>(mixed)  o = Reshape(m, flat)"
# A query sees the keys up to its own position.
MASK = """size = Shape<start=2, end=3>(y1)  n = Squeeze(size)  slots = Range(zero, n, one)
    own = Unsqueeze(position_ids, last)  seen = LessOrEqual(slots, own)  sees = Unsqueeze(seen, ones)
    bias = Where(sees, nothing, minus)"""
ATTEND = f"""{MASK}  t = Transpose<perm=[0,1,3,2]>(y1)  s = MatMul(q4, t)  masked = Add(s, bias)
    w = Softmax(masked)  mixed = MatMul(w, y2)  {JOIN}"""
SPELLINGS = {
    "Concat": f"{SPLIT}  y1 = Concat<axis=2>(pk, k4)  y2 = Concat<axis=2>(pv, v4)  {ATTEND}",
    "Attention": f'{SPLIT}  mixed, y1, y2 = Attention<is_causal=1>(q4, k4, v4, "", pk, pv)  {JOIN}',
    "GroupQueryAttention": """count = ReduceSum<keepdims=0>(attention_mask, ones)  before = Sub(count, one)
        ends = Cast<to=6>(before)  size = Shape(attention_mask)  n = Gather(size, one)  total = Cast<to=6>(n)
        o, y1, y2 = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=2>(q, k, v, pk, pv, ends, total)""",
    "TensorScatter": f"""{SPLIT}  start = Gather<axis=1>(position_ids, zero)
        y1 = TensorScatter(pk, k4, start)  y2 = TensorScatter(pv, v4, start)  {ATTEND}""",
}


def decoder(spelling):
    cache = f"float[b,2,{900 if spelling == 'TensorScatter' else 'past'},16]"
    model = infer_outputs(
        f"int64[b,new] input_ids, int64[b,all] attention_mask, int64[b,new] position_ids, {cache} pk, {cache} pv",
        f"{EMBED}  {SPELLINGS[spelling]}  r = Add(x, o)  y = MatMul(r, head)",
        24,
        last=[-1],
        **WEIGHTS,
    )
    names = {"pk": PASTS[0], "pv": PASTS[1], "y": "logits", "y1": "present.0.key", "y2": "present.0.value"}
    for port in [*model.graph.input, *model.graph.output]:
        port.name = names.get(port.name, port.name)
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    return model


def feed(ids, past):
    ids = np.atleast_2d(ids)
    batch, new = ids.shape
    positions = np.tile(np.arange(past, past + new), (batch, 1))
    return {
        "input_ids": ids,
        "attention_mask": np.ones((batch, past + new), np.int64),
        "position_ids": positions,
    }


class Reference:
    """Runs a decoder in onnxruntime, and carries its cache."""

    def __init__(self, spelling, batch=1):
        self.run = reference(decoder(spelling))
        empty = np.zeros((batch, 2, 900 if spelling == "TensorScatter" else 0, 16), np.float32)
        self.cache, self.length = dict.fromkeys(PASTS, empty), 0

    def step(self, ids):
        """Returns the inputs of this step, and its logits."""
        inputs = feed(ids, self.length)
        *cache, logits = self.run(inputs | self.cache)
        self.cache = dict(zip(PASTS, cache, strict=True))
        self.length += inputs["input_ids"].shape[1]
        return inputs, logits
