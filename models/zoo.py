"""Downloads or exports the real models into models/zoo, which git ignores."""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
import timm
import torch
import torchvision

FOLDER = Path(__file__).resolve().parent / "zoo"
IMAGE = (1, 3, 224, 224)


def resnet50() -> torch.nn.Module:
    return timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True)


def mobilenet_v2() -> torch.nn.Module:
    """torchvision's architecture with seeded weights; its trained ones are on no model hub."""
    torch.manual_seed(0)
    model: torch.nn.Module = torchvision.models.mobilenet_v2()
    # With untouched statistics the signal dies out, and every output would be near zero whatever the input.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model.train()(torch.randn(8, *IMAGE[1:]))
    return model


def exporting(make: Callable[[], torch.nn.Module], *, dynamo: bool) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        example = (torch.zeros(IMAGE),)
        torch.onnx.export(
            make().eval(),
            example,
            path,
            input_names=["input"],
            output_names=["logits"],
            dynamo=dynamo,
            verbose=False,
        )

    return write


def downloading(repository: str, name: str) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        shutil.copyfile(huggingface_hub.hf_hub_download(repository, name), path)

    return write


MODELS = {
    "resnet50": exporting(resnet50, dynamo=True),
    "resnet50_torchscript": exporting(resnet50, dynamo=False),
    "mobilenet_v2": exporting(mobilenet_v2, dynamo=True),
    "mobilenet_v2_torchscript": exporting(mobilenet_v2, dynamo=False),
    "minilm": downloading("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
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
