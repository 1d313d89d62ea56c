"""The runtime, built without the compiler: for aarch64, and under the sanitizers."""

import os
import shutil

import pytest
from harness import DIGITS, ENVIRONMENT, ROOT, convert, execute
from test_runtime import run_native_tests

HOST, ARM = ROOT / ".cache/debian/amd64", ROOT / ".cache/debian/arm64"


def build(folder, target, *settings, **variables):
    variables["PATH"] = f"{ENVIRONMENT}/bin:{os.environ['PATH']}"
    options = {"program": ENVIRONMENT / "bin/cmake", "env": variables}
    definitions = [
        f"-D{setting}"
        for setting in ("KILN_RUNTIME_ONLY=ON", "CMAKE_CXX_COMPILER_LAUNCHER=ccache", *settings)
    ]
    execute("-S", ROOT, "-B", folder, "-G", "Ninja", *definitions, **options)
    execute("--build", folder, "--target", target, "--parallel", 2, **options)


def test_a_bundle_runs_on_aarch64(tmp_path):
    # Alone in a folder, since the C library's headers beside them are of another release than the compiler's.
    zlib = ROOT / "build/aarch64/zlib"
    zlib.mkdir(parents=True, exist_ok=True)
    for name in ("zlib.h", "zconf.h"):
        shutil.copy2(ARM / "usr/include" / name, zlib)
    toolchain = ROOT / "build/aarch64.cmake"  # The build folder remembers this path for the next run.
    toolchain.write_text(f"""
        set(CMAKE_SYSTEM_NAME Linux)
        set(CMAKE_SYSTEM_PROCESSOR aarch64)
        set(CMAKE_CXX_COMPILER "{HOST}/usr/bin/aarch64-linux-gnu-g++-12")
        set(CMAKE_SYSROOT "{HOST}")
        set(CMAKE_FIND_ROOT_PATH "{ARM}")
        set(ZLIB_INCLUDE_DIR "{zlib}")
        set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
        set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
        set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)""")
    tools = {"LD_LIBRARY_PATH": f"{HOST}/usr/lib/x86_64-linux-gnu"}
    prefix = tmp_path / "installed"
    settings = [
        f"CMAKE_TOOLCHAIN_FILE={toolchain}",
        "CMAKE_BUILD_TYPE=Release",
        f"CMAKE_INSTALL_PREFIX={prefix}",
    ]
    build(ROOT / "build/aarch64", "install/strip", *settings, **tools)
    assert (prefix / "lib/libkiln_runtime.so").stat().st_size < 900_000

    libraries = f"{ARM}/lib/aarch64-linux-gnu:{ARM}/usr/lib/aarch64-linux-gnu"
    flags = [
        f"--sysroot={HOST}",
        f"-I{prefix}/include",
        f"-L{prefix}/lib",
        "-lkiln_runtime",
        f"-Wl,-rpath-link,{libraries}",
    ]
    compiler = HOST / "usr/bin/aarch64-linux-gnu-gcc-12"
    execute(ROOT / "examples/classify.c", *flags, "-o", tmp_path / "classify", program=compiler, env=tools)

    driver = {
        "VK_DRIVER_FILES": f"{ARM}/usr/share/vulkan/icd.d/lvp_icd.aarch64.json",
        "VK_INSTANCE_LAYERS": "",
    }
    emulation = ["-L", ARM, "-E", f"LD_LIBRARY_PATH={prefix}/lib:{libraries}", tmp_path / "classify"]
    bundle = convert(DIGITS / "model.onnx", tmp_path, target="portable")[1]
    assert (
        execute(*emulation, bundle, program=HOST / "usr/bin/qemu-aarch64-static", env=driver).out
        == "It is a 7.\n"
    )


@pytest.mark.parametrize(("sanitizer", "cases"), [("thread", "threads*"), ("address,undefined", "*")])
def test_under_a_sanitizer(sanitizer, cases, tmp_path):
    folder = ROOT / "build" / sanitizer.split(",")[0]
    flags = f"CMAKE_CXX_FLAGS=-O1 -g1 -fsanitize={sanitizer} -fno-sanitize-recover=all"
    build(folder, "kiln_runtime_tests", "KILN_RUNTIME_TESTS=ON", f"CMAKE_PREFIX_PATH={ENVIRONMENT}", flags)
    run_native_tests(
        folder / "bin/kiln_runtime_tests",
        tmp_path,
        f"--test-case={cases}",
        KILN_TEST_SLOW="1",
        VK_INSTANCE_LAYERS="",
        LSAN_OPTIONS=f"suppressions={ROOT}/tests/leaks.txt",
        TSAN_OPTIONS=f"suppressions={ROOT}/tests/races.txt",
    )
