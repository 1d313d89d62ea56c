"""LiteRT's GPU accelerator, with models that litert-torch converts from PyTorch.

`litert_runtime.py NAME FILE` converts one, in the converter's own environment.
"""

import ctypes
import sys
from pathlib import Path

import numpy as np
from commands import CannotRunError, run_command
from runtimes import Runtime, Session
from workloads import CONVOLUTIONAL, Array, Inputs, Workload

CONVERTER = Path(__file__).resolve().parent.parent / ".cache/litert/bin/python"


class LiteRt(Runtime):
    name = "LiteRT on Vulkan"
    module = "ai_edge_litert.compiled_model"
    packages = ("ai-edge-litert",)

    def version(self) -> str:
        if not CONVERTER.exists():
            raise CannotRunError("litert-torch is not installed")
        return super().version()

    def takes(self, work: Workload) -> bool:
        return work.name in CONVOLUTIONAL

    def settings(self, work: Workload) -> list[str]:
        return ["fp32"] if self.machine.device["kind"] == "cpu" else ["fp32", "defaults"]

    def prepare(self, work: Workload) -> None:
        if not (work.folder / "model.tflite").exists():
            run_command([CONVERTER, __file__, work.name, "model.tflite"], work.folder)

    def load(self, work: Workload, setting: str) -> Session:
        from ai_edge_litert import compiled_model, options

        ctypes.CDLL(str(self.machine.vulkan_loader))  # It opens the loader by name, and then finds this one.
        chosen = options.Options(
            hardware_accelerators=options.HardwareAccelerator.GPU,
            gpu_options=options.GpuOptions(enforce_f32=setting == "fp32"),
        )
        model = compiled_model.CompiledModel.from_file(str(work.folder / "model.tflite"), options=chosen)
        if not model.is_fully_accelerated():
            raise CannotRunError("it leaves operators on the CPU")
        sources, results = model.create_input_buffers(0), model.create_output_buffers(0)
        expected = work.steps[0].expected

        def run(inputs: Inputs) -> Array:
            for buffer, array in zip(sources, inputs.values(), strict=True):
                buffer.write(array)
            model.run_by_index(0, sources, results)
            return np.reshape(results[0].read(expected.size, np.float32), expected.shape)

        return Session(run, lambda: None)


if __name__ == "__main__":
    import litert_torch
    from networks import make_network

    network = make_network(sys.argv[1])
    litert_torch.convert(network.module, tuple(network.inputs.values())).export(sys.argv[2])
