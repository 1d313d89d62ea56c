"""The archive, unpacked elsewhere, and the runtime as an application meets it."""

import re
import shlex
import shutil
import sys
import sysconfig
import tarfile
from pathlib import Path

import pytest
from harness import DIGITS, ENVIRONMENT, LAVAPIPE, ROOT, build_plugin, compile_with_kiln, convert, execute


def test_an_application_needs_only_the_runtime(tmp_path):
    program = compile_with_kiln(ROOT / "examples/classify.c", tmp_path / "classify", "-std=c99", "-pedantic")
    assert execute(convert(DIGITS / "model.onnx", tmp_path)[1], program=program).out == "It is a 7.\n"
    assert re.findall(r"libkiln\w*|libpopart|libstdc", execute(program, program="ldd").out)[::2] == [
        "libkiln_runtime"
    ]


pytestmark = pytest.mark.xdist_group("package")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return Path(execute(tmp_path_factory.mktemp("dist"), program=ROOT / "scripts/package").out.strip())


@pytest.fixture
def package(archive, tmp_path):
    assert archive.stat().st_size < 30_000_000
    with tarfile.open(archive) as opened:
        opened.extractall(tmp_path / "a place", filter="data")
    return next((tmp_path / "a place").iterdir())


def assert_webgpu_works(**options):
    execute(
        "-i",
        DIGITS / "model.onnx",
        "--output_dir",
        "web",
        "--no_export_model",
        "--target",
        "webgpu",
        **options,
    )
    result = execute("run", "web/executable.kiln", "--input_dir", DIGITS / "sample", **options)
    assert "0 1 2 3 4 5 6 7 8 9" in result.out


def test_the_package_stands_alone(package, tmp_path):
    kiln, shared = package / "bin/kiln", package / "share/kiln"
    assert str(ROOT) not in execute(kiln, program="ldd").out
    sources = [shared / "examples/plugins" / name for name in ("cap_activations.cpp", "popart_census.cpp")]
    plugins = [build_plugin(source, tmp_path, kiln_program=kiln) for source in sources]

    # The machine's driver is the environment's lavapipe, named as any other would be.
    driver = {
        "VK_DRIVER_FILES": str(LAVAPIPE),
        "VK_INSTANCE_LAYERS": "",
    }
    options = {"program": kiln, "cwd": tmp_path, "env": driver}
    flags = [
        "--export_bundle",
        "--target",
        "native",
        "--custom_library_so_paths",
        *plugins,
        "--compiler_options",
    ]
    settings = "custom_transform_applier_settings={Fwd1: [CapActivations, Census]}"
    assert "Clip 2" in execute("-i", shared / "models/digits/model.onnx", *flags, settings, **options).out
    result = execute("run", "executable.kiln", "--input_dir", shared / "models/digits/sample", **options)
    assert "0 1 2 3 4 5 6 7 8 9" in result.out
    source = ROOT / "tests/cli/compile_models.c"
    client = compile_with_kiln(source, tmp_path / "client", "-pthread", kiln_program=kiln)
    words = ["path", shared / "models/digits/model.onnx", "", '{"target": "native"}', "made"]
    execute(*words, program=client, cwd=tmp_path, env=driver)
    assert (tmp_path / "made.txt").read_text() == "0\n"
    program = compile_with_kiln(shared / "examples/classify.c", tmp_path / "classify", kiln_program=kiln)
    assert execute(program=program, cwd=tmp_path, env=driver).out == "It is a 7.\n"
    assert_webgpu_works(**options)


PYTHON_USER = """
import ctypes, sys
ctypes.CDLL(sys.argv[2])  # Other modules load the system's C++ library, which is older than kiln's.
import kiln, numpy, onnxruntime
feed = {"image": numpy.load(sys.argv[1] + "/sample/input_0.npy")}
print(kiln.InferenceSession(sys.argv[1] + "/model.onnx").run(["digit"], feed)[0])
onnxruntime.register_execution_provider_library("kiln", kiln.get_provider_library_path())
session = onnxruntime.InferenceSession(sys.argv[1] + "/model.onnx", providers=["KilnExecutionProvider"])
print(session.get_providers()[0], session.run(["digit"], feed)[0])
"""


def test_the_wheel_has_everything(archive, tmp_path):
    (wheel,) = archive.parent.glob("kiln_onnx-*-py3-none-manylinux_2_28_*.whl")
    assert wheel.stat().st_size < 25_000_000
    home = tmp_path / "an environment"
    execute("-m", "venv", "--without-pip", home, program=sys.executable)
    python, kiln = home / "bin/python", home / "bin/kiln"
    execute(
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--quiet",
        "--no-deps",
        "--no-index",
        wheel,
        program=sys.executable,
    )
    for library in home.rglob("*.so*"):
        needed = re.findall(
            r"Name: GLIBC_2\.(\d+)", execute("-V", library, program=ENVIRONMENT / "bin/readelf").out
        )
        assert all(int(minor) <= 28 for minor in needed), library

    # NumPy and onnxruntime come from the tests' own environment, which has no kiln.
    variables = {
        "VK_DRIVER_FILES": str(LAVAPIPE),
        "VK_INSTANCE_LAYERS": "",
        "KILN_RUNTIME_LIBRARY": "",
        "KILN_CACHE_DIR": "",
    }
    variables["PYTHONPATH"] = sysconfig.get_path("purelib")
    options = {"cwd": tmp_path, "env": variables}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", variables["PYTHONPATH"])
        plugin = build_plugin(ROOT / "examples/plugins/popart_census.cpp", tmp_path, kiln_program=kiln)
    flags = [
        "--custom_library_so_paths",
        plugin,
        "--compiler_options",
        "custom_transform_applier_settings={Fwd1: [Census]}",
    ]
    assert (
        "Relu 2"
        in execute("-i", DIGITS / "model.onnx", "--no_export_model", *flags, program=kiln, **options).out
    )
    assert (
        "0 1 2 3 4 5 6 7 8 9"
        in execute("run", "executable.kiln", "--input_dir", DIGITS / "sample", program=kiln, **options).out
    )
    compiler = shutil.which("g++") or ENVIRONMENT / "bin/g++"
    system_library = execute("-print-file-name=libstdc++.so.6", program=compiler).out.strip()
    printed = execute("-c", PYTHON_USER, DIGITS, system_library, program=python, **options).out
    assert printed == "[0 1 2 3 4 5 6 7 8 9]\nKilnExecutionProvider [0 1 2 3 4 5 6 7 8 9]\n"
    assert_webgpu_works(program=kiln, **options)
    variables["VK_DRIVER_FILES"] = str(tmp_path / "none.json")
    assert "mesa-vulkan-drivers" in execute("run", "executable.kiln", program=kiln, code=4, **options).err


def test_an_installation_is_found_by_cmake_and_pkg_config(tmp_path):
    execute(tmp_path / "first", program=ROOT / "scripts/install")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    assert str(ROOT) not in execute(prefix / "bin/kiln", program="ldd").out
    assert not [path for path in (prefix / "include").rglob("*") if path.is_symlink()]
    execute(
        "-i",
        DIGITS / "model.onnx",
        "--export_bundle",
        "--target",
        "native",
        program=prefix / "bin/kiln",
        cwd=tmp_path,
    )

    source = prefix / "share/kiln/examples/classify.c"
    query = {
        "program": ENVIRONMENT / "bin/pkg-config",
        "env": {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")},
    }
    execute("--exists", "kiln >= 0.1", "kiln-popart", **query)
    flags = shlex.split(execute("--cflags", "--libs", "kiln-runtime", **query).out)
    execute(source, *flags, "-o", tmp_path / "classify", program=ENVIRONMENT / "bin/gcc")
    assert execute(program=tmp_path / "classify", cwd=tmp_path).out == "It is a 7.\n"

    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.25)
        project(classify C)
        find_package(kiln 0.1 REQUIRED)
        add_executable(classify "{source}")
        target_link_libraries(classify kiln::runtime)""")
    tools = [f"-DCMAKE_C_COMPILER={ENVIRONMENT}/bin/gcc", f"-DCMAKE_MAKE_PROGRAM={ENVIRONMENT}/bin/ninja"]
    for words in (
        ["-B", "built", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", *tools],
        ["--build", "built"],
    ):
        execute(*words, program=ENVIRONMENT / "bin/cmake", cwd=tmp_path)
    assert execute(program=tmp_path / "built/classify", cwd=tmp_path).out == "It is a 7.\n"
