"""What the scripts that fill models/zoo share. git ignores that folder."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
import torch

FOLDER = Path(__file__).resolve().parent / "zoo"
IMAGE = (1, 3, 224, 224)
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

# Writes one model to the path that it is given.
Writer = Callable[[Path], None]


def run_module(*words: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *words], check=True, stdout=sys.stderr)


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


def exporting(make: Callable[[], torch.nn.Module], *, dynamo: bool, any_size: bool = False) -> Writer:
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


def downloading(repository: str, name: str) -> Writer:
    def write(path: Path) -> None:
        shutil.copyfile(huggingface_hub.hf_hub_download(repository, name), path)

    return write


def write_chosen(models: dict[str, Writer], description: str | None) -> None:
    """Writes the models that the command line names, unless they are there."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"of {', '.join(models)}; all by default",
    )
    names = parser.parse_args().names or list(models)
    if unknown := sorted(set(names) - set(models)):
        parser.error(f"there is no model {unknown[0]}; choose from {', '.join(models)}")
    FOLDER.mkdir(exist_ok=True)
    for name in names:
        folder = FOLDER / name
        if not folder.exists():
            # Renamed when whole, so that an interrupted run leaves nothing that looks finished.
            with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
                staged = Path(scratch) / name
                staged.mkdir()
                models[name](staged / "model.onnx")
                staged.rename(folder)
        print(folder / "model.onnx")
