"""--report, and names that would break out of wherever they are written."""

import hashlib
import html.parser
import itertools
import json
import zipfile

import numpy as np
import onnx
from harness import DIGITS, assert_same, check_model, contents, infer_outputs, inspect, kiln, normal

MODEL = DIGITS / "model.onnx"
HOSTILE = [
    "a\"b'\\",
    "line\n#error x\r",
    "*/ /*",
    "../../escaped",
    "<script>alert(1)</script>",
    "é😀 $(x) %s",
]


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def hostile_model():
    model = infer_outputs(
        "float[n,4] x, float[4] b", "p = MatMul(x, w)  y = Add(p, b)  y1 = Softmax(y)", w=normal(4, 4)
    )
    names = dict(zip(("x", "b", "p", "y", "y1", "w"), HOSTILE, strict=True))
    for item in (*model.graph.input, *model.graph.output, *model.graph.initializer):
        item.name = names[item.name]
    for node in model.graph.node:
        node.input[:], node.output[:] = ([names[name] for name in side] for side in (node.input, node.output))
        node.name = "".join(HOSTILE) + node.op_type
    model.graph.name = model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "".join(HOSTILE)
    return model


def test_the_json_report(tmp_path):
    model = infer_outputs(
        "float[n,64] x", "i = Identity(x)  p = MatMul(i, w)  y = Softmax(p)", w=normal(64, 64)
    )
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    flags = [
        "--input_shape",
        "x=3,64",
        "--check",
        "--run",
        "--compiler_options",
        "custom_transform_applier_settings={Final: [Prune]}",
    ]
    kiln(
        "-i",
        tmp_path / "m.onnx",
        "--output_dir",
        tmp_path,
        "--export_bundle",
        "--report",
        tmp_path / "r.json",
        *flags,
    )
    report, bundle = json.loads((tmp_path / "r.json").read_text()), inspect(tmp_path / "executable.kiln")
    assert (report["schema_version"], report["passed"]) == (1, True)
    assert [file["sha256"] for file in report["inputs"]] == [
        hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() for name in ("m.onnx", "w.bin")
    ]
    assert report["options"]["input_shape"] == ["x=3,64"]
    assert [sum(point["operators"].values()) for point in report["checkpoints"]] == [3, 2, 2, 2, 2, 2]
    assert [(step["checkpoint"], step["changes"]) for step in report["transforms"]] == [
        ("Fwd1", {"Identity": -1}),
        ("Final", {}),
    ]
    assert report["kernels"] == bundle["kernels"]
    assert [(check["output"], check["passed"]) for check in report["checks"]] == [("y", True)]
    assert list(report["timings"]) == [
        f"{phase}_ms" for phase in ("import", "transform", "export", "compile", "check", "run")
    ]
    assert report["profiles"][0]["steps"][0]["operations"] == 2 * 3 * 64 * 64
    assert report["profiles"][0]["steps"][0]["ms"] > 0

    (memory,) = report["memory"]
    assert memory["activation_bytes"] == bundle["activation_bytes"]
    assert len(memory["tensors"]) >= 3
    for a, b in itertools.combinations(memory["tensors"], 2):
        if a["from"] < b["until"] and b["from"] < a["until"]:
            assert a["offset"] + a["bytes"] <= b["offset"] or b["offset"] + b["bytes"] <= a["offset"]


def test_the_backward_pass_is_a_step(tmp_path):
    kiln("-i", MODEL, "--output_dir", tmp_path, "--loss", "probabilities", "--report", tmp_path / "r.json")
    steps = json.loads((tmp_path / "r.json").read_text())["transforms"]
    assert ("Bwd0", "the backward pass") in [(step["checkpoint"], step["description"]) for step in steps]


def test_a_failed_check_writes_the_reports_alone(tmp_path):
    reports = ["--report", tmp_path / "r.json", "--report", tmp_path / "r.html"]
    kiln(
        "-i",
        MODEL,
        "--output_dir",
        tmp_path,
        "--export_bundle",
        "--precision",
        "fp16",
        "--check",
        "--tolerance",
        0,
        *reports,
        code=1,
    )
    assert sorted(contents(tmp_path)) == ["r.html", "r.json"]
    assert not json.loads((tmp_path / "r.json").read_text())["passed"]
    assert "mismatch" in Page(tmp_path / "r.html").text


def test_a_page_without_a_bundle_says_what_it_lacks(tmp_path):
    kiln("-i", MODEL, "--output_dir", tmp_path, "--report", tmp_path / "r.html")
    text = Page(tmp_path / "r.html").text
    assert "Prealias" in text
    assert "Add --export_bundle" in text


def test_hostile_names_pass_unharmed(tmp_path):
    out = tmp_path / "a/b/c"
    out.mkdir(parents=True)
    inputs = {HOSTILE[0]: normal(3, 4), HOSTILE[1]: normal(4)}
    flags = [
        "--report",
        out / "r.json",
        out / "r.html",
        "--dump_ir",
        out,
        "--check",
        "--compiler_options",
        "keep_glsl=1",
        "serialize_ir=1",
    ]
    export, bundle = check_model(hostile_model(), out, inputs, flags=flags)
    for path in (export, bundle):
        assert [port["name"] for port in inspect(path)["inputs"] + inspect(path)["outputs"]] == HOSTILE[
            :2
        ] + HOSTILE[3:5]
    assert (
        json.loads(bundle.with_name("ir.json").read_text())["".join(HOSTILE)][-1]["outputs"][0]["name"]
        == HOSTILE[4]
    )
    assert [check["output"] for check in json.loads((out / "r.json").read_text())["checks"]] == HOSTILE[3:5]
    page = Page(out / "r.html")
    assert HOSTILE[4] in page.text
    assert "rect" in page.tags
    assert "script" not in page.tags
    assert not {"src", "href"} & page.attributes
    with zipfile.ZipFile(bundle) as archive:
        assert not any(".." in name for name in archive.namelist())

    for index, value in enumerate(inputs.values()):
        np.save(out / f"input_{index}.npy", value)
    kiln("run", bundle, "--input_dir", out, "--output_dir", out)
    assert_same([np.load(out / "output_0.npy")], [normal(3, 4) @ normal(4, 4) + normal(4)])
    assert [path for path in tmp_path.rglob("*") if path.is_file() and out not in path.parents] == []
