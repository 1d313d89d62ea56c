"""Exports many small architectures with both of PyTorch's exporters, and compares kiln's results with onnxruntime's.

Weights are seeded. Batch and length are dynamic, and so is the image's size unless the architecture fixes it.
"""

import argparse
import collections
import contextlib
import io
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
import torchvision
import transformers
from numpy.typing import NDArray

KILN = Path(__file__).resolve().parent.parent / "build" / "bin" / "kiln"
Feed = dict[str, torch.Tensor]

TIMM = """convmixer_768_32 convnextv2_atto cs3darknet_focus_s dla46_c edgenext_xx_small efficientvit_b0 ese_vovnet19b_dw
    fastvit_t8 fbnetc_100 focalnet_tiny_srf ghostnet_050 hardcorenas_a hgnetv2_b0 inception_next_atto lcnet_035 mixnet_s
    mobilenetv4_conv_small_050 mobileone_s0 mobilevitv2_050 poolformer_s12 pvt_v2_b0 repghostnet_050 repvit_m0_9 resnest14d
    rexnet_100 skresnet18 starnet_s050 test_byobnet test_nfnet tf_efficientnet_lite0 tinynet_e xcit_nano_12_p16_224"""
TIMM_OF_ONE_SIZE = "coat_lite_tiny levit_128s pit_ti_224 test_vit tiny_vit_5m_224 efficientformerv2_s0"
TORCHVISION = "googlenet mnasnet0_5 mobilenet_v3_small resnet18 shufflenet_v2_x0_5 squeezenet1_0 lraspp_mobilenet_v3_large"
TRANSFORMERS = """albert bert bloom convbert deberta-v2 distilbert electra falcon gemma gpt_neox gptj llama mistral mobilebert
    mpnet olmo opt phi qwen2 roberta roformer stablelm"""
TEXT_SIZES = {
    "hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 2, "intermediate_size": 96,
    "vocab_size": 500, "pad_token_id": 0, "use_cache": False,
}  # fmt: skip
TEXT_EXTRAS = {
    "gptj": {"rotary_dim": 8},
    "gemma": {"head_dim": 16},
    "mobilebert": {"embedding_size": 32, "intra_bottleneck_size": 32},
}


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        output = (
            self.model(**dict(zip(self.names, inputs, strict=True)))
            if len(inputs) > 1
            else self.model(*inputs)
        )
        if isinstance(output, dict):
            output = tuple(output.values())
        first: torch.Tensor = output[0] if isinstance(output, tuple) else output
        return first


@dataclass
class Architecture:
    library: str
    make: Callable[[], torch.nn.Module]
    feeds: list[Feed]  # the first is the example for the exporter
    axes: dict[int, str]


def images(*sizes: tuple[int, int, int]) -> list[Feed]:
    return [{"input": torch.randn(batch, 3, height, width)} for batch, height, width in sizes]


def sentences(*sizes: tuple[int, int]) -> list[Feed]:
    feeds = [
        {"input_ids": torch.randint(3, 500, size), "attention_mask": torch.ones(size).long()}
        for size in sizes
    ]
    for feed in feeds:
        feed["attention_mask"][1:, -2:] = 0
    return feeds


def text_model(kind: str) -> torch.nn.Module:
    config = transformers.AutoConfig.for_model(kind, **TEXT_SIZES, **TEXT_EXTRAS.get(kind, {}))
    model: torch.nn.Module = transformers.AutoModel.from_config(config)
    return model


def vision_model(name: str) -> torch.nn.Module:
    extras = {"weights_backbone": None} if name.startswith("lraspp") else {}
    model: torch.nn.Module = torchvision.models.get_model(name, **extras)
    return model


def list_architectures() -> dict[str, Architecture]:
    torch.manual_seed(0)
    any_size = images((2, 96, 128), (1, 128, 64)), {0: "batch", 2: "height", 3: "width"}
    one_size = images((2, 224, 224), (1, 224, 224)), {0: "batch"}
    text = sentences((2, 11), (1, 3), (3, 20)), {0: "batch", 1: "length"}
    return {
        **{
            name: Architecture("timm", partial(timm.create_model, name, exportable=True), *any_size)
            for name in TIMM.split()
        },
        **{
            name: Architecture("timm", partial(timm.create_model, name), *one_size)
            for name in TIMM_OF_ONE_SIZE.split()
        },
        **{
            name: Architecture("torchvision", partial(vision_model, name), *any_size)
            for name in TORCHVISION.split()
        },
        **{
            name: Architecture("transformers", partial(text_model, name), *text)
            for name in TRANSFORMERS.split()
        },
    }


def export(architecture: Architecture, path: Path, *, dynamo: bool) -> None:
    example = architecture.feeds[0]
    names, inputs = list(example), tuple(example.values())
    torch.manual_seed(0)
    model = FirstOutput(architecture.make(), names)
    # With untouched statistics the signal dies out, and outputs would be near zero whatever the input.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(*inputs)
    if dynamo:
        shapes = (tuple(architecture.axes for _ in names),)
        torch.onnx.export(model.eval(), inputs, path, input_names=names, dynamic_shapes=shapes, verbose=False)
    else:
        axes = dict.fromkeys(names, architecture.axes)
        torch.onnx.export(model.eval(), inputs, path, input_names=names, dynamic_axes=axes, dynamo=False)


def run_onnxruntime(path: Path, feeds: list[Feed]) -> list[NDArray[np.float32]]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    runner = onnxruntime.InferenceSession(path, options)
    return [runner.run(None, {name: value.numpy() for name, value in feed.items()})[0] for feed in feeds]


def kiln(*words: str | Path) -> None:
    subprocess.run([KILN, *words], check=True, capture_output=True, text=True)


def compare(source: Path, feeds: list[Feed], expected: list[NDArray[np.float32]], target: str) -> None:
    """Bundle and export must be within 1e-3 of the largest output. Raises CalledProcessError if not."""
    folder = source.parent
    kiln(
        "-i",
        source,
        "--output_dir",
        folder,
        "--output_model",
        "export.onnx",
        "--export_bundle",
        "--target",
        target,
    )
    for feed, wanted, exported in zip(
        feeds, expected, run_onnxruntime(folder / "export.onnx", feeds), strict=True
    ):
        tolerance = 1e-3 * float(np.abs(wanted).max())
        np.testing.assert_allclose(exported, wanted, rtol=0, atol=tolerance)
        for index, value in enumerate(feed.values()):
            np.save(folder / f"input_{index}.npy", value.numpy())
        np.save(folder / "output_0.npy", wanted)
        folders = ["--input_dir", str(folder), "--expect_dir", str(folder)]
        kiln("run", folder / "executable.kiln", *folders, "--rtol", "0", "--atol", str(tolerance))


def try_one(architecture: Architecture, folder: Path, target: str, *, dynamo: bool) -> tuple[str, str]:
    """The outcome, and the reason for it."""
    source = folder / "model.onnx"
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            export(architecture, source, dynamo=dynamo)
        expected = run_onnxruntime(source, architecture.feeds)
    except Exception as error:
        return "skipped", str(error).strip().partition("\n")[0]
    try:
        compare(source, architecture.feeds, expected, target)
    except subprocess.CalledProcessError as error:
        return "failed", (error.stderr + error.stdout)[-600:]
    except Exception as error:
        return "failed", f"the export: {error}"
    return "matched", ""


def main() -> None:
    architectures = list_architectures()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="architectures; all by default")
    parser.add_argument("--target", default="cpu")
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.names) - set(architectures)):
        parser.error(f"there is no architecture {unknown[0]}; choose from {', '.join(architectures)}")
    counts: dict[tuple[str, str], collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for name in arguments.names or architectures:
        for exporter in ("dynamo", "TorchScript"):
            with tempfile.TemporaryDirectory() as folder:
                outcome, reason = try_one(
                    architectures[name], Path(folder), arguments.target, dynamo=exporter == "dynamo"
                )
            print(name, exporter, outcome, reason, file=sys.stderr, flush=True)
            counts[architectures[name].library, exporter][outcome] += 1
    print(
        "| Library | Exporter | Architectures | Run by onnxruntime | Matched by kiln |\n|---|---|--:|--:|--:|"
    )
    for (library, exporter), count in counts.items():
        print(
            f"| {library} | {exporter} | {count.total()} | {count.total() - count['skipped']} | {count['matched']} |"
        )
    sys.exit(1 if any(count["failed"] for count in counts.values()) else 0)


if __name__ == "__main__":
    main()
