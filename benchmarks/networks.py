"""The benchmark's networks, built from their configurations with seeded weights, so nothing is downloaded.

`networks.py NAME FOLDER` writes one as a workload.
"""

import sys
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import torchvision
from workloads import (
    EARLY_TOKEN,
    LATE_POSITION,
    LATE_TOKEN,
    PREFILL,
    PROMPT_LENGTH,
    TIMED_TOKENS,
    Step,
    Workload,
)

IMAGE = (1, 3, 224, 224)
SENTENCE_LENGTH = 128

Tensors = dict[str, torch.Tensor]


class Function(torch.nn.Module):
    """Gives a model plain tensors in and out."""

    def __init__(self, model: torch.nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(self.model, *inputs)


@dataclass
class Network:
    module: torch.nn.Module
    inputs: Tensors
    outputs: list[str]
    dynamic_axes: dict[str, dict[int, str]] = field(default_factory=dict)
    # Most published models came from the tracing exporter, which leaves a converter the most to tidy.
    is_traced: bool = True
    empty_state: Tensors = field(default_factory=dict)
    # The case and the inputs of each step, if there is more to do than to run `inputs`.
    steps: list[tuple[str | None, Tensors]] = field(default_factory=list)

    def export(self, path: Path) -> None:
        sizes = tuple(self.dynamic_axes.get(name) for name in self.inputs)
        options: dict[str, Any] = (
            {"dynamo": False, "dynamic_axes": self.dynamic_axes, "opset_version": 17}
            if self.is_traced
            else {"dynamic_shapes": (sizes,), "external_data": False, "verbose": False}
        )
        torch.onnx.export(
            self.module,
            tuple(self.inputs.values()),
            path,
            input_names=list(self.inputs),
            output_names=self.outputs,
            **options,
        )


def wrap(model: torch.nn.Module, function: Callable[..., Any]) -> torch.nn.Module:
    # Fresh biases are zeros and fresh scales are ones, which a converter could drop. Trained ones are not.
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter += 0.05 * torch.randn_like(parameter)
    return Function(model, function).eval()


def classifier(name: str) -> Network:
    model = torchvision.models.get_model(name)
    # With untouched statistics the signal dies out or explodes, and a wrong answer could not be told.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model.train()(torch.randn(8, *IMAGE[1:]))
    return Network(model.eval(), {"input": torch.randn(IMAGE)}, ["logits"])


def vit() -> Network:
    import transformers

    model = transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000))
    return Network(
        wrap(model, lambda model, image: model(image).logits), {"input": torch.randn(IMAGE)}, ["logits"]
    )


def bert(width: int, layers: int, heads: int, *, is_dynamic: bool) -> Network:
    import transformers

    configuration = transformers.BertConfig(
        hidden_size=width, num_hidden_layers=layers, num_attention_heads=heads, intermediate_size=4 * width
    )
    model = transformers.BertModel(configuration, add_pooling_layer=False)
    shape = (1, SENTENCE_LENGTH)
    inputs = {
        "input_ids": torch.randint(configuration.vocab_size, shape),
        # Some padding, so that a runtime which ignores the mask gives a wrong answer.
        "attention_mask": (torch.arange(SENTENCE_LENGTH) < SENTENCE_LENGTH - 8).long().reshape(shape),
        "token_type_ids": torch.zeros(shape, dtype=torch.int64),
    }
    module = wrap(model, lambda model, *tensors: model(**dict(zip(inputs, tensors, strict=True)))[0])
    axes = {name: {1: "length"} for name in [*inputs, "hidden"]} if is_dynamic else {}
    return Network(module, inputs, ["hidden"], axes)


def whisper_encoder() -> Network:
    import transformers

    # The default configuration is Whisper-tiny's.
    model = transformers.WhisperModel(transformers.WhisperConfig()).encoder
    module = wrap(model, lambda model, features: model(features)[0])
    return Network(module, {"features": torch.randn(1, 80, 3000)}, ["encoded"])


def decoder() -> Network:
    """SmolLM2-135M. past_N comes in and present_N goes out, with the logits of the last token."""
    import transformers

    def step(model: Any, ids: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(ids, past_key_values=cache, use_cache=True, logits_to_keep=1).logits
        return (logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values)))

    configuration = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        max_position_embeddings=8192,
        rms_norm_eps=1e-5,
        tie_word_embeddings=True,
    )
    model = transformers.LlamaForCausalLM(configuration)
    ids = torch.randint(configuration.vocab_size, (1, 5))
    with torch.no_grad():
        past = {f"past_{i}": torch.randn(tensor.shape) for i, tensor in enumerate(step(model, ids)[1:])}
    lengths = [
        (PREFILL, PROMPT_LENGTH),
        *[(EARLY_TOKEN, 1)] * TIMED_TOKENS,
        (None, LATE_POSITION - PROMPT_LENGTH - TIMED_TOKENS),
        *[(LATE_TOKEN, 1)] * TIMED_TOKENS,
    ]
    return Network(
        wrap(model, step),
        {"ids": ids[:, :3].clone(), **past},
        ["logits", *(f"present_{i}" for i in range(len(past)))],
        {"ids": {1: "length"}, **{name: {2: "past"} for name in past}},
        is_traced=False,
        empty_state={name: tensor[:, :, :0] for name, tensor in past.items()},
        steps=[(case, {"ids": torch.randint(configuration.vocab_size, (1, n))}) for case, n in lengths],
    )


BUILDERS: dict[str, Callable[[], Network]] = {
    "vit": vit,
    "minilm": lambda: bert(384, 6, 12, is_dynamic=False),
    "minilm_dynamic": lambda: bert(384, 6, 12, is_dynamic=True),
    "whisper_encoder": whisper_encoder,
    "decoder": decoder,
    "deep_encoder": lambda: bert(64, 48, 4, is_dynamic=True),
}


def make_network(name: str) -> Network:
    """One of the above, or any classifier of torchvision's. A name such as resnet50@32 also gives a batch size."""
    torch.manual_seed(0)
    name, _, batch = name.partition("@")
    network = BUILDERS[name]() if name in BUILDERS else classifier(name)
    if batch:
        # The samples differ, so that a runtime which mixes them up gives a wrong answer.
        for key, tensor in network.inputs.items():
            network.inputs[key] = torch.cat([tensor.roll(shift, -1) for shift in range(int(batch))])
    return network


def outputs_of(module: torch.nn.Module, inputs: Iterable[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    with torch.inference_mode():
        outputs = module(*inputs)
    return outputs if isinstance(outputs, tuple) else (outputs,)


def make_workload(name: str, folder: Path) -> Workload:
    def arrays(tensors: Tensors) -> dict[str, Any]:
        return {key: tensor.numpy().copy() for key, tensor in tensors.items()}

    network = make_network(name)
    steps, state = [], list(network.empty_state.values())
    for case, inputs in network.steps or [("", network.inputs)]:
        expected, *state = outputs_of(network.module, [*inputs.values(), *state])
        steps.append(Step(case, arrays(inputs), expected.numpy()))
    example, empty_state = arrays(network.inputs), arrays(network.empty_state)
    work = Workload(name, folder, steps, example, network.dynamic_axes, empty_state, network.outputs[1:])
    network.export(work.onnx)
    return work


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    make_workload(sys.argv[1], Path(sys.argv[2])).save()
