"""What the manual lists and shows is what kiln does."""

import re
import sys

import numpy as np
import onnx
import pytest
from harness import (
    DIGITS,
    KILN,
    ROOT,
    build_plugin,
    compile_with_kiln,
    execute,
    infer_outputs,
    normal,
    operator_types,
    parse,
    run_onnxruntime,
)
from manual import DOCS, follow_getting_started, listings, run_shell

PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links(page):
    """The file and the anchor of each link within the project."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), target


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert set(others) - {target for target, _ in links(readme)} == set()


def test_getting_started_works_on_a_small_model_with_the_same_interface(tmp_path):
    """tests/slow/test_getting_started.py runs the export too, which needs PyTorch."""
    model = parse(
        """(float[batch, 3, 224, 224] image) => (float[batch, 1000] logits) {
            pooled = MaxPool <kernel_shape = [56, 56], strides = [56, 56]> (image)
            features = Flatten(pooled)
            logits = MatMul(features, weight)
        }""",
        weight=normal(48, 1000),
    )
    image = normal(1, 3, 224, 224)
    (logits,) = run_onnxruntime(model, {"image": image})
    onnx.save(model, tmp_path / "resnet18.onnx")
    (tmp_path / "sample").mkdir()
    np.save(tmp_path / "sample/input_0.npy", image)
    np.save(tmp_path / "sample/output_0.npy", logits)
    image.tofile(tmp_path / "image.bin")
    (tmp_path / "labels.txt").write_text("\n".join(f"label {index}" for index in range(1000)))

    printed = follow_getting_started(tmp_path, export=False)
    best = logits.argmax()
    assert printed.count("logits: ok") == 2
    assert "logits: matches" in printed
    assert f"class {best} (label {best}), logit" in printed
    assert f"class {best}, logit" in printed


def test_a_tuning_file_gives_the_same_bundle_again(tmp_path):
    (tmp_path / "model.onnx").symlink_to(DIGITS / "model.onnx")
    tune, reuse = next(block for block in listings("performance.md", "sh") if "--tune" in block).splitlines()
    run_shell(tune.replace("--tune", "--tune --tune_seconds 1"), tmp_path)
    tuned = (tmp_path / "out/executable.kiln").read_bytes()
    run_shell(reuse, tmp_path)
    assert (tmp_path / "out/executable.kiln").read_bytes() == tuned


def test_the_table_of_operators_is_the_registrys():
    execute(ROOT / "scripts" / "operator_table.py", KILN, "--check", program=sys.executable)


def test_the_plugins_of_the_tutorial_work(tmp_path):
    transform, pattern = listings("plugins.md", "cpp")
    (tmp_path / "both.cpp").write_text(
        f"#include <kiln/ir/pattern.h>\n{transform}namespace other {{ {pattern} }}"
    )
    flags = [
        "--output_model",
        tmp_path / "out.onnx",
        "--custom_library_so_paths",
        build_plugin(tmp_path / "both.cpp", tmp_path),
    ]
    execute(
        "-i",
        DIGITS / "model.onnx",
        *flags,
        "--compiler_options",
        "custom_transform_applier_settings={'Fwd0': ['Leaky']}",
    )
    assert {"Relu", "LeakyRelu"} & set(operator_types(tmp_path / "out.onnx")) == {"LeakyRelu"}
    onnx.save(
        infer_outputs("float a, float b, float c", "p = Mul(a, b)  q = Mul(c, a)  y = Add(p, q)"),
        tmp_path / "m.onnx",
    )
    execute("-i", tmp_path / "m.onnx", *flags)
    assert operator_types(tmp_path / "out.onnx") == ["Add", "Mul"]


def test_the_module_of_the_manual_runs_from_cxx_and_python(tmp_path):
    (tmp_path / "digits.onnx").symlink_to(DIGITS / "model.onnx")
    (tmp_path / "reader.yaml").write_text(listings("modules.md", "yaml")[0])
    execute("module", "reader.yaml", "--output", "reader.kiln", "--target", "portable", cwd=tmp_path)
    ending = "return probabilities.size() == 20 && count == 2 ? 0 : 1;"
    source = tmp_path / "reader.cpp"
    source.write_text(
        f"#include <kiln/runtime.hpp>\nint main() {{ {listings('runtime.md', 'cpp')[0]} {ending} }}"
    )
    execute(program=compile_with_kiln(source, tmp_path / "reader", "-std=c++17"), cwd=tmp_path)
    assert "libkiln.so" not in execute(tmp_path / "reader", program="ldd").out
    script = (
        listings("runtime.md", "python")[0]
        + "print(count, round(probabilities.sum()), round(outputs['probabilities'].sum()))"
    )
    assert (
        execute(
            "-c", script, program=sys.executable, cwd=tmp_path, env={"PYTHONPATH": str(ROOT / "python")}
        ).out
        == "2 2 1\n"
    )


def test_the_python_of_the_manual_runs(tmp_path):
    (tmp_path / "model.onnx").symlink_to(DIGITS / "model.onnx")
    script = "".join(listings("python.md", "python")) + "print(session.get_providers()[0])"
    printed = execute(
        "-c", script, program=sys.executable, cwd=tmp_path, env={"PYTHONPATH": str(ROOT / "python")}
    ).out
    assert printed == "[('image', 'tensor(float)', ['batch', 1, 8, 8])]\nKilnExecutionProvider\n"
    assert (tmp_path / "model.kiln").exists()
