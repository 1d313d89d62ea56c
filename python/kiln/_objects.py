"""The runtime's handles. <kiln/runtime.h> documents what each call does."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Mapping, Sequence
from ctypes import byref, c_int32, c_size_t, c_uint32, c_void_p
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kiln import _api
from kiln._api import Array, KilnError, call, create

PathLike = str | os.PathLike[str]
METADATA, BLOBS, PROPERTIES = map(c_int32, range(3))


class Handle:
    _kind: ClassVar[str]
    _handle: c_void_p | None = None

    def _own(self, handle: c_void_p) -> None:
        self._free = getattr(_api.library(), f"kiln_{self._kind}_free")
        self._handle = handle

    def close(self) -> None:
        """Frees the handle now, without waiting for garbage collection."""
        handle, self._handle = self._handle, None
        if handle is not None:
            self._free(handle)

    def __del__(self) -> None:
        self.close()

    def __getstate__(self) -> object:
        raise TypeError(f"a kiln {self._kind} cannot be copied or pickled")


@dataclass(frozen=True)
class Parameter:
    name: str
    type: int
    shape: tuple[int, ...]  # -1 is a dynamic dimension
    passing: str  # "ndarray", "value" or "either"
    is_optional: bool

    @property
    def dtype(self) -> np.dtype[Any]:
        return _api.dtype_of(self.type)

    def numpy_data_type(self) -> np.dtype[Any]:
        """PopRT's name for `dtype`."""
        return self.dtype


@dataclass(frozen=True)
class GraphParameter:
    """In `Function.add`, stands for the graph's own parameter of this name."""

    name: str


class Device(Handle):
    _kind = "device"

    def __init__(self, index: int = 0) -> None:
        self._own(create("device_open", index))

    @classmethod
    def for_bundle(cls, bundle: PathLike | bytes) -> Device:
        """The first device with the API, Vulkan or WebGPU, that the bundle needs."""
        index = c_size_t()
        if isinstance(bundle, bytes):
            call("device_for_bundle_memory", bundle, len(bundle), byref(index))
        else:
            call("device_for_bundle", os.fsencode(bundle), byref(index))
        return cls(index.value)

    def load(self, bundle: PathLike | bytes) -> Module:
        """From a path, or from the bundle's bytes."""
        if isinstance(bundle, bytes):
            return Module(self, create("module_load_memory", self._handle, bundle, len(bundle)))
        return Module(self, create("module_load", self._handle, os.fsencode(bundle)))

    def zeros(self, shape: Sequence[int] | int, dtype: DTypeLike = np.float32) -> Ndarray:
        dimensions = _api.c_shape(tuple(np.atleast_1d(np.asarray(shape, np.int64)).tolist()))
        code = c_int32(_api.code_of(dtype))
        return Ndarray(create("ndarray_create", self._handle, code, len(dimensions), dimensions, c_int32(0)))

    def array(self, values: ArrayLike) -> Ndarray:
        source = np.asarray(values)
        ndarray = self.zeros(source.shape, source.dtype)
        ndarray.write(source)
        return ndarray

    def graph(self, name: str) -> Function:
        """An empty graph, for `Function.add`."""
        return Function(self, create("graph_create", self._handle, name.encode()))

    def load_cache(self, path: PathLike) -> bool:
        was_used = c_int32()
        call("device_load_cache", self._handle, os.fsencode(path), byref(was_used))
        return bool(was_used.value)

    def save_cache(self, path: PathLike) -> None:
        call("device_save_cache", self._handle, os.fsencode(path))


def convert(name: str, values: ArrayLike, dtype: np.dtype[Any]) -> Array:
    """Python's numbers and lists take the type if they fit it. NumPy's keep their own, for the runtime to check."""
    source = np.asarray(values)
    if isinstance(values, np.ndarray | np.generic):
        return source
    result = source.astype(dtype)
    if dtype.kind in "biu" and source.tolist() != result.tolist():
        raise KilnError(3, f"{name!r} takes {dtype}, which cannot hold {values!r}")
    return result


class Ndarray(Handle):
    """An array on the device, or a field."""

    _kind = "ndarray"

    def __init__(self, handle: c_void_p) -> None:
        self._own(handle)
        description = _api.Tensor()
        call("ndarray_describe", handle, byref(description))
        self.name = _api.text(description.name)
        self.dtype = _api.dtype_of(description.type)
        self.shape: tuple[int, ...] = tuple(description.shape[: description.rank])

    def numpy(self) -> Array:
        array = _api.empty_storage(self.shape, self.dtype)
        call("ndarray_read", self._handle, c_void_p(array.ctypes.data), array.nbytes)
        return array.astype(self.dtype, copy=False)

    def write(self, values: ArrayLike) -> None:
        source = convert(self.name, values, self.dtype)
        if (source.dtype.name, source.shape) != (self.dtype.name, self.shape):
            raise KilnError(3, f"{source.dtype}{source.shape} does not fit {self.dtype}{self.shape}")
        stored = _api.to_storage(source)
        call("ndarray_write", self._handle, c_void_p(stored.ctypes.data), stored.nbytes)


Operand = ArrayLike | Ndarray | GraphParameter


class Function(Handle):
    """A model, a kernel or a graph."""

    _kind = "function"

    def __init__(self, device: Device, handle: c_void_p) -> None:
        self._own(handle)
        self.device = device
        self._stream: Stream | None = None
        self._lock = threading.Lock()
        self._read_signature()

    def _read_signature(self) -> None:
        def parameter(source: _api.Parameter) -> Parameter:
            passing = ("ndarray", "value", "either")[source.passing]
            shape = tuple(source.shape[: source.rank])
            return Parameter(_api.text(source.name), source.type, shape, passing, bool(source.is_optional))

        signature = _api.Signature()
        call("function_signature", self._handle, byref(signature))
        self.name = _api.text(signature.name)
        self.kind = ("model", "kernel", "graph")[signature.kind]
        self.parameters = [parameter(each) for each in signature.parameters[: signature.parameter_count]]
        self.results = [parameter(each) for each in signature.results[: signature.result_count]]

    def dimension_name(self, position: int, axis: int) -> str | None:
        """The name of a dynamic dimension, if it has one. Results follow the parameters."""
        name = _api.library().kiln_function_dimension_name(self._handle, c_size_t(position), c_size_t(axis))
        return None if name is None else _api.text(name)

    def _check_process(self) -> None:
        """Raises in a forked child, which must not wait for a lock or a thread of its parent."""
        call("function_signature", self._handle, byref(_api.Signature()))

    def _declaration(self, key: int | str) -> Parameter | None:
        slots = [*self.parameters, *self.results]
        return next((slot for index, slot in enumerate(slots) if key in (index, slot.name)), None)

    def _pass(self, operands: Mapping[int | str, Operand]) -> tuple[ctypes.Array[_api.Argument], list[Array]]:
        """The arguments for the C API, and the arrays that they point into."""
        arguments, held = (_api.Argument * len(operands))(), []
        for argument, (key, operand) in zip(arguments, operands.items(), strict=True):
            argument.name = key.encode() if isinstance(key, str) else None
            if isinstance(operand, Ndarray):
                argument.ndarray = operand._handle
            elif isinstance(operand, GraphParameter):
                argument.graph_parameter = operand.name.encode()
            else:
                declared = self._declaration(key)
                source = convert(declared.name, operand, declared.dtype) if declared else np.asarray(operand)
                held.append(stored := _api.to_storage(source))
                argument.type, argument.data = _api.code_of(source.dtype), stored.ctypes.data
                argument.bytes, argument.rank = stored.nbytes, stored.ndim
                argument.shape = _api.c_shape(stored.shape)
        return arguments, held

    def add(self, callee: Function, /, *positional: Operand, repeat: int = 1, **named: Operand) -> None:
        """Appends a call to a graph from `Device.graph`."""
        if not 0 <= repeat < 2**32:
            raise KilnError(2, f"a call cannot be repeated {repeat} times")
        arguments, _held = callee._pass(by_key(positional, named))
        call("graph_add", self._handle, callee._handle, arguments, len(arguments), c_uint32(repeat))
        self._read_signature()

    def __call__(self, /, *positional: Operand, **named: Operand) -> list[Array | None]:
        """Runs, waits and returns the results. A NumPy array that is given for an ndarray is updated in place."""
        self._check_process()
        operands = by_key(positional, named)
        mirrors = []
        for key, operand in operands.items():
            declared = self._declaration(key)
            if isinstance(operand, np.ndarray) and declared and declared.passing == "ndarray":
                operands[key] = mirror = self.device.array(operand)
                mirrors.append((operand, mirror))
        with self._lock:
            self._stream = self._stream or Stream(self.device)
            self._stream._launch(self, operands)
            results = self._stream.results()
        for operand, mirror in mirrors:
            if (after := mirror.numpy()).tobytes() != operand.tobytes():
                operand[...] = after
        return results

    def reset_state(self) -> None:
        """Resets the state of every model that calling this function has run."""
        self._check_process()
        with self._lock:
            if self._stream:
                self._stream.reset_state()


def by_key(positional: Sequence[Operand], named: Mapping[str, Operand]) -> dict[int | str, Operand]:
    return dict([*enumerate(positional), *named.items()])


class Module(Handle):
    _kind = "module"

    def __init__(self, device: Device, handle: c_void_p) -> None:
        self._own(handle)
        self.device = device
        functions = range(_api.library().kiln_module_function_count(handle))
        fields = range(_api.library().kiln_module_field_count(handle))
        self.functions = {
            function.name: function
            for function in (Function(device, create("module_function", handle, i)) for i in functions)
        }
        self.fields = {
            field.name: field for field in (Ndarray(create("module_field", handle, i)) for i in fields)
        }
        self.metadata: Mapping[str, str] = self._texts(METADATA)
        self.blobs: Mapping[str, bytes] = self._entries(BLOBS)
        self.properties: Mapping[str, str] = self._texts(PROPERTIES)

    def _entries(self, section: c_int32) -> dict[str, bytes]:
        entries, entry = {}, _api.Entry()
        for index in range(_api.library().kiln_module_entry_count(self._handle, section)):
            call("module_entry", self._handle, section, index, byref(entry))
            entries[_api.text(entry.name)] = _api.copy_of(entry.data, entry.bytes)
        return entries

    def _texts(self, section: c_int32) -> dict[str, str]:
        return {name: _api.text(data) for name, data in self._entries(section).items()}

    def __getitem__(self, name: str) -> Function:
        found = Function(self.device, create("module_find_function", self._handle, name.encode()))
        return self.functions[found.name]

    def close(self) -> None:
        self.functions, self.fields = {}, {}
        super().close()


class Stream(Handle):
    """For one thread at a time."""

    _kind = "stream"

    def __init__(self, device: Device) -> None:
        self._own(create("stream_create", device._handle))
        self._queued: list[int] = []  # how many results each launch has
        self._submitted: list[int] = []

    def launch(self, function: Function, /, *positional: Operand, **named: Operand) -> int:
        """Queues a call, and returns its number for `results`."""
        return self._launch(function, by_key(positional, named))

    def _launch(self, function: Function, operands: Mapping[int | str, Operand]) -> int:
        arguments, _held = function._pass(operands)
        call("stream_launch", self._handle, function._handle, arguments, len(arguments))
        self._queued.append(len(function.results))
        return len(self._queued) - 1

    def submit(self) -> None:
        if self._queued:
            self._submitted, self._queued = self._queued, []
        call("stream_submit", self._handle)

    def wait(self) -> None:
        self.submit()
        call("stream_wait", self._handle)

    def is_done(self) -> bool:
        done = c_int32()
        call("stream_is_done", self._handle, byref(done))
        return bool(done.value)

    def results(self, launch: int = -1) -> list[Array | None]:
        """Waits, and copies the results of a launch of the last submission. One that went to an ndarray is None."""
        self.wait()
        if not -len(self._submitted) <= launch < len(self._submitted):
            raise KilnError(2, f"there is no launch {launch}; the last submission had {len(self._submitted)}")
        return [self._result(launch % len(self._submitted), i) for i in range(self._submitted[launch])]

    def _result(self, launch: int, index: int) -> Array | None:
        tensor = _api.Tensor()
        call("stream_result", self._handle, launch, index, byref(tensor))
        return None if tensor.data is None else tensor.to_array()

    def reset_state(self) -> None:
        call("stream_reset_state", self._handle)

    @property
    def recording_count(self) -> int:
        return int(_api.library().kiln_stream_recording_count(self._handle))
