"""Downloads or exports the real models into models/zoo, which git ignores."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pretrained
import timm
import torch
import torchvision
import transformers
from collection import SMOLLM2, Writer, calibrated, downloading, exporting, run_module, write_chosen


def resnet50() -> torch.nn.Module:
    return timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True)


def from_torchvision(name: str) -> Callable[[], torch.nn.Module]:
    return calibrated(lambda: torchvision.models.get_model(name))


def from_timm(name: str) -> Callable[[], torch.nn.Module]:
    return calibrated(lambda: timm.create_model(name))


def detector(name: str, path: Path) -> None:
    """One of torchvision's, with seeded weights and its own post-processing."""
    torch.manual_seed(0)
    # An untrained head gives every class about the same score, which is below Faster R-CNN's usual threshold.
    model = torchvision.models.get_model(name, weights_backbone=None, box_score_thresh=0.015)
    calibrated(lambda: model.backbone)()
    names = {"input_names": ["input"], "output_names": ["boxes"]}
    torch.onnx.export(model.eval(), (torch.rand(1, 3, 320, 320),), path, dynamo=False, **names)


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


def from_transformers(kind: str) -> Writer:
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


def from_genai(provider: str, path: Path) -> None:
    options = [
        "--precision",
        "int4",
        "--execution_provider",
        provider,
        "--cache_dir",
        str(path.parent / "cache"),
    ]
    run_module(
        "onnxruntime_genai.models.builder",
        "-m",
        SMOLLM2,
        "-o",
        path.parent,
        *options,
        "--extra_options",
        "hf_token=false",
    )
    shutil.rmtree(path.parent / "cache", ignore_errors=True)


MODELS: dict[str, Writer] = {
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
    "ssdlite": partial(detector, "ssdlite320_mobilenet_v3_large"),
    "faster_rcnn": partial(detector, "fasterrcnn_mobilenet_v3_large_320_fpn"),
    "distilgpt2": partial(pretrained.decoder, "distilbert/distilgpt2"),
    "smollm2": partial(pretrained.decoder, SMOLLM2),
    "smollm2_genai_cpu": partial(from_genai, "cpu"),
    "smollm2_genai_webgpu": partial(from_genai, "webgpu"),
    "t5": pretrained.t5,
    "whisper_encoder": pretrained.whisper_encoder,
    "whisper_decoder": pretrained.whisper_decoder,
    "piper": downloading("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}


if __name__ == "__main__":
    write_chosen(MODELS, __doc__)
