"""One model, called as PopRT's runner is."""

from collections.abc import Mapping, MutableMapping
from concurrent.futures import Future, ThreadPoolExecutor

from numpy.typing import ArrayLike

from kiln._api import Array, KilnError
from kiln._objects import Device, Parameter, PathLike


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
        module = (device or Device()).load(bundle)
        models = [function for function in module.functions.values() if function.kind == "model"]
        if model is None and not models:
            raise KilnError(2, "the bundle has no model; use Device.load for its kernels and graphs")
        self._function = models[0] if model is None else module[model]
        self._worker = ThreadPoolExecutor(1)

    def get_execute_inputs(self) -> list[Parameter]:
        return list(self._function.parameters)

    def get_execute_outputs(self) -> list[Parameter]:
        return list(self._function.results)

    def run(self, inputs: Mapping[str, ArrayLike]) -> list[Array]:
        """Returns every output, in order."""
        known = [parameter.name for parameter in self._function.parameters]
        if unknown := [name for name in inputs if name not in known]:
            raise KilnError(2, f"the model has no input {unknown[0]!r}; it has {known}")
        return [result for result in self._function(**inputs) if result is not None]

    def execute(self, inputs: Mapping[str, ArrayLike], outputs: MutableMapping[str, Array]) -> None:
        """Fills the arrays in `outputs`, which must have the right types and shapes. If it is empty, adds all."""
        names = [result.name for result in self._function.results]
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
        self._function._check_process()
        return Pending(self._worker.submit(self.execute, inputs, outputs))

    def reset_state(self) -> None:
        self._function.reset_state()
