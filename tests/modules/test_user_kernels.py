"""GLSL kernels and fields from a description, launched on ndarrays."""

import json

import kiln as aot
import numpy as np
import pytest
from harness import TARGETS, inspect, kiln, normal
from in_process import package

SAXPY = """
kernels:
  saxpy:
    parameters:
      y: float32[n]
      x: float32[n]
      a: float32
    threads: n
    source: void main() { y[index] += a * x[index]; }
"""


def one_kernel(source="void main() {}", parameters=None, **keys):
    kernel = {"parameters": parameters or {"x": "float32[n]"}, "threads": 1, "source": source} | keys
    return json.dumps({"kernels": {"k": {key: value for key, value in kernel.items() if value is not None}}})


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("length", [0, 1, 65, 64 * 65535 + 7])
def test_ndarrays_are_sized_at_run_time(length, target, device, tmp_path):
    saxpy = device.load(package(tmp_path, SAXPY, target=target))["saxpy"]
    x, y = np.arange(length, dtype=np.float32), device.array(np.ones(length, np.float32))
    saxpy(y, a=2, x=x)
    np.testing.assert_array_equal(y.numpy(), 1 + 2 * x)


def test_one_ndarray_for_two_parameters_and_a_module_from_memory(device, tmp_path):
    x = device.array(np.float32([1, 2]))
    device.load(package(tmp_path, SAXPY).read_bytes())["saxpy"](x, x, 2)
    assert x.numpy().tolist() == [3, 6]


def test_values_of_every_shape_go_in_and_come_back(device, tmp_path):
    values = {
        "flag": ("bool", np.bool_(True)),
        "three": ("vec3", np.float32([1, 2, 3])),
        "wide": ("int64", np.int64(-(2**40))),
        "pair": ("ivec2", np.int32([-4, 5])),
        "matrix": ("mat3x2", normal(2, 3)),
        "third": ("float64", np.float64(1 / 3)),
        "small": ("uint8", np.uint8(200)),
    }
    copies = "".join(f"{name}_copy = {name};" for name in values)
    description = one_kernel(
        f"void main() {{ {copies} product = matrix * three; }}",
        {name: kind for name, (kind, _) in values.items()},
        returns={f"{name}_copy": kind for name, (kind, _) in values.items()} | {"product": "vec2"},
    )
    *results, product = device.load(package(tmp_path, description))["k"](*(v for _, v in values.values()))
    for result, (_, value) in zip(results, values.values(), strict=True):
        np.testing.assert_array_equal(result, value, strict=True)
    np.testing.assert_allclose(product, values["matrix"][1] @ values["three"][1], rtol=1e-6)


def test_results_start_at_zero_and_can_go_to_an_ndarray(device, tmp_path):
    source = "void main() { atomicAdd(total, x[index]); }"
    total = device.load(
        package(tmp_path, one_kernel(source, {"x": "int[n]"}, threads="n", returns={"total": "int"}))
    )["k"]
    x, kept = device.array(np.arange(100, dtype=np.int32)), device.zeros((), np.int32)
    assert total(x) == total(x) == [4950]
    assert total(x, total=kept) == [None]
    assert kept.numpy() == 4950


def test_threads_in_three_axes_and_from_a_value(device, tmp_path):
    source = (
        "void main() { x[(index.z * h + index.y) * w + index.x] = index.x + 10 * index.y + 100 * index.z; }"
    )
    description = one_kernel(
        source, {"x": "int32[d, h, w]", "count": "int32"}, threads=["w", "h", "min(count, d)"]
    )
    fill = device.load(package(tmp_path, description))["k"]
    z, y, x = np.indices((3, 5, 9))
    grid = np.zeros((3, 5, 9), np.int32)
    for count in (1, 2, 7):
        fill(grid, count)
        np.testing.assert_array_equal(grid, (x + 10 * y + 100 * z) * (z < count))
    with pytest.raises(aot.KilnError, match="'count' is -1, but it is a count"):
        fill(grid, -1)


def test_templates(device, tmp_path):
    description = one_kernel(
        "void main() { for (int i = 0; i < N; ++i) x[index * N + i] *= T(N); }",
        {"x": "T[n, N]"},
        threads="n",
        templates=[{"T": ["float32", "int32"], "N": [2, 3]}, {"T": "uint32", "N": 1}],
    )
    module = device.load(package(tmp_path, description))
    assert len(module.functions) == 5
    for name, dtype, width in [("k<T=int32, N=3>", np.int32, 3), ("k|N=2,T=float32,", np.float32, 2)]:
        x = np.ones((4, width), dtype)
        module[name](x)
        assert (x == width).all()
    with pytest.raises(aot.KilnError, match=r"Did you mean 'k<N=1,T=uint32>'"):
        module["k<N=7,T=uint32>"]


@pytest.mark.parametrize("target", TARGETS)
def test_fields_last_and_belong_to_their_module(target, device, tmp_path):
    fields = """
    fields:
      calls: int32
      table: float32[2, 3]
    kernels:
      tick:
        threads: 6
        source: void main() { table[index] += index; if (index == 0) ++calls; }
      double:
        parameters: {x: "float32[a, b]"}
        threads: a * b
        source: void main() { x[index] *= 2; }
    """
    bundle = package(tmp_path, fields, target=target)
    module, other = device.load(bundle), device.load(bundle)
    module.fields["table"].write([[10] * 3] * 2)
    module["tick"]()
    module["tick"]()
    module["double"](module.fields["table"])
    assert module.fields["table"].numpy().tolist() == [[20, 24, 28], [32, 36, 40]]
    assert (module.fields["calls"].numpy(), other.fields["calls"].numpy()) == (2, 0)


@pytest.mark.parametrize("block", ["layout(push_constant) uniform", "layout(binding = 5) uniform"])
def test_a_whole_shader_as_windows_saves_it(block, device, tmp_path):
    shader = f"""// Scales.
    #version 450
    #include "my lib/twice.glsl"
    layout(local_size_x = 32) in;
    layout(binding = 1) writeonly buffer B {{ vec2 to[]; }};
    layout(binding = 0) readonly buffer A {{ vec2 from[]; }};
    {block} P {{ uint n; vec2 scale; }} p;
    void main() {{ uint i = gl_GlobalInvocationID.x; if (i < p.n) to[i] = twice(from[i]) * p.scale; }}"""
    (tmp_path / "my lib").mkdir()
    for name, text in [("k.comp", shader), ("my lib/twice.glsl", "vec2 twice(vec2 x) {\nreturn 2 * x; }")]:
        (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    parameters = {"x": "float32[n, 2]", "y": "float32[n, 2]", "scale": "vec2"}
    description = json.loads(one_kernel(None, parameters, threads="n", file="k.comp"))
    (tmp_path / "m.json").write_text(
        json.dumps(description, indent="\t"), encoding="utf-8-sig", newline="\r\n"
    )
    scale = device.load(package(tmp_path, tmp_path / "m.json"))["k"]
    x, y = device.array(normal(70, 2)), device.zeros((70, 2))
    for factors in ([1, 2], [4, 8]):
        scale(x, y, factors)
        np.testing.assert_array_equal(y.numpy(), 2 * x.numpy() * factors)


def test_launches_that_do_not_fit(device, tmp_path):
    saxpy = device.load(package(tmp_path, SAXPY))["saxpy"]
    x, stream = device.zeros(4), aot.Stream(device)
    for arguments, named, complaint in [
        ((x, device.zeros(4, np.int32), 1), {}, r"'x' is int32\[4\], but the kernel takes float32\[n\]"),
        ((x, device.zeros((4, 1)), 1), {}, r"'x' is float32\[4, 1\]"),
        ((x, device.zeros(5), 1), {}, "and 'y' has made n 4"),
        ((x, x, np.float64(1)), {}, r"'a' is float64\[\]"),
        ((x, x, x), {}, "'a' must be a value"),
        ((x, normal(4), 1), {}, "'x' must be an ndarray"),
        ((x, x), {}, "'a' .* was not given"),
        ((x, x, 1, 1), {}, "4 arguments were given"),
        ((x, x, 1), {"y": x}, "'y' was given twice"),
        ((x, x), {"A": 1}, "Did you mean 'a'"),
        ((x, aot.Device().zeros(4), 1), {}, "on another device"),
    ]:
        with pytest.raises(aot.KilnError, match=f"'saxpy': .*{complaint}"):
            stream.launch(saxpy, *arguments, **named)
    assert stream.is_done()


MANY = dict.fromkeys("abcde", "float32[n]")
REFUSALS = [
    ("kernel: {}", "line 1: there is no key 'kernel' here. Did you mean 'kernels'?"),
    ("", "holds 0 YAML or JSON documents"),
    ("kernels:", "there is no model, kernel, graph or field"),
    ("fields: {a: int32[2, 2]}", "put quotes around"),
    ("fields:\n  a: int32\n  a: int32", "line 3: 'a' is given twice"),
    ("fields: &a {b: *a}", "nested too deeply"),
    ("fields:\n  a: int32[n]", "needs a fixed shape"),
    (
        SAXPY.replace("void main() { y[index] +=", "|\n      void main() {\n        z[index] +="),
        ".yaml:11: error: 'z'",
    ),
    (one_kernel(parameters={"x": "flot[3]"}), "'x' has the type 'flot[3]'"),
    (one_kernel(parameters={"x": "bfloat16[3]"}), "GLSL has no type for bfloat16"),
    (one_kernel(parameters={"input": "float[3]"}), "GLSL reserves the name 'input'"),
    (one_kernel(parameters={"x; //": "float[3]"}), "not one that GLSL can use"),
    (one_kernel(parameters={"n": "float[n]"}), "'n' is used twice"),
    (one_kernel(threads="m"), "nothing sets the size 'm'"),
    (one_kernel(threads="n +"), "expected a whole number or a name at the end of 'n +'"),
    (one_kernel(threads="n / 0"), "a divisor other than 0"),
    (one_kernel(threads=None), "either 'threads' or 'groups'"),
    (one_kernel(None, file="missing.comp"), "missing.comp': No such file"),
    (one_kernel(returns={"r": "int"}), "never sets 'r'"),
    (one_kernel(templates={"N": "1\n#error"}), "a template's argument is a name"),
    (
        one_kernel("layout(binding = 9) uniform sampler2D t; void main() { x[0] = texture(t, vec2(0)).x; }"),
        "an image",
    ),
    (
        one_kernel("#version 450\nlayout(binding = 1) buffer B { int b; }; void main() { b = 1; }"),
        "the binding 1",
    ),
    (
        one_kernel("#version 450\nlayout(push_constant) uniform P { int m; }; void main() { int i = m; }"),
        "takes 'm'",
    ),
    # What phones lack
    (
        one_kernel(workgroup_size=256),
        "maxComputeWorkGroupInvocations of 256, which the target portable lacks",
    ),
    (one_kernel("shared vec3 s[1025]; void main() { s[0].x = 1; }"), "maxComputeSharedMemorySize of 16400"),
    (
        one_kernel("void main() { a[0] = b[0] + c[0] + d[0] + e[0]; }", MANY),
        "of 5, which the target portable lacks",
    ),
    (one_kernel("void main() { x[0] = uint8_t(1); }", {"x": "uint8[n]"}), "use --target mobile"),
    (one_kernel("void main() { ++x[0]; }", {"x": "int64[n]"}), "needs shaderInt64"),
]


@pytest.mark.parametrize(("description", "complaint"), REFUSALS, ids=range(len(REFUSALS)))
def test_a_wrong_description_writes_nothing(description, complaint, tmp_path):
    said = package(tmp_path, description, target="portable", code=3)
    assert complaint in said
    assert "module0.yaml" in said
    assert not (tmp_path / "executable.kiln").exists()


def test_signatures(device, tmp_path):
    bundle = package(tmp_path, SAXPY)
    saxpy = device.load(bundle)["saxpy"]
    assert saxpy.kind == "kernel"
    assert [(p.name, p.dtype, p.shape, p.passing) for p in saxpy.parameters[1:]] == [
        ("x", np.float32, (-1,), "ndarray"),
        ("a", np.float32, (), "value"),
    ]
    assert "kernel  saxpy  (y: float32[n], x: float32[n], a: float32)" in kiln("inspect", bundle).out
    assert inspect(bundle)["functions"][0]["parameters"][0]["shape"] == ["n"]
    assert "'saxpy': the argument 'y' (float32[n]) was not given" in kiln("run", bundle, code=2).err
    first = bundle.read_bytes()
    (tmp_path / "elsewhere").mkdir()
    assert package(tmp_path / "elsewhere", SAXPY).read_bytes() == first
