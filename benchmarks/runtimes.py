"""What the benchmark asks of a runtime, and the runtimes that need only a few lines."""

import ctypes
import importlib.metadata
import json
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from commands import CannotRunError, Cost, output_of, run_command
from workloads import APPLICATIONS, CONVOLUTIONAL, Array, Inputs, Workload


@dataclass
class Machine:
    kiln: Path
    device: dict[str, Any]  # as `kiln devices` describes it
    pins_peers: bool = True  # as kiln does for itself on lavapipe

    @property
    def libraries(self) -> Path:
        return self.kiln.resolve().parent.parent / "lib"

    @property
    def vulkan_loader(self) -> Path:
        return (self.libraries / "kiln/libvulkan.so.1").resolve()


@dataclass
class Session:
    """A loaded model. `run` goes from host inputs to the first output on the host."""

    run: Callable[[Inputs], Array]
    reset_state: Callable[[], None]
    device_bytes: Callable[[], int | None] = lambda: None


def carrying_state(
    work: Workload,
    call: Callable[[dict[str, Any]], Sequence[Any]],
    to_host: Callable[[Any], Array] = np.asarray,
) -> Session:
    """For a runtime with no state of its own: its later outputs are fed back just as it gave them."""
    state: dict[str, Any] = dict(work.empty_state)

    def run(inputs: Inputs) -> Array:
        first, *rest = call({**inputs, **state})
        # A merged decoder gives an empty batch for a cache that stays as it is.
        state.update(
            (name, new) for name, new in zip(work.empty_state, rest, strict=False) if new.shape[0] > 0
        )
        return to_host(first[:, -1:] if work.keeps_last_position else first)

    return Session(run, lambda: state.update(work.empty_state))


@dataclass
class Runtime:
    machine: Machine

    name: ClassVar[str]
    module: ClassVar[str]  # imported before any timing
    packages: ClassVar[tuple[str, ...]] = ()
    # As a share of the largest output. Peers may use fp16, so this only tells a wrong answer from a rough one.
    tolerance: ClassVar[float] = 0.25
    # Such a runtime would slow the others' turns, so it lives only after them, one setting at a time.
    spins_when_idle: ClassVar[bool] = False

    def version(self) -> str:
        """Raises CannotRunError if the runtime is absent."""
        try:
            versions = [importlib.metadata.version(package) for package in self.packages]
        except importlib.metadata.PackageNotFoundError as error:
            raise CannotRunError(f"{error.name} is not installed") from error
        return versions[0]

    def takes(self, work: Workload) -> bool:
        """A peer on Vulkan would take hours over the applications on a software device."""
        return work.name not in APPLICATIONS

    def settings(self, work: Workload) -> list[str]:
        """Those that may be fastest."""
        return ["defaults"]

    def prepare(self, work: Workload) -> None:
        """Converts the model into the workload's folder, for every setting."""

    def prepare_setting(self, work: Workload, setting: str) -> None:
        """The same for one setting."""

    def load(self, work: Workload, setting: str) -> Session:
        raise NotImplementedError


class Kiln(Runtime):
    name = module = "kiln"
    tolerance = 1e-3

    def version(self) -> str:
        return output_of(self.machine.kiln, "--version").split()[-1]

    def settings(self, work: Workload) -> list[str]:
        return [f"target {self.machine.device['targets'][0]}"]

    def convert(self, model: Path, *flags: str) -> Cost:
        return run_command(
            [self.machine.kiln, "-i", model, "--output_model", "kiln.onnx", *flags], model.parent
        )

    def make_bundle(self, work: Workload, *flags: str, target: str = "native") -> Cost:
        pairs = [f"{past}={now}" for past, now in zip(work.empty_state, work.state_outputs, strict=True)]
        states = ["--state", *pairs] if pairs else []
        last = ["--last_position", "logits"] if work.keeps_last_position else []
        return self.convert(work.onnx, "--export_bundle", "--target", target, *states, *last, *flags)

    def prepare(self, work: Workload) -> None:
        self.make_bundle(work)

    def bundle(self, work: Workload, setting: str) -> Path:
        return work.folder / "executable.kiln"

    def load(self, work: Workload, setting: str) -> Session:
        import kiln

        os.environ["KILN_RUNTIME_LIBRARY"] = str(self.machine.libraries / "libkiln_runtime.so")
        runner = kiln.Runner(self.bundle(work, setting))
        return Session(lambda inputs: runner.run(inputs)[0], runner.reset_state)

    def memory(self, work: Workload) -> dict[str, int]:
        """Of the bundle that `prepare` made, at the sizes of the first step."""
        if work.name in APPLICATIONS:
            return {}
        bundle, inputs = work.folder / "executable.kiln", work.steps[0].inputs
        shapes = [f"--input_shape={name}={','.join(map(str, array.shape))}" for name, array in inputs.items()]
        timed = json.loads(output_of(self.machine.kiln, "bench", bundle, *shapes, "--iterations=1", "--json"))
        sizes = [
            f"--size={size}={array.shape[axis]}"
            for name, array in {**inputs, **work.empty_state}.items()
            for axis, size in work.dynamic_axes.get(name, {}).items()
        ]
        plan = json.loads(output_of(self.machine.kiln, "inspect", bundle, *sizes, "--json"))
        return {
            "device_bytes": timed["device_memory_bytes"],
            **{key: plan[key] for key in ("weight_bytes", "activation_bytes", "peak_live_bytes")},
        }


class KilnForGpus(Kiln):
    """On a software device, this shows how much of kiln's lead comes from kernels that are made for one."""

    name = "kiln, target desktop"

    def version(self) -> str:
        if self.machine.device["targets"][0] == "desktop":
            raise CannotRunError("that is the device's own target")
        return super().version()

    def settings(self, work: Workload) -> list[str]:
        return ["target desktop"]

    def prepare(self, work: Workload) -> None:
        self.make_bundle(work, "--output_dir", "desktop", target="desktop")

    def bundle(self, work: Workload, setting: str) -> Path:
        return work.folder / "desktop/executable.kiln"


class KilnOnWebGpu(Kiln):
    name = "kiln, target webgpu"

    def settings(self, work: Workload) -> list[str]:
        return ["target webgpu"]

    def prepare(self, work: Workload) -> None:
        self.make_bundle(work, "--output_dir", "webgpu", target="webgpu")

    def bundle(self, work: Workload, setting: str) -> Path:
        return work.folder / "webgpu/executable.kiln"


class Onnxruntime(Runtime):
    name = "onnxruntime on the CPU"
    module = "onnxruntime"
    packages = ("onnxruntime",)

    def takes(self, work: Workload) -> bool:
        return True

    def load(self, work: Workload, setting: str) -> Session:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Threads that spin on after a run would slow whoever is timed next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        runner = onnxruntime.InferenceSession(work.onnx, options, providers=["CPUExecutionProvider"])
        return carrying_state(work, lambda inputs: runner.run(None, inputs))


class WebGpu(Runtime):
    name = "onnxruntime on WebGPU"
    module = "onnxruntime"
    packages = ("onnxruntime-ep-webgpu",)

    def settings(self, work: Workload) -> list[str]:
        return ["NHWC", "NCHW"] if work.name in CONVOLUTIONAL else ["NHWC"]

    def load(self, work: Workload, setting: str) -> Session:
        import onnxruntime
        import onnxruntime_ep_webgpu as provider

        os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
        ctypes.CDLL(str(self.machine.vulkan_loader))  # It opens the loader by name, and then finds this one.
        onnxruntime.register_execution_provider_library("webgpu", provider.get_library_path())
        devices = [each for each in onnxruntime.get_ep_devices() if each.ep_name == provider.get_ep_name()]
        if not devices:
            raise CannotRunError("it does not see the device")
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_provider_for_devices(devices[:1], {"preferredLayout": setting})
        runner = onnxruntime.InferenceSession(work.onnx, options)
        return carrying_state(work, lambda inputs: runner.run(None, inputs))


def capture_in_half(module: Any, example: Inputs) -> Callable[[dict[str, Any]], Sequence[Any]]:
    """Returns a function that replays the module, in float16, as a CUDA graph."""
    import torch
    from networks import outputs_of

    module.half()
    held = [torch.as_tensor(value).cuda() for value in example.values()]

    def compute() -> Sequence[Any]:
        return outputs_of(
            module, [tensor.half() if tensor.is_floating_point() else tensor for tensor in held]
        )

    # Libraries choose their algorithms in the first calls, which a graph cannot hold.
    for _ in range(3):
        compute()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = compute()

    def replay(inputs: dict[str, Any]) -> Sequence[Any]:
        for tensor, value in zip(held, inputs.values(), strict=True):
            tensor.copy_(torch.as_tensor(value))
        graph.replay()
        return outputs

    return replay


class Cuda(Runtime):
    name = "PyTorch on CUDA"
    module = "networks"
    packages = ("torch",)

    def version(self) -> str:
        version = super().version()
        if output_of(sys.executable, "-c", "import torch; print(torch.cuda.device_count())").strip() == "0":
            raise CannotRunError("there is no CUDA device")
        return version

    def settings(self, work: Workload) -> list[str]:
        return ["eager"] if work.empty_state else ["eager", "fp16 graphs"]

    def load(self, work: Workload, setting: str) -> Session:
        import torch
        from networks import make_network, outputs_of

        module = make_network(work.name).module.cuda()
        torch.backends.cudnn.benchmark = True

        def eagerly(inputs: dict[str, Any]) -> Sequence[Any]:
            return outputs_of(module, [torch.as_tensor(value).cuda() for value in inputs.values()])

        call = eagerly if setting == "eager" else capture_in_half(module, work.steps[0].inputs)
        session = carrying_state(work, call, lambda output: np.asarray(output.cpu()))
        session.device_bytes = torch.cuda.max_memory_allocated
        return session
