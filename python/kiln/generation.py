"""Text generation with a decoder that keeps its cache on the device."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kiln._api import Array, KilnError
from kiln._objects import Parameter, PathLike
from kiln.runtime import Runner

# What the usual inputs of a decoder hold, given how many tokens are in its cache and how many are new.
SUPPLIERS: dict[str, Callable[[int, int], Array]] = {
    "attention_mask": lambda past, new: np.ones(past + new),
    "position_ids": lambda past, new: np.arange(past, past + new),
    "cache_position": lambda past, new: np.arange(past, past + new),
    "token_type_ids": lambda _, new: np.zeros(new),
    "use_cache_branch": lambda past, _: np.array([past > 0]),
}


@dataclass(frozen=True)
class Sampler:
    temperature: float
    top_k: int | None
    top_p: float
    random: np.random.Generator

    def __post_init__(self) -> None:
        if not self.temperature >= 0:
            raise KilnError(2, f"temperature is {self.temperature}; give 0 for the likeliest token, or more")
        if self.top_k is not None and self.top_k < 1:
            raise KilnError(2, f"top_k is {self.top_k}; give 1 or more, or None for all tokens")
        if not 0 < self.top_p <= 1:
            raise KilnError(2, f"top_p is {self.top_p}; give a share above 0 and up to 1")

    def choose(self, logits: Array) -> int:
        best = int(logits.argmax())
        if not np.isfinite(logits[best]):
            raise KilnError(
                3, f"the largest logit is {logits[best]}; convert the model with --check to see why"
            )
        if self.temperature == 0:
            return best
        tokens = np.arange(logits.size)
        if self.top_k is not None and self.top_k < logits.size:
            tokens = np.argpartition(-logits, self.top_k - 1)[: self.top_k]
        weights = np.exp((logits[tokens].astype(np.float64) - float(logits[best])) / self.temperature)
        if self.top_p < 1:
            order = np.argsort(-weights, kind="stable")
            kept = order[: np.searchsorted(weights[order].cumsum(), self.top_p * weights.sum()) + 1]
            tokens, weights = tokens[kept], weights[kept]
        return int(self.random.choice(tokens, p=weights / weights.sum()))


def shaped_for(parameter: Parameter, values: ArrayLike) -> Array:
    return np.asarray(values, parameter.dtype).reshape((1,) * (len(parameter.shape) - 1) + (-1,))


def find_token_input(parameters: list[Parameter]) -> Parameter:
    others = [each for each in parameters if each.name not in SUPPLIERS and not each.is_optional]
    if len(others) == 1 and others[0].dtype.kind in "iu":
        return others[0]
    raise KilnError(
        2,
        f"generate fills one input with the tokens, but is left with {[each.name for each in others][:5]}; "
        "convert the model with --state auto, and give any other inputs in `inputs`",
    )


def generate(
    model: Runner | PathLike | bytes,
    prompt: Sequence[int] | Array,
    max_new_tokens: int | None = 128,
    *,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float = 1,
    seed: int | None = None,
    stop_tokens: Collection[int] = (),
    inputs: Mapping[str, ArrayLike] | None = None,
    process_logits: Callable[[Array], Array] | None = None,
) -> Iterator[int]:
    """Yields the tokens that follow `prompt`, each as soon as it is known. It first resets the model's state.

    Each token is the likeliest, unless `temperature`, `top_k` or `top_p` asks for sampling. One of `stop_tokens` ends
    the text, and is not yielded. Masks and positions are supplied, and `inputs` has any others, such as an encoder's
    output. `process_logits` may change the scores before each choice, for example to forbid some tokens.
    """
    if temperature is None:
        temperature = 0 if top_k is None and top_p == 1 else 1
    sampler = Sampler(temperature, top_k, top_p, np.random.default_rng(seed))
    first = np.asarray(prompt)
    if first.size == 0 or first.dtype.kind not in "iu" or first.shape[-1:] != (first.size,):
        raise KilnError(
            2, f"the prompt is {first.dtype}{list(first.shape)}; give a list of one or more token ids"
        )
    runner = model if isinstance(model, Runner) else Runner(model)
    given = dict(inputs or {})
    parameters = [each for each in runner.get_execute_inputs() if each.name not in given]
    ids = find_token_input(parameters)
    if not runner.has_state:
        raise KilnError(2, "the model keeps no cache; export it with one, and convert it with --state auto")
    outputs = [each.name for each in runner.get_execute_outputs()]
    place = outputs.index("logits") if "logits" in outputs else 0

    def stream() -> Iterator[int]:
        runner.reset_state()
        tokens, past = first.ravel().tolist(), 0
        for _ in itertools.count() if max_new_tokens is None else range(max_new_tokens):
            feed = {
                each.name: shaped_for(each, SUPPLIERS[each.name](past, len(tokens)))
                for each in parameters
                if each.name in SUPPLIERS
            }
            logits = runner.run({**given, **feed, ids.name: shaped_for(ids, tokens)})[place]
            last = logits.reshape(-1, logits.shape[-1])[-1].astype(np.float32)
            past, tokens = (
                past + len(tokens),
                [sampler.choose(process_logits(last) if process_logits else last)],
            )
            if tokens[0] in stop_tokens:
                return
            yield tokens[0]

    return stream()
