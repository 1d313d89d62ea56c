"""IREE's Vulkan back end, with models brought in by its ONNX importer."""

import ctypes
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from commands import Cost, run_command
from runtimes import Runtime, Session, carrying_state
from workloads import CONVOLUTIONAL, TITLES, Array, Workload

SETTINGS = {"defaults": [], "O3, im2col": ["--iree-opt-level=O3", "--iree-global-opt-use-im2col-for-convs"]}
TRANSFORMERS = TITLES.keys() - CONVOLUTIONAL


def describe_target(device: dict[str, Any]) -> str:
    """IREE's named targets assume other subgroup sizes than lavapipe's, and then give wrong answers.

    Its default also lacks the 64-bit integers of token numbers, so the device is spelled out.
    """
    limits = {
        "compute": "fp32|int64|int32|int8",
        "storage": "b64|b32|b8",
        "subgroup": "shuffle|arithmetic",
        "subgroup_size_choices": [device["subgroup_size"]],
        "max_workgroup_sizes": [1024, 1024, 64],
        "max_thread_count_per_workgroup": 1024,
        "max_workgroup_memory_bytes": 32768,
        "max_workgroup_counts": [65535] * 3,
    }
    workgroup = ", ".join(f"{key} = {value}" for key, value in limits.items())
    target = f'#iree_gpu.target<arch = "generic", features = "spirv:v1.6,cap:Shader", wgp = <{workgroup}>>'
    executable = (
        f'#hal.executable.target<"vulkan-spirv", "vulkan-spirv-fb", {{iree_codegen.target_info = {target}}}>'
    )
    return f'#hal.device.target<"vulkan", [{executable}]> : !hal.device'


def module_path(work: Workload, setting: str) -> Path:
    return work.folder / (re.sub(r"\W+", "_", setting) + ".vmfb")


def copy_to_host(device: Any, array: Any) -> Array:
    """The array's own `to_host` lends the driver memory that is not aligned as lavapipe demands."""
    import iree.runtime as iree

    source = array._buffer_view.get_buffer()
    staging = device.allocator.allocate_buffer(
        int(iree.MemoryType.HOST_LOCAL | iree.MemoryType.DEVICE_VISIBLE),
        int(iree.BufferUsage.TRANSFER_TARGET | iree.BufferUsage.MAPPING_SCOPED),
        source.byte_length(),
    )
    semaphore = device.create_semaphore(0)
    copied = iree.HalFence.create_at(semaphore, 1)
    device.queue_copy(source, staging, iree.HalFence.create_at(semaphore, 0), copied)
    copied.wait()
    return np.array(staging.map().asarray(array.shape, array.dtype))


class Iree(Runtime):
    name = "IREE on Vulkan"
    module = "iree.runtime"
    packages = ("iree-base-runtime", "iree-base-compiler")
    spins_when_idle = True

    def settings(self, work: Workload) -> list[str]:
        # On lavapipe the second helps only convolutions, and trying it on a transformer takes a minute.
        is_worth_trying = self.machine.device["kind"] != "cpu" or work.name not in TRANSFORMERS
        return list(SETTINGS) if is_worth_trying else ["defaults"]

    def compile(self, work: Workload, setting: str) -> tuple[Cost, Cost]:
        """Returns what the importer and the compiler took."""
        programs, text = Path(sys.executable).parent, work.folder / "model.mlir"
        partial = work.folder / "partial.vmfb"
        flags = [f"--iree-hal-target-device={describe_target(self.machine.device)}", *SETTINGS[setting]]
        try:
            imported = run_command([programs / "iree-import-onnx", work.onnx, "-o", text], work.folder)
            compiled = run_command([programs / "iree-compile", text.name, *flags, "-o", partial], work.folder)
        finally:
            text.unlink(missing_ok=True)
        partial.rename(module_path(work, setting))
        return imported, compiled

    def prepare_setting(self, work: Workload, setting: str) -> None:
        if not module_path(work, setting).exists():
            self.compile(work, setting)

    def load(self, work: Workload, setting: str) -> Session:
        import iree.runtime as iree

        ctypes.CDLL(str(self.machine.vulkan_loader))  # IREE asks for it by name, and then gets this one
        driver = iree.get_driver("vulkan")
        wanted = self.machine.device["name"]
        device = driver.create_device(
            next(found for found in driver.query_available_devices() if found["name"].startswith(wanted))
        )
        configuration = iree.Config(device=device)
        module = iree.VmModule.mmap(configuration.vm_instance, str(module_path(work, setting)))
        function = iree.load_vm_module(module, configuration)["main_graph"]

        def call(inputs: dict[str, Any]) -> tuple[Any, ...]:
            results = function(*inputs.values())
            return results if isinstance(results, tuple) else (results,)

        session = carrying_state(work, call, lambda output: copy_to_host(device, output))
        session.device_bytes = lambda: device.allocator.statistics.get("device_bytes_peak")
        return session
