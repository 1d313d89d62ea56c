"""The runtime as WebAssembly, in Chromium over SwiftShader."""

import base64
import json
import re
import shutil

import numpy as np
import pytest
from chromium import open_page
from decoders import Reference, decoder
from harness import DIGITS, ROOT, assert_same, convert, execute, infer_outputs, normal, run_onnxruntime
from manual import listings, run_shell
from platform_tools import assert_close, build_runtime, sentences, zoo_model
from test_cases import CASES, arrays_in

pytestmark = pytest.mark.xdist_group("browser")

HELPERS = """
    window.kiln = await import("./kiln.js");
    window.decode = (kind, text, shape) => ({data: new window[kind](Uint8Array.fromBase64(text).buffer), shape});
    window.encode = (outputs) => model.outputs.map(({name, type}) =>
        [type, new Uint8Array(outputs[name].data.buffer).toBase64(), outputs[name].shape]);
"""
ARRAYS = {
    "bool": "Uint8Array",
    "float16": "Uint16Array",
    "int64": "BigInt64Array",
    "uint64": "BigUint64Array",
}


class Browser:
    def __init__(self, page, folder):
        self.page, self.folder, self.count = page, folder, 0
        page.run(HELPERS)

    def load(self, model, folder, *flags):
        self.count += 1
        shutil.move(convert(model, folder, *flags, target="webgpu")[1], self.folder / f"{self.count}.kiln")
        self.page.run(f"await window.model?.free(); window.model = await kiln.load('{self.count}.kiln')")

    def run(self, inputs):
        members = []
        for name, value in inputs.items():
            kind = ARRAYS.get(value.dtype.name, f"{value.dtype.name.title()}Array")
            text = base64.b64encode(value.tobytes()).decode()
            members.append(f"{json.dumps(name)}: decode('{kind}', '{text}', {list(value.shape)})")
        outputs = self.page.run(f"return encode(await model.run({{{', '.join(members)}}}))")
        return [np.frombuffer(base64.b64decode(text), kind).reshape(shape) for kind, text, shape in outputs]

    def failure(self, call):
        return self.page.run(
            f"return {call}.then(() => null, (error) => [error.name, error.status, error.message])"
        )


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    folder = shutil.copytree(build_runtime("web"), tmp_path_factory.mktemp("web") / "site")
    with open_page(folder) as page:
        yield Browser(page, folder)


def test_the_runtime_is_under_a_megabyte():
    assert sum(path.stat().st_size for path in build_runtime("web").iterdir()) < 1_000_000


def test_the_example_page_classifies_a_picture(tmp_path):
    """It also leaves build/web/page.png, the picture in the manual."""
    (tmp_path / "export.py").write_text(listings("pictures.md", "python")[0])
    execute("-W", "ignore", "export.py", program=ROOT / ".cache/zoo/bin/python", cwd=tmp_path)
    commands = next(block for block in listings("webgpu.md", "sh") if "index.html" in block)
    run_shell(re.sub(r"\b(scripts|examples)/", rf"{ROOT}/\1/", commands), tmp_path)
    status_after = """const status = document.querySelector('#status');
        while (%s.includes(status.textContent)) await new Promise((resolve) => setTimeout(resolve, 50));
        return status.textContent;"""
    with open_page(tmp_path / "site") as page:
        assert page.run(status_after % ["Loading the model…"]) == "Choose a picture."
        page.choose_file("#picture", tmp_path / "labels.txt")
        refusal = page.run(status_after % ["Choose a picture.", "Classifying…"])
        assert refusal.startswith("Cannot classify labels.txt")
        page.choose_file("#picture", tmp_path / "cat.jpg")
        assert page.run(status_after % [refusal, "Classifying…"]) == "The five likeliest classes:"
        assert page.run("return document.querySelector('td').textContent") == "Egyptian cat"
        (ROOT / "build/web/page.png").write_bytes(page.screenshot(800, 460))


def test_minilm_at_three_lengths(browser, tmp_path):
    browser.load(zoo_model("minilm"), tmp_path)
    for length in (2, 23, 70):
        assert_close(browser.run(sentences(length)), run_onnxruntime(zoo_model("minilm"), sentences(length)))


@pytest.mark.parametrize("spelling", ["Concat", "GroupQueryAttention"])
def test_a_decoder_generates_with_its_state(spelling, browser, tmp_path):
    browser.load(decoder(spelling), tmp_path, "--state", "auto")
    for _ in range(2):
        truth, ids = Reference(spelling), [3, 1, 4, 1, 5]
        for _ in range(20):
            inputs, expected = truth.step(ids)
            (logits,) = browser.run(inputs)
            assert_same([logits], [expected], atol=1e-3)
            ids = [logits[0, -1].argmax()]
        browser.page.run("await model.truncateState(3); await model.resetState()")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, browser, tmp_path):
    description = json.loads((case / "case.json").read_text())
    browser.load(case / "model.onnx", tmp_path, *description["flags"])
    names = [port["name"] for port in browser.page.run("return model.outputs")]
    for data in sorted(case.glob("test_data_set_*"), key=lambda folder: int(folder.name.split("_")[-1])):
        outputs, expected = (
            dict(zip(names, browser.run(arrays_in(data, "input")), strict=True)),
            arrays_in(data, "output"),
        )
        assert_same(
            [outputs[name] for name in expected],
            list(expected.values()),
            description["rtol"],
            description["atol"],
        )


def test_calls_that_overlap_take_turns(browser, tmp_path):
    browser.load(infer_outputs("float[n] x", "y = NonZero(x)"), tmp_path)
    counts = browser.page.run("""
        const runs = [1, 2, 3].map((n) => model.run({x: {data: new Float32Array(n).fill(1), shape: [n]}}));
        return (await Promise.all(runs)).map(({y}) => y.data.length);""")
    assert counts == [1, 2, 3]


def test_mistakes_are_errors(browser, tmp_path):
    browser.load(DIGITS / "model.onnx", tmp_path)
    shutil.copy(
        convert(DIGITS / "model.onnx", tmp_path, target="portable")[1], browser.folder / "vulkan.kiln"
    )
    for call, status, words in [
        ("kiln.load('missing.kiln')", 3, "404"),
        ("kiln.load(new Uint8Array(9))", 3, "not a kiln bundle"),
        ("kiln.load('vulkan.kiln')", 4, "--target webgpu"),
        ("model.run({picture: {}})", 2, "it has image"),
        ("model.run({image: {data: new Float64Array(64), shape: [1, 1, 8, 8]}})", 3, "Float32Array"),
        ("model.run({image: {data: new Float32Array(60), shape: [1, 1, 8, 8]}})", 3, "has 240 bytes"),
    ]:
        name, given, message = browser.failure(call)
        assert (name, given) == ("KilnError", status)
        assert words in message
    feed = {"image": normal(2, 1, 8, 8)}
    assert_same(browser.run(feed), run_onnxruntime(DIGITS / "model.onnx", feed))
    assert "freed" in browser.failure("model.free().then(() => model.run({}))")[2]
