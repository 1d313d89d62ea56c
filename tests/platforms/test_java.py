"""The Java binding, on a desktop's virtual machine that checks every JNI call."""

from pathlib import Path

import pytest
from harness import DIGITS, ENVIRONMENT, LAVAPIPE, WGPU_FAULTS, convert, execute, infer_outputs
from platform_tools import TOOLS, build_runtime
from test_runtime import IMAGES


@pytest.mark.xdist_group("java")
def test_the_binding(tmp_path):
    blobs = ["--compiler_options", "opaque_blobs={note: digits}"]
    convert(DIGITS / "model.onnx", tmp_path, *blobs, target="portable")[1].rename(tmp_path / "digits 🔥.kiln")
    convert(DIGITS / "model.onnx", tmp_path, target="webgpu")[1].rename(tmp_path / "webgpu.kiln")
    IMAGES.tofile(tmp_path / "images.bin")
    inputs = ", ".join(f"int64[1] x{i}" for i in range(40))
    body = " ".join(f"y{i} = Neg(x{i})  sum{i + 1} = Add(sum{i}, x{i})" for i in range(40))
    body += " y40 = Identity(sum40)  y41 = Identity(sum40)  y42 = Neg(none)"
    model = infer_outputs(f"{inputs}, int64[1] sum0, float[n] none", body)
    convert(model, tmp_path, "--state", "sum0=y41", target="portable")[1].rename(tmp_path / "sums.kiln")

    libraries = build_runtime("java") / "lib"
    flags = ["-Xcheck:jni", "-ea", f"-Djava.library.path={libraries}", "-cp", libraries / "kiln.jar"]
    variables = WGPU_FAULTS | {"VK_DRIVER_FILES": str(LAVAPIPE), "LD_LIBRARY_PATH": str(ENVIRONMENT / "lib")}
    source = Path(__file__).with_name("ModelTest.java")
    assert execute(*flags, source, program=TOOLS / "bin/java", cwd=tmp_path, env=variables).out == "passed\n"
