"""Real models as they are shipped: through onnxruntime, in one small file, and from a picture to a label."""

import pytest
from harness import convert, run_bundle, run_onnxruntime
from manual import listings, run_shell
from provider import kiln_session
from test_real_models import FEEDS, assert_close, source_of
from test_stock_exports import CASES

FEEDS = FEEDS | {"yolo11n": CASES["yolo11n"][0]}


def source_bytes(name):
    return sum(path.stat().st_size for path in source_of(name).parent.glob("model.onnx*"))


@pytest.mark.parametrize("name", ["resnet50", "minilm", "yolo11n"])
def test_the_provider_takes_the_whole_model(name, tmp_path):
    saved = tmp_path / "saved.onnx"
    first = kiln_session(
        source_of(name), entries={"ep.context_enable": "1", "ep.context_file_path": str(saved)}
    )
    for session in (first, kiln_session(saved)):
        for inputs in FEEDS[name]:
            assert_close(session.run(None, inputs), run_onnxruntime(source_of(name), inputs))


@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v2", "minilm", "yolo11n"])
def test_three_targets_take_little_more_than_one(name, tmp_path):
    joint = convert(source_of(name), tmp_path, target="mobile,portable,desktop")[1]
    assert (
        joint.stat().st_size <= 1.1 * convert(source_of(name), tmp_path, target="desktop")[1].stat().st_size
    )
    assert_close(run_bundle(joint, FEEDS[name][0]), run_onnxruntime(source_of(name), FEEDS[name][0]))


@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v2", "yolo11n"])
def test_a_cpu_bundle_is_about_as_large_as_its_source(name, tmp_path):
    assert convert(source_of(name), tmp_path, target="cpu")[1].stat().st_size <= 1.25 * source_bytes(name)


def test_a_picture_gets_its_label(tmp_path):
    (tmp_path / "export.py").write_text(listings("pictures.md", "python")[0])
    lines = run_shell("".join(listings("pictures.md", "sh")[:2]), tmp_path).splitlines()
    scores = lines.index(next(line for line in lines if line.startswith("logits: ")))
    assert lines[scores + 1].endswith("cat")
