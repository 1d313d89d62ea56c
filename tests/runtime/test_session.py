"""kiln.convert and kiln.InferenceSession, beside onnxruntime's session."""

import logging
import os
import threading

import kiln
import numpy as np
import onnx
import onnxruntime
import pytest
from harness import (
    DIGITS,
    assert_same,
    compile_with_kiln,
    convert,
    execute,
    inspect,
    normal,
    parse,
    run_onnxruntime,
)

pytestmark = pytest.mark.usefixtures("device")
FEED = {"x": normal(3, 16)}


def described(scale=1.0):
    model = parse(
        """(float[batch,16] x, float[1] gain) => (float[batch,4] y, int64[batch] best) {
            m = MatMul(x, w)  y = Mul(m, gain)  best = ArgMax<axis=1, keepdims=0>(y) }""",
        w=normal(16, 4) * scale,
        gain=np.float32([2]),
    )
    model.producer_name, model.domain, model.model_version = "a tool", "example.org", 7
    model.doc_string, model.graph.doc_string = "Of the model.", "Of the graph."
    onnx.helper.set_model_props(model, {"labels": 'чай\n"b"', "empty": ""})
    return model


@pytest.fixture
def compilations(tmp_path, monkeypatch, caplog):
    """Counts how often a session has compiled, with a cache of its own."""
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / "cache"))
    caplog.set_level(logging.INFO, "kiln")
    return lambda: sum(message.startswith("compiling") for message in caplog.messages)


@pytest.mark.parametrize("form", ["path", "bytes", "proto", "bundle", "conversion"])
def test_a_session_answers_as_onnxruntimes_does(form, tmp_path, compilations):
    model = described()
    bundle = convert(model, tmp_path)[1]
    forms = {
        "path": tmp_path / "source.onnx",
        "bytes": model.SerializeToString(),
        "proto": model,
        "bundle": str(bundle),
    }
    ours = kiln.InferenceSession(forms.get(form) or kiln.convert(model), providers=["CPUExecutionProvider"])
    theirs = onnxruntime.InferenceSession(model.SerializeToString())
    for names in (None, [], ["best", "y"], ["best"]):
        assert_same(ours.run(names, FEED), theirs.run(names, FEED))
    assert_same(ours.run(None, FEED | {"gain": [-1.0]}), theirs.run(None, FEED | {"gain": np.float32([-1])}))
    for method in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        mine, wanted = (
            [(port.name, port.type, port.shape) for port in getattr(each, method)()]
            for each in (ours, theirs)
        )
        assert mine == wanted
    for key, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), key)
    with pytest.raises(kiln.KilnError, match="no output 'z'"):
        ours.run(["z"], FEED)


def test_the_cache_follows_the_model_its_data_and_the_options(tmp_path, compilations):
    path = tmp_path / "model.onnx"
    for scale, options, count in [(1, {}, 1), (1, {}, 1), (3, {}, 2), (3, {"batch_size": 3}, 3), (1, {}, 3)]:
        (tmp_path / "data").unlink(missing_ok=True)
        onnx.save(described(scale), path, save_as_external_data=True, location="data", size_threshold=0)
        assert_same(
            kiln.InferenceSession(path, **options).run(None, FEED), run_onnxruntime(described(scale), FEED)
        )
        assert compilations() == count


def test_an_option_that_reads_a_file_is_never_cached(tmp_path, compilations):
    for gain in (1, 5):
        np.save(tmp_path / "gain.npy", np.float32([gain]))
        session = kiln.InferenceSession(described(), bind={"gain": tmp_path / "gain.npy"})
        assert_same(
            session.run(None, FEED), run_onnxruntime(described(), FEED | {"gain": np.float32([gain])})
        )


def test_a_damaged_or_unwritable_cache_only_costs_time(tmp_path, compilations, monkeypatch):
    kiln.InferenceSession(described())
    next((tmp_path / "cache/bundles").glob("*.kiln")).write_bytes(b"PK\3\4 damaged")
    for _ in range(2):
        assert_same(kiln.InferenceSession(described()).run(None, FEED), run_onnxruntime(described(), FEED))
    assert compilations() == 2
    monkeypatch.setenv("KILN_CACHE_DIR", "/dev/null/cache")
    assert_same(kiln.InferenceSession(described()).run(None, FEED), run_onnxruntime(described(), FEED))


def test_convert_gives_what_the_executable_writes(tmp_path):
    export, bundle = convert(
        DIGITS / "model.onnx", tmp_path, "--input_shape", "image=2,1,8,8", target="cpu,mobile"
    )
    made = kiln.convert(
        DIGITS / "model.onnx", target=("cpu", "mobile"), input_shape={"image": np.float64([2, 1, 8, 8])}
    )
    assert (made.bundle, made.onnx) == (bundle.read_bytes(), export.read_bytes())
    kiln.convert(DIGITS / "model.onnx", output_dir=tmp_path / "alone", no_export_model=True)
    assert [path.name for path in (tmp_path / "alone").iterdir()] == ["executable.kiln"]


def test_errors_name_what_is_wrong(tmp_path):
    with pytest.raises(kiln.KilnError, match="Did you mean 'precision'"):
        kiln.convert(described(), precison="fp16")
    with pytest.raises(kiln.KilnError, match=r"missing\.onnx"):
        kiln.InferenceSession(tmp_path / "missing.onnx")
    with pytest.raises(kiln.KilnError, match="leave out precision"):
        kiln.InferenceSession(kiln.convert(described()), precision="fp16")


def test_other_threads_run_during_a_conversion(tmp_path):
    """The model arrives through a pipe, which this thread could not feed if the compiler held the GIL."""
    os.mkfifo(tmp_path / "model.onnx")
    made = []
    worker = threading.Thread(target=lambda: made.append(kiln.convert(tmp_path / "model.onnx")))
    worker.start()
    (tmp_path / "model.onnx").write_bytes(described().SerializeToString())
    worker.join()
    assert made[0].bundle.startswith(b"PK")


def test_metadata_and_blobs_reach_python_and_cxx(device, tmp_path):
    (tmp_path / "table").write_bytes(b"\0\xff\0")
    bundle = convert(
        described(),
        tmp_path,
        "--compiler_options",
        f"opaque_blobs={{table: @{tmp_path}/table}}",
        target="mobile,cpu",
    )[1]
    module = device.load(bundle)
    assert module.metadata == inspect(bundle)["metadata"] == {"labels": 'чай\n"b"', "empty": ""}
    assert module.blobs == {"table": b"\0\xff\0"}
    (tmp_path / "read.cpp").write_text("""#include <cstdio>
        #include <kiln/runtime.hpp>
        int main(int, char** words) {
          const kiln::aot::Module module(kiln::aot::Device::open(), words[1]);
          kiln_entry entry;
          kiln::aot::check(kiln_module_find_entry(module.get(), KILN_METADATA, "labels", &entry));
          std::printf("%s %zu %zu ", entry.data, module.metadata().size(), module.blobs().at("table").size());
          if (kiln_module_find_entry(module.get(), KILN_BLOBS, "tabel", &entry) != KILN_OK) std::puts(kiln_last_error());
        }""")
    said = execute(
        bundle, program=compile_with_kiln(tmp_path / "read.cpp", tmp_path / "read", "-std=c++17")
    ).out
    assert said == "чай\n\"b\" 2 3 the bundle has no blob 'tabel'. Did you mean 'table'?\n"
