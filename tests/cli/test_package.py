"""The archive, unpacked elsewhere, and the runtime as an application meets it."""

import re
import shlex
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


@pytest.fixture
def package(tmp_path):
    archive = Path(execute(tmp_path, program=ROOT / "scripts/package").out.strip())
    assert archive.stat().st_size < 30_000_000
    with tarfile.open(archive) as opened:
        opened.extractall(tmp_path / "a place", filter="data")
    return next((tmp_path / "a place").iterdir())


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
