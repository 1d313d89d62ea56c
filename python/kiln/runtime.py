"""One model, called as PopRT's runner is."""

import threading
from collections.abc import Iterator, Mapping, MutableMapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from numpy.typing import ArrayLike

from kiln._api import Array, KilnError
from kiln._context import Context
from kiln._objects import Device, Ndarray, Parameter, PathLike, convert


class Pending:
    def __init__(self, future: Future[None]) -> None:
        self._future = future

    def wait(self) -> None:
        self._future.result()


class Runner:
    """Threads may share one, and then take turns. `model` is needed only for a bundle's later models."""

    def __init__(
        self, bundle: PathLike | bytes, *, model: str | None = None, device: Device | None = None
    ) -> None:
        self.module = module = (device or Device.for_bundle(bundle)).load(bundle)
        models = [function for function in module.functions.values() if function.kind == "model"]
        if model is None and not models:
            raise KilnError(2, "the bundle has no model; use Device.load for its kernels and graphs")
        self.function = models[0] if model is None else module[model]
        self._context = Context(module, self.function.name)
        self._lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1)

    @contextmanager
    def _turn(self) -> Iterator[Context]:
        self.function._check_process()
        with self._lock:
            yield self._context

    def get_execute_inputs(self) -> list[Parameter]:
        return list(self.function.parameters)

    def get_execute_outputs(self) -> list[Parameter]:
        return list(self.function.results)

    def run(self, inputs: Mapping[str, ArrayLike]) -> list[Array]:
        """Returns every output, in order."""
        known = {parameter.name: parameter for parameter in self.function.parameters}
        if unknown := [name for name in inputs if name not in known]:
            raise KilnError(2, f"the model has no input {unknown[0]!r}; it has {list(known)}")
        arrays = {
            name: value.numpy() if isinstance(value, Ndarray) else convert(name, value, known[name].dtype)
            for name, value in inputs.items()
        }
        with self._turn() as context:
            return context.run(arrays)

    def execute(self, inputs: Mapping[str, ArrayLike], outputs: MutableMapping[str, Array]) -> None:
        """Fills the arrays in `outputs`, which must have the right types and shapes. If it is empty, adds all."""
        names = [result.name for result in self.function.results]
        if unknown := [name for name in outputs if name not in names]:
            raise KilnError(2, f"the model has no output {unknown[0]!r}; it has {names}")
        results = dict(zip(names, self.run(inputs), strict=True))
        for name, given in outputs.items():
            result = results[name]
            if (given.dtype, given.shape) != (result.dtype, result.shape):
                wanted = f"{result.dtype}{list(result.shape)}"
                raise KilnError(3, f"the output {name!r} is {wanted}, not {given.dtype}{list(given.shape)}")
        for name, given in outputs.items():
            given[...] = results[name]
        if not outputs:
            outputs.update(results)

    def execute_async(self, inputs: Mapping[str, ArrayLike], outputs: MutableMapping[str, Array]) -> Pending:
        """Requests run in order. Leave the arrays alone until `wait` returns."""
        self.function._check_process()
        return Pending(self._worker.submit(self.execute, inputs, outputs))

    def cancel(self) -> None:
        """Makes a run in another thread raise KilnError, unless it is nearly done. That resets the state."""
        self._context.cancel()

    def reset_state(self) -> None:
        with self._turn() as context:
            context.reset_state()

    def read_state(self) -> dict[str, Array]:
        """A copy of each state, by the name of its input. It is empty after a reset."""
        with self._turn() as context:
            return context.read_state()

    def write_state(self, states: Mapping[str, Array]) -> None:
        """Takes what `read_state` gives."""
        with self._turn() as context:
            context.write_state(states) if states else context.reset_state()

    def truncate_state(self, length: int) -> None:
        """Keeps only the first `length` tokens, or other steps, of each state that grows."""
        with self._turn() as context:
            context.truncate_state(length)

    @property
    def has_state(self) -> bool:
        return self._context.state_count > 0

    @property
    def recording_count(self) -> int:
        """How many runs had to record their commands. The others replayed them."""
        return self._context.recording_count
