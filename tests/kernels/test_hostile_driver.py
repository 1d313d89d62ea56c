"""The hostile driver, which every `kiln run` of the tests goes through, is as bad as it claims."""

import subprocess
import sys
import zipfile

from harness import ENVIRONMENT, HOSTILE, ROOT, convert, execute, infer_outputs
from in_process import package

PROBE = """
kernels:
  probe:
    parameters:
      x: float32[n]
    threads: 1
    source: |
      void main() {
        x[0] = floor(x[0] / x[1]);
        x[2] = float(isnan(x[2]));
        x[3] = float(x[3] < 0.0);
        x[4] = sin(x[4]);
        x[5] = x[5] * x[1];
      }
"""
LAUNCH = """
import sys, kiln, numpy
device = kiln.Device()
x = device.array(numpy.float32([41, 41, "nan", "nan", 0, 1e-39]))
device.load(sys.argv[1])["probe"](x)
print(*x.numpy())
"""


def test_plain_glsl_goes_wrong_on_it(tmp_path):
    variables = HOSTILE | {"PYTHONPATH": str(ROOT / "python")}
    printed = execute("-c", LAUNCH, package(tmp_path, PROBE), program=sys.executable, env=variables).out
    quotient, _, is_nan, is_less, sine, denormal = map(float, printed.split())
    assert (quotient, is_nan, is_less, denormal) == (0, 0, 1, 0)
    assert sine > 1e-4


def test_kernels_find_nan_on_a_device_that_cannot_be_asked_for_it(tmp_path):
    body = "y = IsNaN(x)  y1 = Max(x, x)  y2 = Softmax(x)  y3 = Pow(x, x)  y4 = Cast<to=10>(x)  y5 = Mod<fmod=1>(x, y2)"
    _, bundle = convert(infer_outputs("float[4,256] x", body), tmp_path)
    with zipfile.ZipFile(bundle) as archive:
        modules = [archive.read(name) for name in archive.namelist() if name.endswith(".spv")]
    assert modules
    for module in modules:
        text = subprocess.run(
            [ENVIRONMENT / "bin/spirv-dis", "-"], input=module, capture_output=True, check=True
        ).stdout
        assert b"OpIsNan" not in text
        assert b"OpIsInf" not in text
