"""The runtime for Windows runs under wine. That for macOS is only built."""

import re
import shutil
import struct
import subprocess

import pytest
from harness import DIGITS, ENVIRONMENT, LAVAPIPE, ROOT, convert, execute
from platform_tools import DEBIAN, TOOLS, build_runtime, libraries_in, virtual_display
from test_runtime import API_FUNCTIONS, run_native_tests

pytestmark = pytest.mark.xdist_group("windows")

MINGW = DEBIAN / "amd64-mingw/usr/bin"
WINE = DEBIAN / "amd64-wine/usr/lib/wine"


def give_wine_its_zlib():
    """Installing Debian's package would do this. Wine knows its own libraries by a mark after the DOS header."""
    library = bytearray((DEBIAN / "amd64-wine/usr/x86_64-w64-mingw32/lib/zlib1.dll").read_bytes())
    library[64:96] = b"Wine builtin DLL".ljust(32, b"\0")
    (WINE.parent / "x86_64-linux-gnu/wine/x86_64-windows/zlib1.dll").write_bytes(library)


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    """The variables for it. Wine finds no Vulkan device without a display."""
    give_wine_its_zlib()
    loader = tmp_path_factory.mktemp("loader")
    (loader / "libvulkan.so.1").symlink_to(ENVIRONMENT / "lib/libvulkan.so.1")
    with virtual_display() as display:
        variables = {
            "DISPLAY": display,
            "WINEPREFIX": str(tmp_path_factory.mktemp("wine")),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",  # These would download, or add to the desktop.
            "LD_LIBRARY_PATH": f"{loader}:{libraries_in('amd64-wine')}",
            "LD_PRELOAD": str(ENVIRONMENT / "lib/libvulkan_lvp.so"),
            "LC_ALL": "C.UTF-8",
            "VK_DRIVER_FILES": str(LAVAPIPE),
            "VK_INSTANCE_LAYERS": "",
        }
        # Debian's wine looks for its server only where the package would have installed it.
        subprocess.run([WINE / "wineserver64", "--persistent"], env=variables, check=True)
        subprocess.run([WINE / "wine64", "wineboot", "--init"], env=variables, check=True)
        yield variables
        execute("--kill", program=WINE / "wineserver64", env=variables, code=None)


def test_the_c_example_from_the_archive(wine, tmp_path):
    archive = execute("--windows", tmp_path, program=ROOT / "scripts/package").out.strip()
    shutil.unpack_archive(archive, tmp_path)
    flags = [
        f"-I{tmp_path}/include",
        f"-L{tmp_path}/lib",
        "-lkiln_runtime",
        "-o",
        tmp_path / "bin/classify.exe",
    ]
    execute(ROOT / "examples/classify.c", *flags, program=MINGW / "x86_64-w64-mingw32-gcc-posix")
    bundle = convert(DIGITS / "model.onnx", tmp_path, target="portable")[1]
    assert (
        execute(tmp_path / "bin/classify.exe", bundle, program=WINE / "wine64", env=wine).out
        == "It is a 7.\n"
    )


def test_the_runtimes_tests(wine, tmp_path):
    programs = build_runtime("windows", "kiln_runtime_tests").parent / "bin"
    run_native_tests(WINE / "wine64", tmp_path, programs / "kiln_runtime_tests.exe", **wine)
    execute(programs / "kiln_fake_device_tests.exe", program=WINE / "wine64", env=wine)


def test_the_dll_exports_the_api_and_needs_only_windows():
    library = build_runtime("windows") / "bin/kiln_runtime.dll"
    listing = execute("-p", library, program=MINGW / "x86_64-w64-mingw32-objdump").out
    assert set(re.findall(r"^\t\[ *\d+\] (\w+)$", listing, re.MULTILINE)) == API_FUNCTIONS
    assert set(re.findall(r"DLL Name: (\S+)", listing)) == {"KERNEL32.dll", "msvcrt.dll"}


def test_the_library_for_macos_links():
    library = build_runtime("macos") / "lib/libkiln_runtime.dylib"
    data = library.read_bytes()
    mach_o, arm64, dynamic_library = 0xFEEDFACF, 0x0100000C, 6
    assert struct.unpack("<II4xI", data[:16]) == (mach_o, arm64, dynamic_library)
    assert b"libMoltenVK.dylib" in data
    listing = execute(
        "--extern-only", "--defined-only", "--just-symbol-name", library, program=TOOLS / "bin/llvm-nm"
    ).out
    assert {name for name in listing.split() if "kiln" in name} == {f"_{name}" for name in API_FUNCTIONS}
