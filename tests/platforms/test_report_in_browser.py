"""The report's page, as Chromium lays it out."""

import json
import re
from urllib.parse import unquote

import onnx
import pytest
from chromium import FLAGS, PROGRAM, VARIABLES
from harness import execute, kiln
from test_reports import HOSTILE, hostile_model

# The page allows no scripts of its own, so it is measured from a frame around it.
FRAME = """<iframe src="r.html" style="width: WIDTHpx; height: 900px" onload="
  const page = this.contentDocument;
  document.title = JSON.stringify({
    scripts: page.scripts.length,
    fetched: this.contentWindow.performance.getEntriesByType('resource').length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    headings: [...page.querySelectorAll('h2')].map(heading => heading.textContent),
    boxes: [...page.querySelectorAll('rect')].filter(box => box.getBoundingClientRect().height > 1).length,
    outputs: [...page.querySelectorAll('section:first-of-type td:first-child')].map(cell => escape(cell.innerText)),
  })"></iframe>"""


@pytest.mark.parametrize("width", [400, 1200])
def test_the_page_in_chromium(width, tmp_path):
    onnx.save(hostile_model(), tmp_path / "m.onnx")
    kiln(
        "-i",
        tmp_path / "m.onnx",
        "--output_dir",
        tmp_path,
        "--check",
        "--run",
        "--report",
        tmp_path / "r.html",
    )
    (tmp_path / "frame.html").write_text(FRAME.replace("WIDTH", str(width)))
    flags = [*FLAGS, "--disable-gpu", "--allow-file-access-from-files", f"--user-data-dir={tmp_path}/profile"]
    document = execute(
        *flags,
        "--dump-dom",
        (tmp_path / "frame.html").as_uri(),
        program=PROGRAM,
        env=VARIABLES,
        timeout=120,
    ).out
    seen = json.loads(re.search("<title>(.*)</title>", document)[1])
    assert (seen["scripts"], seen["fetched"], seen["overflow"]) == (0, 0, 0)
    assert {"Operators at each checkpoint", "Memory plan", "Kernel profile"} <= set(seen["headings"])
    assert seen["boxes"] >= 4
    assert [unquote(name) for name in seen["outputs"]] == HOSTILE[3:5]
