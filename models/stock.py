"""Makes models with other people's tools at their default settings, into models/zoo."""

import importlib.resources
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import skl2onnx
import timm
import ultralytics
from collection import SMOLLM2, Writer, calibrated, downloading, exporting, run_module, write_chosen
from onnxruntime import quantization
from onnxruntime.transformers import optimizer
from sklearn import datasets, ensemble, linear_model

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"

minilm = downloading("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def from_optimum(repository: str, name: str, path: Path) -> None:
    run_module("optimum.exporters.onnx", "--model", repository, path.parent)
    if name != path.name:
        path.hardlink_to(path.parent / name)


def silero_vad(path: Path) -> None:
    path.write_bytes((importlib.resources.files("silero_vad") / "data" / "silero_vad.onnx").read_bytes())


def yolo11n(path: Path) -> None:
    """Seeded, since the trained weights are not on a model hub that tests can rely on."""
    model = ultralytics.YOLO("yolo11n.yaml")
    calibrated(lambda: model.model)()
    # An untrained head is biased so that it detects nothing, which would leave the suppression untested.
    for branch in model.model.model[-1].cv3:
        branch[-1].bias.data.fill_(-2.5)
    model.save(path.with_suffix(".pt"))
    ultralytics.YOLO(path.with_suffix(".pt")).export(format="onnx", dynamic=True, nms=True)


def keras_lstm(path: Path) -> None:
    # TensorFlow and PyTorch are not safe to load into one process.
    subprocess.run(
        [sys.executable, Path(__file__).with_name("keras_lstm.py"), path], check=True, stdout=sys.stderr
    )


def from_sklearn(make: Callable[[], Any], path: Path) -> None:
    features, labels = datasets.load_digits(return_X_y=True)
    features = features.astype(np.float32)
    path.write_bytes(skl2onnx.to_onnx(make().fit(features, labels), features[:1]).SerializeToString())


def optimised_cnn(path: Path) -> None:
    """At the highest level that does not depend on the processor."""
    source = path.with_name("source.onnx")
    exporting(calibrated(lambda: timm.create_model("resnet10t")), dynamo=False, any_size=True)(source)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options)


def quantised_cnn(path: Path) -> None:
    class Samples(quantization.CalibrationDataReader):
        images = iter(np.random.default_rng(0).standard_normal((4, 1, 3, 96, 96), np.float32))

        def get_next(self) -> dict[str, Any] | None:
            return next(({"input": image} for image in self.images), None)

    source = path.with_name("source.onnx")
    exporting(calibrated(lambda: timm.create_model("resnet10t")), dynamo=False, any_size=True)(source)
    quantization.quantize_static(source, path, Samples())


def optimised_bert(path: Path) -> None:
    minilm(path)
    optimizer.optimize_model(str(path), "bert", num_heads=12, hidden_size=384).save_model_to_file(str(path))


def quantised_bert(path: Path) -> None:
    optimised_bert(path)
    # Shape inference cannot see through onnxruntime's own operators, so the quantiser must be told the type.
    quantization.quantize_dynamic(path, path, extra_options={"DefaultTensorType": 1})


MODELS: dict[str, Writer] = {
    "kokoro": downloading(KOKORO, "onnx/model.onnx"),
    "kokoro_quantized": downloading(KOKORO, "onnx/model_quantized.onnx"),
    "smollm2_optimum": partial(from_optimum, SMOLLM2, "model.onnx"),
    "whisper_merged": partial(from_optimum, "openai/whisper-tiny", "decoder_model_merged.onnx"),
    "silero_vad": silero_vad,
    "yolo11n": yolo11n,
    "tf_mobilenetv3": exporting(
        calibrated(lambda: timm.create_model("tf_mobilenetv3_small_100", exportable=True)),
        dynamo=False,
        any_size=True,
    ),
    "keras_lstm": keras_lstm,
    "logistic_regression": partial(from_sklearn, linear_model.LogisticRegression),
    "random_forest": partial(from_sklearn, partial(ensemble.RandomForestClassifier, random_state=0)),
    "cnn_optimised": optimised_cnn,
    "cnn_quantised": quantised_cnn,
    "bert_optimised": optimised_bert,
    "bert_quantised": quantised_bert,
}

if __name__ == "__main__":
    write_chosen(MODELS, __doc__)
