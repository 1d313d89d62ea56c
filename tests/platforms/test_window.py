"""The FEM demo in a window, under the validation layer."""

import os
import subprocess
import time

import numpy as np
from harness import LAVAPIPE, ROOT, VALIDATION, Result, execute
from PIL import ImageGrab
from platform_tools import DEBIAN, libraries_in, virtual_display

DEMO = ROOT / "build/bin/kiln_fem_demo"


def wait_for_picture(display, size):
    """Returns a screenshot, once the window has that size and the orange body is in the middle of it."""
    for _ in range(300):
        picture = ImageGrab.grab(xdisplay=display)
        if (box := picture.getbbox()) and (box[2] - box[0], box[3] - box[1]) == size:
            pixels = np.asarray(picture.crop(box)).astype(int)
            columns = np.nonzero(pixels[..., 0] > pixels[..., 2] + 60)[1]
            if pixels.any(-1).all() and len(columns) > 3000 and abs(columns.mean() / size[0] - 0.5) < 0.1:
                return picture
        time.sleep(0.1)
    raise AssertionError(f"the window never showed the body at {size}")


def test_the_window_shows_the_body_through_a_resize():
    """It also leaves build/window.png."""
    with virtual_display() as display:
        variables = {**os.environ, **VALIDATION, "DISPLAY": display, "VK_DRIVER_FILES": str(LAVAPIPE)}
        variables.pop("WAYLAND_DISPLAY", None)

        def tell_window(*words):
            settings = {"DISPLAY": display, "LD_LIBRARY_PATH": libraries_in("amd64-wine")}
            execute(
                "search",
                "--name",
                "soft ring",
                *words,
                program=DEBIAN / "amd64-wine/usr/bin/xdotool",
                env=settings,
            )

        pipe = subprocess.PIPE
        with subprocess.Popen([DEMO, "--window"], env=variables, stdout=pipe, stderr=pipe, text=True) as demo:
            try:
                wait_for_picture(display, (640, 480))
                for size in [(300, 500), (800, 400)]:
                    tell_window("windowsize", *size)
                    wait_for_picture(display, size).save(ROOT / "build/window.png")
                tell_window("windowfocus", "key", "--window", 0, "Escape")
                out, err = demo.communicate(timeout=60)
            finally:
                demo.kill()
    Result(demo.returncode, out, err).expecting(0)


def test_without_a_display():
    assert (
        "leave --window out"
        in execute("--window", program=DEMO, env={"DISPLAY": "", "XDG_SESSION_TYPE": "x11"}, code=4).err
    )
