"""Trains the example classifier, and writes model.onnx and sample/ beside this file.

The data is the 8x8 "Optical Recognition of Handwritten Digits" set of E. Alpaydin and C. Kaynak
(UCI Machine Learning Repository), as scikit-learn ships it.
"""

from pathlib import Path

import numpy as np
import onnxruntime
import torch
from sklearn.datasets import load_digits
from torch import nn

FOLDER = Path(__file__).resolve().parent
HELD_OUT = 300


def make_network() -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [
            nn.Conv2d(inputs, outputs, 3, padding=1),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.MaxPool2d(2),
        ]

    return nn.Sequential(*block(1, 16), *block(16, 32), nn.Flatten(), nn.Linear(128, 10))


class Classifier(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        logits = self.network(image)
        return logits.argmax(dim=1), logits.softmax(dim=1)


def train(network: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    optimiser = torch.optim.Adam(network.parameters(), lr=3e-3)
    for _ in range(20):
        for batch in torch.randperm(len(images)).split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimiser.step()


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)
    network = make_network()
    train(network, images[HELD_OUT:], labels[HELD_OUT:])
    classifier = Classifier(network).eval()
    right = int((classifier(images[:HELD_OUT])[0] == labels[:HELD_OUT]).sum())
    print(f"{right} of {HELD_OUT} held-out digits are right")

    # Unfolded, so that kiln's transforms have something to show.
    names = ["image", "digit", "probabilities"]
    torch.onnx.export(
        classifier,
        (images[:2],),
        FOLDER / "model.onnx",
        input_names=names[:1],
        output_names=names[1:],
        dynamic_axes={name: {0: "batch"} for name in names},
        do_constant_folding=False,
        opset_version=17,
        dynamo=False,
    )

    # These ten, which are held out, run from 0 to 9.
    sample = FOLDER / "sample"
    sample.mkdir(exist_ok=True)
    np.save(sample / "input_0.npy", images[10:20].numpy())
    reference = onnxruntime.InferenceSession(FOLDER / "model.onnx")
    for index, output in enumerate(reference.run(None, {"image": images[10:20].numpy()})):
        np.save(sample / f"output_{index}.npy", output)


if __name__ == "__main__":
    main()
