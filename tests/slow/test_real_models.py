"""The models of scripts/zoo. Bundle and export must be within 1e-3 of onnxruntime's largest output."""

import numpy as np
import pytest
from harness import ROOT, TARGETS, convert, normal, run_bundle, run_onnxruntime

ZOO = ROOT / "models" / "zoo"


def sentences(batch, length):
    ids = np.random.default_rng(length).integers(1000, 30000, (batch, length))
    mask = np.arange(length) < np.linspace(length, (length + 1) // 2, batch)[:, np.newaxis]
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}


IMAGES = [{"input": normal(1, 3, 224, 224)}]
FEEDS = {
    "resnet50": IMAGES,
    "resnet50_torchscript": IMAGES,
    "mobilenet_v2": IMAGES,
    "mobilenet_v2_torchscript": IMAGES,
    "minilm": [sentences(1, 1), sentences(3, 37), sentences(1, 512)],
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", FEEDS)
def test_model(name, target, tmp_path):
    source = ZOO / name / "model.onnx"
    export, bundle = convert(source, tmp_path, target=target)
    for inputs in FEEDS[name]:
        expected = run_onnxruntime(source, inputs)
        for outputs in (run_bundle(bundle, inputs), run_onnxruntime(export, inputs)):
            for actual, wanted in zip(outputs, expected, strict=True):
                assert actual.shape == wanted.shape
                assert np.abs(actual - wanted).max() <= 1e-3 * np.abs(wanted).max()
