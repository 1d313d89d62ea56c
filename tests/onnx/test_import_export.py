"""Opsets, functions, external data and what the export keeps."""

import numpy as np
import onnx
import pytest
from harness import check_model, convert, kiln, normal, operator_types, parse, run_bundle

IMAGE = {"x": normal(2, 4, 3, 6)}
OLD_FORMS = [
    (7, "y = Upsample<scales=[1.0,1.0,2.0,1.5]>(x)"),
    (7, "y = BatchNormalization<spatial=1>(x, g, g, g, g)"),
    (7, "y = Dropout<ratio=0.4>(x)"),
    (8, "y = Slice<starts=[1,-2], ends=[9,-1], axes=[1,3]>(x)"),
    (9, 'y = Upsample<mode="linear">(x, grow)'),
    (10, "y = Resize(x, grow)"),
    (10, "y = Resize(x, shrink)"),
    (10, "y = Clip<min=-0.5>(x)"),
    (10, "y = Pad<pads=[0,0,1,0,0,0,2,1], value=7.0>(x)"),
    (11, "y = Resize(x, nothing, grow)"),
    (11, "y = Hardmax<axis=2>(x)"),
    (11, "y = LogSoftmax(x)"),
    (11, "y, z = Split<axis=1, split=[1,3]>(x)"),
    (12, "u = Unsqueeze<axes=[0,-1]>(x)  y = Squeeze<axes=[0,5]>(u)"),
    (12, "y = ReduceSum<axes=[1,2]>(x)"),
    (13, "y = ReduceL2<axes=[-1]>(x)"),
    (17, "y, z = Split<axis=3>(x)"),
    (17, "y = ReduceMax(x)"),
    (18, "y = GroupNormalization<num_groups=2>(x, pair, pair)"),
]


@pytest.mark.parametrize(("opset", "body"), OLD_FORMS)
def test_an_old_form_keeps_its_meaning(opset, body, tmp_path):
    model = parse(
        f"(float[2,4,3,6] x) => (float[?,?,?,?] y) {{ {body} }}",
        opset=opset,
        g=abs(normal(4)),
        pair=normal(2),
        grow=np.float32([1, 1, 1.7, 2]),
        shrink=np.float32([1, 1, 0.7, 0.6]),
        nothing=np.float32([]),
    )
    check_model(model, tmp_path, IMAGE, targets=["cpu"])


@pytest.mark.parametrize("opset", range(7, 30))
def test_the_export_keeps_the_opset_from_13_on(opset, tmp_path):
    model = parse(
        "(float[2,4,3,6] x) => (float[?,?,?,?] y) { m = ReduceMean(x)  y = Sub(x, m) }", opset=opset
    )
    export, bundle = convert(model, tmp_path)
    assert onnx.load(export).opset_import[0].version == max(opset, 13)
    np.testing.assert_allclose(run_bundle(bundle, IMAGE)[0], IMAGE["x"] - IMAGE["x"].mean(), atol=1e-6)


def test_an_opset_before_7_is_refused(tmp_path):
    onnx.save(parse("(float[1] x) => (float[1] y) { y = Add(x, x) }", opset=6), tmp_path / "m.onnx")
    assert "opset 6, and kiln reads 7 to 29" in kiln("-i", tmp_path / "m.onnx", code=3).err


def test_local_functions_are_inlined(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18, "local": 1]>
        main (float[2,4,3,6] x) => (float[?,?,?,?] y) { a = local.Twice<slope=0.3>(x)  y = local.Once(a) }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Twice <slope> (x) => (y) { t = local.Once<alpha: float = @slope>(x)  y = local.Once<alpha=2.0>(t) }
        <domain: "local", opset_import: ["": 18]>
        Once <alpha: float = 0.5> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }""")
    export, bundle = convert(model, tmp_path)
    assert operator_types(export) == ["LeakyRelu"] * 3
    x = IMAGE["x"]
    np.testing.assert_allclose(run_bundle(bundle, IMAGE)[0], np.where(x < 0, x * 0.3, x), rtol=1e-6)


def save_with_external_data(path):
    model = parse("(float[2,64] x) => (float[2,64] y) { y = MatMul(x, w) }", w=normal(64, 64))
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")


def test_external_data_may_be_a_link_as_in_a_model_cache(tmp_path):
    (tmp_path / "snapshot").mkdir()
    save_with_external_data(tmp_path / "snapshot" / "m.onnx")
    (tmp_path / "blobs").mkdir()
    for name in ("m.onnx", "weights.bin"):
        (tmp_path / "snapshot" / name).rename(tmp_path / "blobs" / f"hash of {name}")
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/hash of {name}")
    _, bundle = convert(tmp_path / "snapshot" / "m.onnx", tmp_path)
    x = normal(2, 64)
    np.testing.assert_allclose(run_bundle(bundle, {"x": x})[0], x @ normal(64, 64), atol=1e-4)


@pytest.mark.parametrize("fault", ["missing", "short", "outside"])
def test_bad_external_data_is_named(fault, tmp_path):
    save_with_external_data(tmp_path / "m.onnx")
    if fault == "missing":
        (tmp_path / "weights.bin").unlink()
    elif fault == "short":
        (tmp_path / "weights.bin").write_bytes(b"123")
    else:
        model = onnx.load(tmp_path / "m.onnx", load_external_data=False)
        model.graph.initializer[0].external_data[0].value = f"../{tmp_path.name}/weights.bin"
        (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    message = kiln("-i", tmp_path / "m.onnx", "--output_dir", tmp_path, code=3).err
    assert "weight 'w'" in message
    assert "weights.bin" in message


def test_metadata_and_awkward_names_survive(tmp_path):
    model = parse("(float[n] x) => (float[n] y) { t = Neg(x)  y = Exp(t) }")
    first, last = 'in "put"\n*/', "../<script>é"
    model.graph.input[0].name = model.graph.node[0].input[0] = first
    model.graph.output[0].name = model.graph.node[1].output[0] = last
    model.graph.node[0].name = "*/ }\n#error"
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "a + b\\"
    onnx.helper.set_model_props(model, {"labels": "cat,dog"})
    export, _ = check_model(model, tmp_path, {first: normal(3)})
    exported = onnx.load(export)
    assert exported.graph.output[0].name == last
    assert {entry.key: entry.value for entry in exported.metadata_props} == {"labels": "cat,dog"}


def test_inputs_and_weights_may_be_outputs_and_inputs_may_be_unused(tmp_path):
    model = parse(
        "(float[3] x, int32[2] unused) => (float[3] x, float[3] w, float[3] y, float[3] z) "
        "{ y = Identity(x)  z = Identity(y) }",
        w=normal(3, scale=2),
    )
    check_model(model, tmp_path, {"x": normal(3), "unused": np.int32([1, 2])})


def overridable_shape():
    return parse("(float[6] x, int64[2] shape) => (float[?,?] y) { y = Reshape(x, shape) }", shape=[2, 3])


def test_an_operand_that_must_be_known_says_how_to_make_it_so(tmp_path):
    model = parse("(float[2,3] x, int64[1] axes) => (float[?,?] y) { y = ReduceSum(x, axes) }", axes=[0])
    onnx.save(model, tmp_path / "m.onnx")
    message = kiln("-i", tmp_path / "m.onnx", code=3).err
    assert "--bind axes=FILE (or --passes remove_initializer_from_input)" in message

    np.save(tmp_path / "axes.npy", [1])
    for flags, shape in [
        (["--bind", f"axes={tmp_path}/axes.npy"], (2, 1)),
        (["--passes", "remove_initializer_from_input"], (1, 3)),
    ]:
        _, bundle = convert(tmp_path / "m.onnx", tmp_path, *flags)
        assert run_bundle(bundle, {"x": normal(2, 3)})[0].shape == shape


def test_a_shape_may_come_from_data(tmp_path):
    check_model(overridable_shape(), tmp_path, {"x": normal(6)}, {"x": normal(6), "shape": [-1, 1]})


def test_before_ir_version_4_listed_initializers_are_constants(tmp_path):
    model = overridable_shape()
    model.ir_version, model.opset_import[0].version = 3, 8
    export, _ = check_model(model, tmp_path, {"x": normal(6)}, targets=["cpu"])
    assert [port.name for port in onnx.load(export).graph.input] == ["x"]


def test_large_weights_are_read_from_any_place_in_the_file_and_can_be_written_over_it(tmp_path):
    weights = {"a": normal(70, 90), "b": normal(90, 3)}
    whole = parse("(float[2,70] x) => (float[2,3] y) { t = MatMul(x, a)  y = MatMul(t, b) }", **weights)
    # protobuf merges messages that follow each other, so this is the same model with its weights first.
    first, rest = onnx.ModelProto(), onnx.ModelProto()
    first.graph.initializer.append(whole.graph.initializer[0])
    first.graph.initializer[0].doc_string = "a field that follows the data"
    rest.CopyFrom(whole)
    del rest.graph.initializer[0]
    path = tmp_path / "model.onnx"
    content = first.SerializeToString() + rest.SerializeToString()
    path.write_bytes(content)
    kiln("-i", path, "--output_model", path)
    exported = {
        tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer
    }
    np.testing.assert_equal(exported, weights)

    for length in (5, 100, first.ByteSize() - 1, len(content) - 1):
        path.write_bytes(content[:length])
        assert "cut short" in kiln("-i", path, "--output_dir", tmp_path, code=3).err
