"""What only the targets for GPUs do: shared depths, split products, vector loads and cooperative matrices."""

import json
import zipfile

import numpy as np
import pytest
from harness import (
    CHOSEN_TARGETS,
    NO_MATRICES,
    assert_same,
    check_model,
    convert,
    count_dispatches,
    execute,
    infer_outputs,
    inspect,
    normal,
    run_bundle,
    run_onnxruntime,
    save_inputs,
    schedules_of,
)

GPUS = [target for target in ("desktop", "mobile") if target in (CHOSEN_TARGETS or [target])]
pytestmark = pytest.mark.parametrize("target", GPUS)


def product(rows, depth, columns, kind="float", dtype=np.float32):
    return infer_outputs(
        f"{kind}[{rows},{depth}] x",
        "p = MatMul(x, w)  s = Add(p, bias)  y = Relu(s)",
        w=normal(depth, columns, scale=depth**-0.5).astype(dtype),
        bias=normal(columns).astype(dtype),
    )


@pytest.mark.parametrize("sizes", [(1, 576, 192), (1, 67, 13), (3, 1001, 36), (7, 256, 100)], ids=str)
def test_a_product_with_few_rows_shares_its_depth(sizes, target, tmp_path):
    _, bundle = check_model(product(*sizes), tmp_path, {"x": normal(*sizes[:2])}, targets=[target])
    assert schedules_of(bundle) == ["matrix_vector"]


def test_dynamic_rows_take_one_dispatch_whether_few_or_many(target, tmp_path):
    feeds = [{"x": normal(rows, 200)} for rows in (1, 4, 5, 131, 0)]
    _, bundle = check_model(product("n", 200, 44), tmp_path, *feeds, targets=[target])
    assert count_dispatches(bundle) == 1


def test_a_deep_product_with_few_results_is_split(target, tmp_path):
    _, bundle = check_model(product(33, 16384, 40), tmp_path, {"x": normal(33, 16384)}, targets=[target])
    assert schedules_of(bundle) == ["shared_tiles", "map"]


def test_a_deep_convolution_of_a_small_image_is_split(target, tmp_path):
    model = infer_outputs(
        "float[1,2048,7,7] x",
        "c = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w)  y = Tanh(c)",
        w=normal(100, 2048, 3, 3, scale=0.005),
    )
    _, bundle = check_model(model, tmp_path, {"x": normal(1, 2048, 7, 7)}, targets=[target])
    assert count_dispatches(bundle) == 2


@pytest.mark.parametrize("sizes", [(1024, 24, 1028), (1031, 19, 1025)], ids=str)
def test_a_large_product_has_large_tiles(sizes, target, tmp_path):
    flags = ["--compiler_options", "keep_glsl=true"]
    _, bundle = check_model(
        product(*sizes), tmp_path, {"x": normal(*sizes[:2])}, flags=flags, targets=[target]
    )
    source = zipfile.ZipFile(bundle).read("kernels/0_shared_tiles.comp").decode()
    assert source.count("fma(") >= 4 * 32
    assert ("result_quads" in source) == (sizes[2] % 4 == 0)


HALF_PRODUCTS = {
    "whole": lambda: (product(64, 64, 128, "float16", np.float16), (64, 64)),
    "ragged": lambda: (product(45, 77, 23, "float16", np.float16), (45, 77)),
    "dynamic": lambda: (product("n", 40, 48, "float16", np.float16), (19, 40)),
    "convolution": lambda: (
        infer_outputs(
            "float16[1,12,9,11] x",
            "y = Conv<pads=[1,1,1,1]>(x, w)",
            w=normal(20, 12, 3, 3, scale=0.1).astype(np.float16),
        ),
        (1, 12, 9, 11),
    ),
}


@pytest.mark.parametrize("name", HALF_PRODUCTS)
def test_cooperative_matrices_and_their_fallback_agree(name, target, tmp_path):
    model, shape = HALF_PRODUCTS[name]()
    inputs = {"x": normal(*shape).astype(np.float16)}
    _, bundle = convert(model, tmp_path, target=target)
    assert "kernels/0_shared_tiles_matrices.spv" in zipfile.ZipFile(bundle).namelist()
    assert "cooperativeMatrix" not in inspect(bundle)["features"]
    wanted = run_onnxruntime(model, inputs)
    assert_same(run_bundle(bundle, inputs), wanted, rtol=2e-3, atol=2e-3)
    assert_same(run_bundle(bundle, inputs, env=NO_MATRICES), wanted, rtol=2e-3, atol=2e-3)


def test_the_form_with_matrices_is_the_one_that_is_loaded(target, tmp_path):
    if CHOSEN_TARGETS:
        pytest.skip("another driver may have no cooperative matrices")
    model, shape = HALF_PRODUCTS["whole"]()
    _, bundle = convert(model, tmp_path, target=target)
    spoilt = tmp_path / "spoilt.kiln"
    with zipfile.ZipFile(bundle) as source, zipfile.ZipFile(spoilt, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, b"none" if name.endswith("_matrices.spv") else source.read(name))
    folder = save_inputs(tmp_path / "inputs", {"x": normal(*shape).astype(np.float16)})
    assert "not SPIR-V" in execute("run", spoilt, "--input_dir", folder, code=3).err
    execute("run", spoilt, "--input_dir", folder, env=NO_MATRICES)


def test_float32_is_never_rounded_for_cooperative_matrices(target, tmp_path):
    _, bundle = convert(product(64, 64, 64), tmp_path, target=target)
    assert not any("matrices" in name for name in zipfile.ZipFile(bundle).namelist())


@pytest.mark.parametrize("bits", ["128", "512"])
def test_reductions_at_other_subgroup_sizes(bits, target, tmp_path):
    """lavapipe has a lane for each 32 bits of its vectors."""
    model = infer_outputs("float[3,1000] x", "y = Softmax(x)  y1 = LayerNormalization(x, w)", w=normal(1000))
    inputs = {"x": normal(3, 1000, scale=3)}
    _, bundle = convert(model, tmp_path, target=target)
    assert "subgroupArithmetic" in inspect(bundle)["features"]
    assert_same(
        run_bundle(bundle, inputs, env={"LP_NATIVE_VECTOR_WIDTH": bits}), run_onnxruntime(model, inputs)
    )


@pytest.mark.parametrize("after_convolution", [False, True])
@pytest.mark.parametrize(
    "norm",
    [
        "n = GroupNormalization<num_groups=4>(c, scale, bias)",
        "n = InstanceNormalization(c, scale, bias)",
        "g = Reshape(c, grouped)  i = InstanceNormalization(g, four, four)  s = Shape(c)  n = Reshape(i, s)",
    ],
)
def test_a_group_or_instance_norm_is_one_dispatch(norm, after_convolution, target, tmp_path):
    source = "Conv(x, w)" if after_convolution else "Identity(x)"
    weights = {"scale": normal(24), "bias": normal(24, scale=2), "four": normal(4), "grouped": [0, 4, -1]}
    body = f"c = {source}  {norm}  y = Tanh(n)"
    model = infer_outputs("float[2,24,13,17] x", body, 21, w=normal(24, 24, 1, 1), **weights)
    _, bundle = check_model(model, tmp_path, {"x": normal(2, 24, 13, 17)}, targets=[target])
    assert count_dispatches(bundle) == 1 + after_convolution


def test_a_sum_over_a_dynamic_length(target, tmp_path):
    model = infer_outputs("float[3,n] x", "y = ReduceMean(x, last)  y1 = ReduceMax(x)", last=[-1])
    check_model(model, tmp_path, *({"x": normal(3, n)} for n in (1, 4096, 50001)), targets=[target])


@pytest.mark.parametrize("kinds", ["uint8 int8", "int8 int8", "uint8 uint8"])
def test_bytes_multiply_exactly_with_and_without_dot_products(kinds, target, tmp_path):
    left, right = kinds.split()

    def codes(kind, *shape):
        return np.random.default_rng(shape).integers(0, 256, shape).astype(kind)

    # onnxruntime's own sums of uint8 by int8 saturate on a processor that has no VNNI.
    def product(feed):
        return [(np.int32(feed["x"]) - feed["p"]) @ (np.int32(w) - q)]

    w, q = codes(right, 333, 70), codes(right, 70)
    model = infer_outputs(f"{left}[n,333] x, {left} p", "y = MatMulInteger(x, w, p, q)", w=w, q=q)
    feeds = [{"x": codes(left, rows, 333), "p": codes(left)} for rows in (1, 131)]
    _, bundle = convert(model, tmp_path, target=target)
    for feed in feeds:
        assert_same(run_bundle(bundle, feed), product(feed))
    assert count_dispatches(bundle) == 1
    assert "shaderIntegerDotProduct" not in inspect(bundle)["features"]
    plain = tmp_path / "plain.kiln"
    with zipfile.ZipFile(bundle) as source, zipfile.ZipFile(plain, "w") as copy:
        manifest = json.loads(source.read("manifest.json"))
        assert (
            manifest["kernels"][0].pop("with_matrices")["needs"]["features"].count("shaderIntegerDotProduct")
        )
        for name in source.namelist():
            copy.writestr(name, json.dumps(manifest) if name == "manifest.json" else source.read(name))
    assert_same(run_bundle(plain, feeds[1]), product(feeds[1]))


@pytest.mark.parametrize("head", [16, 128, 200])
def test_a_long_cache_is_shared_among_workgroups(head, target, tmp_path):
    model = infer_outputs(
        f"float[1,4,n,{head}] q, float[1,2,m,{head}] k, float[1,2,m,{head}] v, float[n,m] mask",
        "a = Attention(q, k, v, mask)  y = Tanh(a)",
        23,
    )

    def feed(queries, keys, hidden=-np.inf):
        mask = np.zeros((queries, keys), np.float32)
        mask[:, : keys // 2] = hidden
        shapes = {"q": (1, 4, queries, head), "k": (1, 2, keys, head), "v": (1, 2, keys, head)}
        return {name: normal(*shape, scale=1 + i) for i, (name, shape) in enumerate(shapes.items())} | {
            "mask": mask
        }

    feeds = [feed(1, 511), feed(1, 512), feed(3, 1001), feed(2, 777, -1e9), feed(5, 600)]
    _, bundle = check_model(model, tmp_path, *feeds, targets=[target], atol=5e-5)
    assert schedules_of(bundle).count("attention") == 2
