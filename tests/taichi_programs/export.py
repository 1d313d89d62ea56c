"""Exports modules with Taichi into a folder, and notes in NAME.pickle what Taichi itself gives for some calls."""

import pickle
import sys
from pathlib import Path

import numpy as np
import taichi as ti
from taichi.math import mat2, vec2, vec3

FOLDER = Path(sys.argv[1])
RANDOM = np.random.default_rng(5)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


class Program:
    def __init__(self, name, caps=()):
        ti.init(arch=ti.vulkan, enable_fallback=False, offline_cache=False, log_level=ti.ERROR)
        self.name, self.caps, self.fields, self.calls = name, list(caps), {}, []

    def export(self, *kernels, add=lambda module: None):
        module = ti.aot.Module(caps=self.caps)
        for name, field in self.fields.items():
            module.add_field(name, field)
        for kernel in kernels:
            module.add_kernel(kernel)
        add(module)
        (FOLDER / self.name).mkdir()
        module.save(FOLDER / self.name)
        module.archive(str(FOLDER / f"{self.name}.tcm"))

    def call(self, name, run, **arguments):
        """`run` takes the arguments by name. Its ndarrays are noted before and after."""

        def values():
            return {
                key: value.to_numpy() if hasattr(value, "to_numpy") else value
                for key, value in arguments.items()
            }

        before = values()
        results = run(**arguments)
        results = [] if results is None else results if isinstance(results, tuple | list) else [results]
        results = [
            np.asarray(result.to_numpy() if hasattr(result, "to_numpy") else result) for result in results
        ]
        fields = {key: field.to_numpy() for key, field in self.fields.items()}
        self.calls.append((name, before, results, values(), fields))
        (FOLDER / f"{self.name}.pickle").write_bytes(pickle.dumps(self.calls))


def ndarray(values, element=None):
    rank = values.ndim - (len(element.get_shape()) if element else 0)
    dtype = element or ti.lang.util.to_taichi_type(values.dtype)
    array = ti.ndarray(dtype, values.shape[:rank])
    array.from_numpy(values)
    return array


def kernels(name="kernels", run_first=False):
    program = Program(name)

    @ti.kernel
    def blend(
        points: ti.types.ndarray(vec3, 1),
        scale: ti.f32,
        grid: ti.types.ndarray(ti.f32, 2),
        shift: vec2,
        negate: ti.u1,
        turn: mat2,
        count: ti.u32,
    ):
        for i in points:
            points[i].xy = turn @ points[i].xy * scale + shift
        for i, j in grid:
            grid[i, j] += (-1 if negate else 1) * points[i % points.shape[0]].z * j + count

    @ti.kernel
    def statistics(x: ti.types.ndarray(ti.f32, 1), last: ti.i32) -> (ti.f32, ti.i32):
        total, positive = 0.0, 0
        for i in range(last * 2):
            total += x[i]
            positive += x[i] > 0
        return total, positive

    @ti.kernel
    def outer(a: ti.types.ndarray(mat2, 5), single: ti.types.ndarray(ti.i32, 0)) -> ti.types.matrix(
        2, 3, ti.f32
    ):
        for index in ti.grouped(a):
            a[index] = a[index].transpose() * single[None] + index[4] - index[0]
        return a[1, 0, 1, 0, 2][0, :].outer_product(vec3(1, 2, 3))

    @ti.kernel
    def direction(x: ti.f32) -> vec3:
        return vec3(x, 1, 2).normalized()

    if not run_first:
        program.export(blend, statistics, outer, direction)
    for count in (5, 3000):
        arrays = {"points": ndarray(floats(count, 3), vec3), "grid": ndarray(floats(7, 9))}
        values = {"scale": 1.5, "shift": floats(2), "negate": count == 5, "turn": floats(2, 2), "count": 3}
        program.call("blend", blend, **arrays, **values)
        program.call("statistics", statistics, x=ndarray(np.rint(floats(count) * 8)), last=count // 2)
    single = ndarray(np.array(3, np.int32))
    program.call("outer", outer, a=ndarray(floats(2, 1, 2, 1, 3, 2, 2), mat2), single=single)
    program.call("direction", direction, x=2.0)
    if run_first:
        program.export(blend, statistics, outer, direction)


def fields():
    program = Program("fields")
    grid, time = ti.field(ti.f32, (3, 5)), ti.field(ti.f32, ())
    cells, frames = ti.Vector.field(3, ti.i32, 7), ti.Matrix.field(2, 3, ti.f32, (2, 2))
    hidden = ti.field(ti.i32, 6)
    program.fields = {"grid": grid, "time": time, "cells": cells, "frames": frames}

    @ti.kernel
    def step(dt: ti.f32) -> ti.f32:
        time[None] += dt
        for i in hidden:
            hidden[i] += i
        for i, j in grid:
            grid[i, j] += time[None] * i + j
        for i in cells:
            cells[i] += ti.Vector([i, hidden[i % 6], -1])
        for i, j in frames:
            frames[i, j] += ti.Matrix([[1, 2, 3], [4, 5, 6]]) * (2 * i + j + 1)
        return time[None]

    @ti.kernel
    def shift(field: ti.template(), amount: ti.template(), twice: ti.template()):
        for index in ti.grouped(field):
            field[index] += amount * (2 if ti.static(twice) else 1)

    def add_templates(module):
        with module.add_kernel_template(shift) as template:
            template.instantiate(field=grid, amount=0.5, twice=True)
            template.instantiate(field=cells, amount=-3, twice=False)

    program.export(step, add=add_templates)
    program.call("step", step, dt=0.25)
    program.call("shift<twice=true, field=grid, amount=0.5>", lambda: shift(grid, 0.5, True))
    program.call("shift|field=cells,amount=-3,twice=False,", lambda: shift(cells, -3, False))
    program.call("step", step, dt=1.0)


def graphs():
    program = Program("graphs")

    @ti.kernel
    def relax(source: ti.types.ndarray(vec2, 2), target: ti.types.ndarray(vec2, 2), rate: ti.f32, wind: vec2):
        for i, j in source:
            target[i, j] = ti.math.mix(source[i, j], source[(i + 1) % source.shape[0], j], rate) + wind

    kinds = ti.graph.ArgKind
    a, b = (ti.graph.Arg(kinds.NDARRAY, name, vec2, ndim=2) for name in "ab")
    rate, wind = ti.graph.Arg(kinds.SCALAR, "rate", ti.f32), ti.graph.Arg(kinds.MATRIX, "wind", vec2)
    builder = ti.graph.GraphBuilder()
    pair = builder.create_sequential()
    pair.dispatch(relax, a, b, rate, wind)
    pair.dispatch(relax, b, a, rate, wind)
    for _ in range(3):
        builder.append(pair)
    graph = builder.compile()

    def add_graphs(module):
        module.add_graph("smooth", graph)
        module.add_graph("relax", graph)

    program.export(relax, add=add_graphs)
    for name, shape in [("smooth", (6, 4, 2)), ("relax.graph", (50, 3, 2))]:
        arrays = {"a": ndarray(floats(*shape), vec2), "b": ndarray(floats(*shape), vec2)}
        program.call(name, lambda **named: graph.run(named), **arrays, rate=0.25, wind=vec2(1, -2))


def capabilities():
    names = ["int8", "int16", "int64", "float16", "float64", "atomic_float_add", "subgroup_basic"]
    program = Program("capabilities", [f"spirv_has_{name}" for name in names])

    @ti.kernel
    def widen(
        pixels: ti.types.ndarray(ti.u8, 1),
        halves: ti.types.ndarray(ti.f16, 1),
        sums: ti.types.ndarray(ti.f64, 1),
        small: ti.i16,
        large: ti.i64,
        exact: ti.f64,
    ) -> ti.i64:
        for i in pixels:
            pixels[i] = ti.cast(pixels[i] + small, ti.u8)
            halves[i] = halves[i] * 2
            sums[i] = exact * pixels[i]
        return large * 3

    @ti.kernel
    def is_odd(number: ti.i32) -> ti.u1:
        return number % 2 == 1

    program.export(widen, is_odd)
    for number in (3, 4):
        program.call("is_odd", is_odd, number=number)
    pixels, halves = ndarray(np.arange(9, dtype=np.uint8)), ndarray(floats(9).astype(np.float16))
    program.call(
        "widen",
        widen,
        pixels=pixels,
        halves=halves,
        sums=ndarray(np.zeros(9)),
        small=200,
        large=2**40,
        exact=0.1,
    )


def others():
    """What is checked in other ways than by replaying calls."""
    program = Program("others")
    body = ti.types.struct(mass=ti.f32, velocity=vec3, steps=ti.i32)
    first, second, split = (
        ti.field(ti.f32),
        ti.field(ti.f32),
        ti.Vector.field(3, ti.f32, 64, layout=ti.Layout.SOA),
    )
    ti.root.dense(ti.i, 4).place(first, second)
    program.fields = {"first": first, "second": second, "split": split, "plain": ti.field(ti.f32, 100)}

    @ti.kernel
    def momentum(given: body) -> vec3:
        return given.mass * given.velocity * given.steps

    @ti.kernel
    def noise(x: ti.types.ndarray(ti.f32, 1)):
        for i in x:
            x[i] = ti.random()

    @ti.kernel
    def count() -> ti.f32:
        first[1] += 1
        second[1] += 10
        return first[1] + second[1]

    program.export(noise, count, add=lambda module: module.add_kernel(momentum, template_args={}))


def refused():
    program = Program("refused")
    early = ti.field(ti.f32, 4)
    early[0] = 1
    late = ti.field(ti.f32, 4)

    @ti.kernel
    def paint(image: ti.types.rw_texture(num_dimensions=2, fmt=ti.Format.r32f)):
        image.store(ti.Vector([0, 0]), ti.Vector([1.0, 0.0, 0.0, 0.0]))

    @ti.kernel
    def learn(x: ti.types.ndarray(ti.f32, 1, needs_grad=True)):
        x[0] = 1

    @ti.kernel
    def second_tree():
        late[0] = early[0]

    @ti.kernel
    def mask(flags: ti.types.ndarray(ti.u1, 1)):
        flags[1] = True

    def add(module):
        module.add_kernel(learn, template_args={"x": ti.ndarray(ti.f32, 1, needs_grad=True)})

    program.export(paint, second_tree, mask, add=add)


kernels()
kernels("run_first", run_first=True)
fields()
graphs()
capabilities()
others()
refused()
