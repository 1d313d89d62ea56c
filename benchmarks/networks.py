"""The benchmark's networks, with seeded random weights, so that nothing is downloaded."""

import torch
import torchvision

IMAGE = (1, 3, 224, 224)
NAMES = {"resnet50": "ResNet-50", "mobilenet_v2": "MobileNetV2"}


def make_network(name: str) -> torch.nn.Module:
    torch.manual_seed(0)
    network: torch.nn.Module = torchvision.models.get_model(name)
    # With untouched statistics the signal dies out or explodes, and a wrong answer could not be told.
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        network.train()(torch.randn(8, *IMAGE[1:]))
    return network.eval()
