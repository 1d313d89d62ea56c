"""ncnn's Vulkan back end, with models converted by pnnx."""

import ctypes
import importlib.metadata
from typing import Any

import numpy as np
from commands import CannotRunError, run_command
from runtimes import Runtime, Session, carrying_state
from workloads import Array, Inputs, Workload

PLAIN = dict.fromkeys(["use_fp16_storage", "use_fp16_arithmetic", "use_cooperative_matrix"], False)
SETTINGS = {
    "fp32": {**PLAIN, "use_fp16_packed": False},
    "fp16 packed": PLAIN,
    "fp16 packed, no shared memory": {**PLAIN, "use_shader_local_memory": False},
    "defaults": {},
}


def set_option(options: Any, name: str, value: bool) -> None:
    """Sets an option, even the two that the fastest setting needs and the Python package does not expose.

    In ncnn's option.h these are the two bools before use_winograd23_convolution, which is found by toggling it.
    """
    if hasattr(options, name):
        setattr(options, name, value)
        return
    # pybind11 keeps the pointer to the C++ object straight after Python's object header.
    address = ctypes.c_void_p.from_address(id(options) + object.__basicsize__).value or 0
    fields = (ctypes.c_ubyte * 120).from_address(address)
    before = bytes(fields)
    options.use_winograd23_convolution ^= True
    changed = [offset for offset, byte in enumerate(before) if fields[offset] != byte]
    options.use_winograd23_convolution ^= True
    if len(changed) != 1:
        raise CannotRunError(f"this version's {name} cannot be reached")
    fields[changed[0] - {"use_cooperative_matrix": 1, "use_shader_local_memory": 2}[name]] = value


def spell_shapes(work: Workload, growth: int) -> str:
    """pnnx takes the extents that differ between two lists of shapes to be dynamic."""
    shapes = []
    for name, array in work.example.items():
        dynamic = work.dynamic_axes.get(name, {})
        extents = (extent + growth * (axis in dynamic) for axis, extent in enumerate(array.shape))
        shapes.append(f"[{','.join(map(str, extents))}]{array.dtype.kind}{8 * array.itemsize}")
    return ",".join(shapes)


class Ncnn(Runtime):
    name = "ncnn on Vulkan"
    module = "ncnn"
    packages = ("ncnn", "pnnx")

    def settings(self, work: Workload) -> list[str]:
        # On lavapipe the defaults are several times slower than the others, and take minutes to start.
        return [name for name in SETTINGS if name != "defaults" or self.machine.device["kind"] != "cpu"]

    def prepare(self, work: Workload) -> None:
        if (work.folder / "model_ncnn.py").exists():  # pnnx writes it last
            return
        pnnx = str(importlib.metadata.distribution("pnnx").locate_file("pnnx/pnnx"))
        shapes = [f"inputshape={spell_shapes(work, 0)}"]
        if work.dynamic_axes:
            shapes.append(f"inputshape2={spell_shapes(work, 8)}")
        try:
            run_command([pnnx, work.onnx.name, *shapes, "fp16=0"], work.folder)
        except CannotRunError as error:
            raise CannotRunError(f"pnnx: {error}") from error

    def load(self, work: Workload, setting: str) -> Session:
        import ncnn

        names = [ncnn.get_gpu_info(index).device_name() for index in range(ncnn.get_gpu_count())]
        if self.machine.device["name"] not in names:
            raise CannotRunError("it does not see the device")
        network = ncnn.Net()
        network.opt.use_vulkan_compute = True
        network.set_vulkan_device(names.index(self.machine.device["name"]))
        for name, value in SETTINGS[setting].items():
            set_option(network.opt, name, value)
        stem = work.folder / "model.ncnn"
        if network.load_param(f"{stem}.param") or network.load_model(f"{stem}.bin"):
            raise CannotRunError

        def call(inputs: Inputs) -> list[Array]:
            # A Mat has no batch axis and no 64-bit integers, and only borrows its elements.
            held = [
                array[0].astype(np.int32) if array.dtype == np.int64 else array[0]
                for array in inputs.values()
            ]
            with network.create_extractor() as extractor:
                for index, array in enumerate(held):
                    extractor.input(f"in{index}", ncnn.Mat(array))
                count = 1 + len(work.state_outputs)
                return [np.array(extractor.extract(f"out{index}")[1])[np.newaxis] for index in range(count)]

        return carrying_state(work, call)
