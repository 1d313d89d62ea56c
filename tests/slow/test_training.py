"""The gradients of whole networks, against PyTorch's."""

import numpy as np
import onnx
import pytest
import torch
from harness import TARGETS, convert, normal, run_bundle, run_onnxruntime
from torch import nn


def convolutional():
    layers = [
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 3, 2, groups=4),
        nn.SiLU(),
    ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)), normal(
        4, 3, 14, 14
    )


def transformer():
    layers = [
        nn.TransformerEncoderLayer(16, 4, 32, 0, "gelu", batch_first=True, norm_first=first)
        for first in (False, True)
    ]
    return nn.Sequential(nn.Embedding(11, 16), *layers, nn.Flatten(), nn.Linear(7 * 16, 5)), np.arange(
        28
    ).reshape(4, 7) % 11


class Loss(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, x, labels):
        return nn.functional.cross_entropy(self.network(x), labels)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("make", [convolutional, transformer])
def test_gradients(make, target, tmp_path):
    torch.manual_seed(0)
    network, x = make()
    module, inputs = Loss(network).eval(), {"x": x, "labels": np.array([0, 4, 2, 2])}
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    example = tuple(torch.from_numpy(value) for value in inputs.values())
    # Unoptimised, so that every parameter keeps its name.
    torch.onnx.export(
        module, example, tmp_path / "m.onnx", input_names=list(inputs), output_names=["loss"], optimize=False
    )
    module(*example).backward()
    expected = {name: parameter.grad.numpy() for name, parameter in module.named_parameters()}

    export, bundle = convert(
        tmp_path / "m.onnx", tmp_path, "--loss", "loss", "--wrt", ",".join(expected), target=target
    )
    assert [port.name for port in onnx.load(export).graph.output][1:] == [
        f"Gradient___{name}" for name in expected
    ]
    for results in (run_bundle(bundle, inputs), run_onnxruntime(export, inputs)):
        for gradient, wanted in zip(results[1:], expected.values(), strict=True):
            np.testing.assert_allclose(gradient, wanted, atol=1e-3 * np.abs(wanted).max())
