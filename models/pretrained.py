"""Pretrained models from transformers, with plain tensors in and out so that they can be exported."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

Sizes = dict[int, str] | None


class Function(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(self.model, *inputs)


def export(
    path: Path, module: Function, inputs: dict[str, tuple[torch.Tensor, Sizes]], outputs: list[str]
) -> None:
    examples, sizes = zip(*inputs.values(), strict=True)
    torch.onnx.export(
        module.eval(),
        examples,
        path,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_shapes=(sizes,),
        verbose=False,
    )


def tokens(name: str, length: int) -> tuple[torch.Tensor, Sizes]:
    return torch.arange(length).reshape(1, length), {1: name}


def vit(path: Path) -> None:
    model = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    module = Function(model, lambda model, image: model(image).logits)
    export(path, module, {"input": (torch.zeros(1, 3, 224, 224), None)}, ["logits"])


def detr(path: Path) -> None:
    model = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    module = Function(model, lambda model, image: model(image)[:2])
    export(path, module, {"input": (torch.zeros(1, 3, 320, 416), None)}, ["logits", "boxes"])


def decoder(repository: str, path: Path) -> None:
    """With a cache: past_N comes in, and present_N goes out."""

    def step(model: Any, ids: torch.Tensor, *past: torch.Tensor) -> list[torch.Tensor]:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(ids, past_key_values=cache, use_cache=True).logits
        return [logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))]

    model = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    example = step(model, tokens("length", 5)[0])[1:]
    past = {f"past_{i}": (torch.zeros_like(tensor), {2: "past"}) for i, tensor in enumerate(example)}
    outputs = ["logits", *(f"present_{i}" for i in range(len(past)))]
    export(path, Function(model, step), {"ids": tokens("length", 3), **past}, outputs)


def t5(path: Path) -> None:
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        "google-t5/t5-small", attn_implementation="eager"
    )
    module = Function(
        model, lambda model, source, ids: model(source, decoder_input_ids=ids, use_cache=False).logits
    )
    export(path, module, {"source": tokens("source_length", 7), "ids": tokens("length", 3)}, ["logits"])


def whisper() -> Any:
    return transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny")


def whisper_encoder(path: Path) -> None:
    module = Function(whisper().model.encoder, lambda model, features: model(features)[0])
    export(path, module, {"features": (torch.zeros(1, 80, 3000), None)}, ["encoded"])


def whisper_decoder(path: Path) -> None:
    def step(model: Any, encoded: torch.Tensor, ids: torch.Tensor) -> Any:
        return model.proj_out(model.model.decoder(ids, encoder_hidden_states=encoded, use_cache=False)[0])

    inputs = {"encoded": (torch.zeros(1, 1500, 384), None), "ids": tokens("length", 3)}
    export(path, Function(whisper(), step), inputs, ["logits"])
