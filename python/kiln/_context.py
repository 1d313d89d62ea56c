"""One model from host memory to host memory. <kiln/runtime.h> documents what each call does."""

import ctypes
from collections.abc import Mapping
from ctypes import byref, c_int64

import numpy as np

from kiln import _api
from kiln._api import Array, call, create
from kiln._objects import Handle, Module


def to_tensors(arrays: Mapping[str, Array]) -> tuple["ctypes.Array[_api.Tensor]", list[Array]]:
    """The tensors for the C API, and the arrays that they point into."""
    tensors, held = (_api.Tensor * len(arrays))(), []
    for tensor, (name, array) in zip(tensors, arrays.items(), strict=True):
        held.append(stored := _api.to_storage(array))
        tensor.name, tensor.type = name.encode(), _api.code_of(array.dtype)
        tensor.rank, tensor.shape = stored.ndim, _api.c_shape(stored.shape)
        tensor.data, tensor.bytes = stored.ctypes.data, stored.nbytes
    return tensors, held


class Context(Handle):
    """For one thread at a time, apart from `cancel`."""

    _kind = "context"

    def __init__(self, module: Module, model: str) -> None:
        self._own(create("context_create", module._handle, model.encode()))
        self._output_count = len(module[model].results)
        self.state_count = int(_api.library().kiln_context_state_count(self._handle))

    def _tensor(self, getter: str, index: int) -> _api.Tensor:
        tensor = _api.Tensor()
        call(getter, self._handle, index, byref(tensor))
        return tensor

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        tensors, _held = to_tensors(inputs)
        call("context_run", self._handle, tensors, len(tensors))
        return [self._tensor("context_output", index).to_array() for index in range(self._output_count)]

    def cancel(self) -> None:
        _api.library().kiln_context_cancel(self._handle)

    def reset_state(self) -> None:
        call("context_reset_state", self._handle)

    def read_state(self) -> dict[str, Array]:
        tensors = (self._tensor("context_read_state", index) for index in range(self.state_count))
        return {_api.text(tensor.name): tensor.to_array() for tensor in tensors if tensor.data is not None}

    def write_state(self, states: Mapping[str, Array]) -> None:
        tensors, _held = to_tensors({name: np.asarray(value) for name, value in states.items()})
        call("context_write_state", self._handle, tensors, len(tensors))

    def truncate_state(self, length: int) -> None:
        call("context_truncate_state", self._handle, c_int64(length))

    @property
    def recording_count(self) -> int:
        return int(_api.library().kiln_context_recording_count(self._handle))
