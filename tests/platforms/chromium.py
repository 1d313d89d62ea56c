"""Drives headless Chromium over its debugging pipe. It can reach only a server of the test's own, on loopback."""

import base64
import contextlib
import functools
import http.server
import json
import subprocess
import tempfile
import threading

from platform_tools import DEBIAN, libraries_in

FLAGS = [
    "--headless",
    "--no-sandbox",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
]
PROGRAM = DEBIAN / "amd64/usr/lib/chromium/chromium"
VARIABLES = {"LD_LIBRARY_PATH": libraries_in("amd64"), "VK_INSTANCE_LAYERS": ""}


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Page:
    def __init__(self, browser):
        self.browser, self.session = browser, {}
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", **target, flatten=True)
        self.send("Page.enable")

    def receive(self, is_wanted):
        while True:
            text = b"".join(iter(lambda: self.browser.stdout.read(1) or b"\0", b"\0"))
            if is_wanted(message := json.loads(text)):
                return message

    def send(self, method, **parameters):
        request = {"id": 1, "method": method, "params": parameters, **self.session}
        self.browser.stdin.write(json.dumps(request).encode() + b"\0")
        self.browser.stdin.flush()
        reply = self.receive(lambda message: "id" in message)
        assert "error" not in reply, reply
        return reply["result"]

    def visit(self, address):
        self.send("Page.navigate", url=address)
        self.receive(lambda message: message.get("method") == "Page.loadEventFired")

    def run(self, body):
        """Runs the body of an asynchronous function, and returns its result."""
        reply = self.send(
            "Runtime.evaluate",
            expression=f"(async () => {{ {body} }})()",
            awaitPromise=True,
            returnByValue=True,
        )
        assert "exceptionDetails" not in reply, reply["result"]["description"]
        return reply["result"].get("value")

    def choose_file(self, selector, path):
        element = self.send("Runtime.evaluate", expression=f"document.querySelector('{selector}')")["result"]
        self.send("DOM.setFileInputFiles", files=[str(path)], objectId=element["objectId"])

    def screenshot(self, width, height):
        self.send(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        return base64.b64decode(self.send("Page.captureScreenshot")["data"])


@contextlib.contextmanager
def open_page(folder):
    """Serves the folder, and opens its index."""
    handler = functools.partial(QuietHandler, directory=folder)
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
    ):
        threading.Thread(target=server.serve_forever).start()
        flags = [*FLAGS, "--enable-unsafe-webgpu", "--remote-debugging-pipe", f"--user-data-dir={profile}"]
        # Chromium takes the pipe as the descriptors 3 and 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >&2', "sh", PROGRAM, *flags]
        variables = VARIABLES | {"HOME": profile}
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables
        ) as browser:
            try:
                page = Page(browser)
                page.visit(f"http://127.0.0.1:{server.server_port}/")
                yield page
            finally:
                browser.terminate()
                server.shutdown()
