"""Trains a small classifier with gradients from a bundle: python lower_a_loss.py [KILN]. It needs numpy and onnx."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

NETWORK = """<ir_version: 10, opset_import: ["": 18]>
classifier (float[n, 2] points, int64[n] labels) => (float loss) {
    sums = Gemm(points, first, bias)
    hidden = Tanh(sums)
    scores = MatMul(hidden, second)
    loss = SoftmaxCrossEntropyLoss(scores, labels)
}"""


def train(kiln: str, folder: Path) -> None:
    random = np.random.default_rng(0)
    shapes = {"first": (2, 16), "bias": (16,), "second": (16, 2)}
    weights = {name: random.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    model = onnx.parser.parse_model(NETWORK)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(value, name) for name, value in weights.items()
    )
    onnx.save(model, folder / "model.onnx")
    # Each weight becomes an input, and its gradient an output after the model's own.
    subprocess.run(
        [kiln, "-i", folder / "model.onnx", "--output_dir", folder, "--export_bundle", "--loss", "loss"],
        check=True,
    )

    # The task: are the two coordinates of one sign?
    points = random.normal(size=(256, 2)).astype(np.float32)
    data: dict[str, np.typing.ArrayLike] = {
        "points": points,
        "labels": (points[:, 0] * points[:, 1] > 0).astype(np.int64),
    }
    velocities = {name: np.zeros_like(value) for name, value in weights.items()}
    for step in range(40):
        command = [kiln, "run", str(folder / "executable.kiln"), "--output_dir", str(folder)]
        for name, value in (*data.items(), *weights.items()):
            np.save(folder / f"{name}.npy", value)
            command.append(f"--input={name}={folder / name}.npy")
        subprocess.run(command, check=True, capture_output=True)
        print(f"step {step}: loss {np.load(folder / 'output_0.npy'):.4f}")
        for index, name in enumerate(weights, 1):
            velocities[name] = 0.9 * velocities[name] - 0.5 * np.load(folder / f"output_{index}.npy")
            weights[name] += velocities[name]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        train(sys.argv[1] if len(sys.argv) > 1 else "kiln", Path(scratch))
