"""Downloads or exports the real models into models/zoo, which git ignores."""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import huggingface_hub
import pretrained
import timm
import torch
import torchvision
import transformers

FOLDER = Path(__file__).resolve().parent / "zoo"
IMAGE = (1, 3, 224, 224)


def resnet50() -> torch.nn.Module:
    return timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True)


def calibrated(make: Callable[[], torch.nn.Module]) -> Callable[[], torch.nn.Module]:
    """An architecture with seeded weights, for those whose trained ones are on no model hub."""

    def build() -> torch.nn.Module:
        torch.manual_seed(0)
        model = make()
        # With untouched statistics the signal dies out, and outputs would be near zero whatever the input.
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = None
        with torch.no_grad():
            model.train()(torch.randn(4, *IMAGE[1:]))
        return model

    return build


def from_torchvision(name: str) -> Callable[[], torch.nn.Module]:
    return calibrated(lambda: torchvision.models.get_model(name))


def from_timm(name: str) -> Callable[[], torch.nn.Module]:
    return calibrated(lambda: timm.create_model(name))


class Encoder(torch.nn.Module):
    """Two seeded layers of one of transformers' architectures."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        sizes = {"hidden_size": 128, "num_attention_heads": 4, "num_hidden_layers": 2, "vocab_size": 30522}
        extras = {"intermediate_size": 256, "num_key_value_heads": 2, "use_cache": False}
        torch.manual_seed(0)
        self.model = transformers.AutoModel.from_config(
            transformers.AutoConfig.for_model(kind, **sizes, **extras)
        )

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        hidden: torch.Tensor = self.model(input_ids=input_ids, attention_mask=attention_mask)[0]
        return hidden


def from_transformers(kind: str) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        example = (torch.arange(32).reshape(2, 16), torch.ones(2, 16, dtype=torch.int64))
        sizes = {0: "batch", 1: "length"}
        names = ["input_ids", "attention_mask"]
        torch.onnx.export(
            Encoder(kind).eval(),
            example,
            path,
            input_names=names,
            dynamic_shapes=[sizes, sizes],
            verbose=False,
        )

    return write


def exporting(
    make: Callable[[], torch.nn.Module], *, dynamo: bool, any_size: bool = False
) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        example = (torch.zeros(IMAGE),)
        torch.onnx.export(
            make().eval(),
            example,
            path,
            input_names=["input"],
            output_names=["logits"],
            dynamo=dynamo,
            dynamic_axes={"input": {0: "batch", 2: "height", 3: "width"}} if any_size else None,
            verbose=False,
        )

    return write


def downloading(repository: str, name: str) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        shutil.copyfile(huggingface_hub.hf_hub_download(repository, name), path)

    return write


MODELS: dict[str, Callable[[Path], None]] = {
    "resnet50": exporting(resnet50, dynamo=True),
    "resnet50_torchscript": exporting(resnet50, dynamo=False),
    "resnet50_dynamic": exporting(resnet50, dynamo=False, any_size=True),
    "mobilenet_v2": exporting(from_torchvision("mobilenet_v2"), dynamo=True),
    "mobilenet_v2_torchscript": exporting(from_torchvision("mobilenet_v2"), dynamo=False),
    "minilm": downloading("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_quantized": downloading("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "densenet121": exporting(from_torchvision("densenet121"), dynamo=False),
    "efficientnet_b0": exporting(from_torchvision("efficientnet_b0"), dynamo=False),
    "regnet_y_400mf": exporting(from_torchvision("regnet_y_400mf"), dynamo=False),
    "shufflenet_v2": exporting(from_torchvision("shufflenet_v2_x1_0"), dynamo=False),
    "squeezenet": exporting(from_torchvision("squeezenet1_1"), dynamo=True),
    "convnext_atto": exporting(from_timm("convnext_atto"), dynamo=False),
    "mobilevit_xxs": exporting(from_timm("mobilevit_xxs"), dynamo=False),
    "swin_tiny": exporting(from_timm("swin_tiny_patch4_window7_224"), dynamo=False),
    "vit_tiny": exporting(from_timm("vit_tiny_patch16_224"), dynamo=True),
    "bert": from_transformers("bert"),
    "gpt2": from_transformers("gpt2"),
    "llama": from_transformers("llama"),
    "vit": pretrained.vit,
    "detr": pretrained.detr,
    "distilgpt2": partial(pretrained.decoder, "distilbert/distilgpt2"),
    "smollm2": partial(pretrained.decoder, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "t5": pretrained.t5,
    "whisper_encoder": pretrained.whisper_encoder,
    "whisper_decoder": pretrained.whisper_decoder,
    "piper": downloading("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"of {', '.join(MODELS)}; all by default",
    )
    names = parser.parse_args().names or list(MODELS)
    if unknown := sorted(set(names) - set(MODELS)):
        parser.error(f"there is no model {unknown[0]}; choose from {', '.join(MODELS)}")
    FOLDER.mkdir(exist_ok=True)
    for name in names:
        folder = FOLDER / name
        if not folder.exists():
            # Renamed when whole, so that an interrupted run leaves nothing that looks finished.
            with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
                staged = Path(scratch) / name
                staged.mkdir()
                MODELS[name](staged / "model.onnx")
                staged.rename(folder)
        print(folder / "model.onnx")


if __name__ == "__main__":
    main()
