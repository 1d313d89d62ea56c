"""What the manual lists and shows is what kiln does."""

import re
import sys

import onnx
from harness import (
    DIGITS,
    KILN,
    ROOT,
    build_plugin,
    compile_with_kiln,
    execute,
    infer_outputs,
    operator_types,
)


def test_the_table_of_operators_is_the_registrys():
    execute(ROOT / "scripts" / "operator_table.py", KILN, "--check", program=sys.executable)


def test_the_plugins_of_the_tutorial_work(tmp_path):
    transform, pattern = re.findall(
        r"```cpp\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text(), re.DOTALL
    )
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
    def listing(page, language):
        return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]

    (tmp_path / "digits.onnx").symlink_to(DIGITS / "model.onnx")
    (tmp_path / "reader.yaml").write_text(listing("modules.md", "yaml"))
    execute("module", "reader.yaml", "--output", "reader.kiln", "--target", "portable", cwd=tmp_path)
    ending = "return probabilities.size() == 20 && count == 2 ? 0 : 1;"
    source = tmp_path / "reader.cpp"
    source.write_text(
        f"#include <kiln/runtime.hpp>\nint main() {{ {listing('runtime.md', 'cpp')} {ending} }}"
    )
    execute(program=compile_with_kiln(source, tmp_path / "reader", "-std=c++17"), cwd=tmp_path)
    assert "libkiln.so" not in execute(tmp_path / "reader", program="ldd").out
    script = (
        listing("runtime.md", "python")
        + "print(count, round(probabilities.sum()), round(outputs['probabilities'].sum()))"
    )
    assert (
        execute(
            "-c", script, program=sys.executable, cwd=tmp_path, env={"PYTHONPATH": str(ROOT / "python")}
        ).out
        == "2 2 1\n"
    )
