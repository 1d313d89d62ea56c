"""Runs kiln under the Vulkan validation layer, and compares what it makes with onnxruntime."""

import array
import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".cache" / "env"
KILN = ROOT / "build" / "bin" / "kiln"
LAVAPIPE = next(ENVIRONMENT.glob("share/vulkan/icd.d/lvp*"))
DIGITS = ROOT / "models" / "digits"
# scripts/test-platforms chooses the targets, for a driver that cannot run them all.
CHOSEN_TARGETS = os.environ.get("KILN_TEST_TARGETS", "").split()
TARGETS = CHOSEN_TARGETS or ["cpu", "desktop", "portable"]
NO_MATRICES = {"KILN_NO_COOPERATIVE_MATRICES": "1"}

# What the tests compile would crowd the user's own kernels out of their cache.
os.environ["KILN_CACHE_DIR"] = str(ROOT / "build" / "kernel-cache")

VALIDATION = {
    "VK_ADD_LAYER_PATH": str(ENVIRONMENT / "share" / "vulkan" / "explicit_layer.d"),
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_VALIDATE_SYNC": "true",
    "VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "true",
    "VK_LAYER_REPORT_FLAGS": "error,warn",
    "VK_LAYER_ENABLE_MESSAGE_LIMIT": "false",
    # The layer would otherwise skip shaders that an earlier run has shown it.
    "VK_LAYER_CHECK_SHADERS_CACHING": "false",
}
# wgpu-native's SPIR-V for any shader with shared arrays or atomics breaks these two rules, whatever the WGSL.
WGPU_FAULTS = {
    "VK_LAYER_MESSAGE_ID_FILTER": "VUID-StandaloneSpirv-None-10684,VUID-StandaloneSpirv-MemorySemantics-10871"
}
# This makes WebGPU's device the first.
WEBGPU = WGPU_FAULTS | {"KILN_WEBGPU_BACKEND": "vulkan"}
if CHOSEN_TARGETS == ["webgpu"]:
    os.environ.update(WEBGPU)
# The validation layer, over a driver that treats the kernels for GPUs as badly as Vulkan allows. See hostile_driver/rewrite.h.
HOSTILE = VALIDATION | {
    "VK_ADD_LAYER_PATH": f"{VALIDATION['VK_ADD_LAYER_PATH']}:{ROOT / 'build/tests/hostile_driver'}",
    "VK_INSTANCE_LAYERS": f"{VALIDATION['VK_INSTANCE_LAYERS']}:VK_LAYER_KILN_hostile_driver",
}


@dataclass
class Result:
    code: int
    out: str
    err: str

    def expecting(self, code):
        assert "Validation" not in self.out + self.err, self.out + self.err
        assert code is None or self.code == code, f"exit code {self.code}\n{self.out}{self.err}"
        return self


def execute(*words, code=0, program=KILN, env=None, **options):
    """Runs a program in a process of its own."""
    command = [str(word) for word in (program, *words)]
    variables = {**os.environ, **VALIDATION, **(env or {})}
    done = subprocess.run(command, capture_output=True, text=True, env=variables, check=False, **options)
    return Result(done.returncode, done.stdout, done.stderr).expecting(code)


class Driver:
    """Runs command lines in one long-lived process, over the hostile driver. See driver.cpp."""

    def __init__(self):
        self.process = None

    def __call__(self, *words, code=0):
        if self.process is None or self.process.poll() is not None:
            program = KILN.with_name("kiln_test_driver")
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(
                program,
                stdin=pipe,
                stdout=pipe,
                text=True,
                env={**os.environ, **HOSTILE},
            )
        with tempfile.TemporaryDirectory() as folder:
            out, err = Path(folder, "out"), Path(folder, "err")
            print(out, err, *words, sep="\0", file=self.process.stdin, flush=True)
            reply = self.process.stdout.readline()
            result = Result(
                int(reply) if reply else self.process.wait(),
                out.read_text(),
                err.read_text(),
            )
        assert reply, f"kiln crashed with {result.code}\n{result.err}"
        return result.expecting(code)


kiln = Driver()


def from_deltas(code):
    """As docs/bundle.md describes it."""
    words, start, last = array.array("I", code), 5, {}
    while start < len(words):
        first = words[start]
        for i in range(1, first >> 16 if first in last else 0):
            words[start + i] = (words[start + i] + words[last[first] + i]) % 2**32
        last[first] = start
        start += first >> 16
    return words.tobytes()


def check_kernels(bundle):
    with zipfile.ZipFile(bundle) as archive:
        for name in archive.namelist():
            if name.endswith((".spv", ".spvd")):
                code = archive.read(name) if name.endswith(".spv") else from_deltas(archive.read(name))
                version = "vulkan1.1" if "taichi" not in name or code[5] <= 3 else "vulkan1.2"
                subprocess.run(
                    [ENVIRONMENT / "bin/spirv-val", "--target-env", version, "-"], input=code, check=True
                )


def lacks_float64(target, model):
    """Whether kiln is right to refuse the model for the target, if a kernel would compute with its doubles."""
    model = model if isinstance(model, onnx.ModelProto) else onnx.load(model, load_external_data=False)
    doubles = re.search(r"\bdouble\b|\b(to|dtype): int = 11\b", onnx.printer.to_text(model))
    return target in ("mobile", "portable", "webgpu") and doubles is not None


def convert(model, folder, *flags, target=TARGETS[0]):
    """Returns the paths of the export and the bundle, both checked by their standards' own tools."""
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, folder / "source.onnx")
        model = folder / "source.onnx"
    out = folder / target
    kiln(
        "-i",
        model,
        "--output_dir",
        out,
        "--output_model",
        "model.onnx",
        "--export_bundle",
        "--target",
        target,
        *flags,
    )
    onnx.checker.check_model(out / "model.onnx", full_check=True)
    check_kernels(out / "executable.kiln")
    return out / "model.onnx", out / "executable.kiln"


def refusal(model, folder, *flags, code=3):
    onnx.save(model, folder / "m.onnx")
    return kiln("-i", folder / "m.onnx", "--output_dir", folder, *flags, code=code).err


def read_tensors(folder, role):
    paths = sorted(folder.glob(f"{role}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [onnx.load_tensor(path) for path in paths]


def save_inputs(folder, inputs):
    folder.mkdir(exist_ok=True)
    for index, (name, value) in enumerate(inputs.items()):
        onnx.save_tensor(numpy_helper.from_array(np.asarray(value), name), folder / f"input_{index}.pb")
    return folder


def run_bundle(bundle, inputs, after=(), env=None):
    """`after` has the inputs of earlier runs in the same context."""
    with tempfile.TemporaryDirectory() as name:
        folder = save_inputs(Path(name), inputs)
        earlier = [f"--after={save_inputs(folder / str(index), feed)}" for index, feed in enumerate(after)]
        run = functools.partial(execute, env=env) if env else kiln
        run("run", bundle, *earlier, "--input_dir", folder, "--output_dir", folder)
        return [numpy_helper.to_array(tensor) for tensor in read_tensors(folder, "output")]


def reference(model):
    """A function that runs the model in onnxruntime, as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    runner = onnxruntime.InferenceSession(source, options)
    return lambda inputs: runner.run(None, {name: np.asarray(value) for name, value in inputs.items()})


def run_onnxruntime(model, inputs):
    return reference(model)(inputs)


def assert_same(actual, expected, rtol=1e-4, atol=1e-5):
    assert len(actual) == len(expected)
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), f"output {index}"
        if wanted.dtype.kind in "biu" or "int" in wanted.dtype.name:
            np.testing.assert_array_equal(got, wanted, err_msg=f"output {index}")
        else:
            np.testing.assert_allclose(
                got.astype(float),
                wanted.astype(float),
                rtol,
                atol,
                err_msg=f"output {index}",
            )


def parse(text, opset=18, **weights):
    """A model from the text of its graph, with `weights` as initializers."""
    imports = "".join(f', "{domain}": 1' for domain in ("com.example", "com.microsoft") if domain in text)
    imports += ', "ai.onnx.ml": 3' if "ai.onnx.ml" in text else ""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}{imports}]> main {text}')
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()
    )
    return model


def infer_outputs(inputs, body, opset=18, **weights):
    """A model with the outputs y, y1, ... that `body` assigns. `inputs` has a declaration for each."""
    model = parse(f"({inputs}) => () {{ {body} }}", opset, **weights)
    names = [name for node in model.graph.node for name in node.output if re.fullmatch(r"y\d*", name)]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return model


def normal(*shape, scale=1.0):
    """Seeded by the shape and the scale, so that no test depends on another."""
    values = np.random.default_rng([*shape, int(scale * 1e6)]).standard_normal(shape) * scale
    return np.asarray(values, dtype=np.float32)


def check_model(model, folder, *feeds, flags=(), targets=TARGETS, **tolerances):
    """The bundle for each target, and the export, must give what onnxruntime gives for the source."""
    expected = [run_onnxruntime(model, inputs) for inputs in feeds]
    for target in [target for target in targets if not lacks_float64(target, model)] or pytest.skip(
        "float64"
    ):
        export, bundle = convert(model, folder, *flags, target=target)
        for inputs, wanted in zip(feeds, expected, strict=True):
            assert_same(run_bundle(bundle, inputs), wanted, **tolerances)
    for inputs, wanted in zip(feeds, expected, strict=True):
        assert_same(run_onnxruntime(export, inputs), wanted, **tolerances)
    return export, bundle


def operator_types(path):
    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]


def inspect(path, *flags):
    return json.loads(kiln("inspect", path, *flags, "--json").out)


def count_dispatches(bundle):
    return sum(kernel["dispatches"] for kernel in inspect(bundle)["kernels"])


def schedules_of(bundle):
    return [kernel["schedule"] for kernel in inspect(bundle)["kernels"]]


def compile_with_kiln(source, output, *flags, kiln_program=KILN):
    """Builds as a user would: with the system's compiler if there is one, and the flags from `kiln config`."""
    name = "gcc" if source.suffix == ".c" else "g++"
    compiler = shutil.which(name) or ENVIRONMENT / "bin" / name
    kiln_flags = shlex.split(execute("config", "--cxxflags", "--ldflags", program=kiln_program).out)
    execute("-Wall", "-Wextra", "-Werror", *flags, source, *kiln_flags, "-o", output, program=compiler)
    return output


def build_plugin(source, folder, **options):
    standard = "-std=c++14" if source.name.startswith("popart") else "-std=c++20"
    return compile_with_kiln(source, folder / f"{source.stem}.so", standard, "-shared", "-fPIC", **options)


def export_taichi_programs(folder):
    variables = {
        "VK_DRIVER_FILES": str(LAVAPIPE),
        "VK_INSTANCE_LAYERS": "",
        "LD_LIBRARY_PATH": str(ENVIRONMENT / "lib"),
        "TI_SKIP_VERSION_CHECK": "ON",
        "HOME": str(folder),
    }
    execute(ROOT / "tests/taichi_programs/export.py", folder, program=sys.executable, env=variables)
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
