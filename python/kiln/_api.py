"""<kiln/runtime.h> through ctypes."""

import ctypes
import filecmp
import functools
import importlib
import os
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

PACKAGE = Path(__file__).parent
PREFIX = PACKAGE / "prefix"  # The wheel has a whole installation here.

# By kiln_type. NumPy has the first twelve, and ml_dtypes the rest.
TYPE_NAMES = {
    **dict(enumerate(["float32", "uint8", "int8", "uint16", "int16", "int32", "int64"], start=1)),
    **dict(enumerate(["bool", "float16", "float64", "uint32", "uint64"], start=9)),
    **dict(enumerate(["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2"], start=16)),
    **dict(enumerate(["float8_e5m2fnuz", "uint4", "int4", "float4_e2m1fn", "float8_e8m0fnu"], start=20)),
    **dict(enumerate(["uint2", "int2", "float6_e2m3fn", "float6_e3m2fn"], start=25)),
}
FIRST_EXTRA_TYPE = 16
TYPE_CODES = {name: code for code, name in TYPE_NAMES.items()}
# kiln sign-extends these types to a whole byte, and ml_dtypes does not.
SUB_BYTE_SIGNED = ("int4", "int2")


class KilnError(RuntimeError):
    """`status` is a kiln_status: 1 for a failed check, 2 for a wrong call, 3 for a wrong input, 4 for the
    device, 5 for a fault, and 6 for a run that was cancelled."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int32),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
        ("bytes", c_size_t),
    )

    def to_array(self) -> Array:
        dtype = dtype_of(self.type)
        array = empty_storage(tuple(self.shape[: self.rank]), dtype)
        ctypes.memmove(array.ctypes.data, self.data, self.bytes)
        return array.astype(dtype, copy=False)


class Parameter(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int32),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("passing", c_int32),
        ("is_optional", c_int32),
    )


class Signature(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("kind", c_int32),
        ("parameter_count", c_size_t),
        ("parameters", POINTER(Parameter)),
        ("result_count", c_size_t),
        ("results", POINTER(Parameter)),
    )


class Argument(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("ndarray", c_void_p),
        ("type", c_int32),
        ("data", c_void_p),
        ("bytes", c_size_t),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("graph_parameter", c_char_p),
    )


class Entry(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("data", c_void_p), ("bytes", c_size_t))


def library_path() -> str:
    """Where the runtime is. The compiler and the provider, if there are any, are beside it."""
    if named := os.environ.get("KILN_RUNTIME_LIBRARY"):
        return named
    own = PACKAGE / "libkiln_runtime.so"
    if own.exists():
        # The library that `pip install ./python` copied has the compiler and a driver beside it.
        origin = Path(os.fsdecode(own.with_name("origin.txt").read_bytes()))
        return str(origin if os.access(origin, os.R_OK) and filecmp.cmp(origin, own) else own)
    places = [PREFIX / "lib" / own.name, PACKAGE.parent.parent / "build/lib" / own.name]
    return next((str(path) for path in places if path.exists()), own.name)


def companion_path(name: str) -> str:
    path = Path(library_path()).absolute().with_name(name)
    if not path.exists():
        raise KilnError(
            4, f"there is no {path}; install the wheel that scripts/package makes, which has everything"
        )
    return str(path)


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(library_path())
    loaded.kiln_last_error.restype = c_char_p
    loaded.kiln_function_dimension_name.restype = c_char_p
    loaded.kiln_module_entry_count.restype = c_size_t
    loaded.kiln_module_function_count.restype = c_size_t
    loaded.kiln_module_field_count.restype = c_size_t
    loaded.kiln_context_state_count.restype = c_size_t
    loaded.kiln_context_recording_count.restype = c_uint64
    loaded.kiln_stream_recording_count.restype = c_uint64
    return loaded


def call(name: str, *arguments: object) -> None:
    """A plain int is passed as a size_t."""
    passed = (c_size_t(argument) if isinstance(argument, int) else argument for argument in arguments)
    if status := getattr(library(), f"kiln_{name}")(*passed):
        raise KilnError(status, text(library().kiln_last_error()))


def create(name: str, *arguments: object) -> c_void_p:
    handle = c_void_p()
    call(name, *arguments, byref(handle))
    return handle


def copy_of(address: int | None, count: int) -> bytes:
    """ctypes.string_at stops at 2 GB."""
    return bytes((ctypes.c_char * count).from_address(address)) if address else b""


def text(data: bytes) -> str:
    return data.decode(errors="replace")


def dtype_of(code: int) -> np.dtype[Any]:
    if code >= FIRST_EXTRA_TYPE:
        importlib.import_module("ml_dtypes")
    return np.dtype(TYPE_NAMES[code])


# NumPy takes microseconds to name a type, which a run would pay for each input.
@functools.cache
def name_of(dtype: np.dtype[Any]) -> str:
    return dtype.name


def code_of(dtype: DTypeLike) -> int:
    name = name_of(np.dtype(dtype))
    if name not in TYPE_CODES:
        raise KilnError(3, f"kiln has no element type {name}")
    return TYPE_CODES[name]


def c_shape(shape: tuple[int, ...]) -> "ctypes.Array[c_int64]":
    return (c_int64 * len(shape))(*shape)


def to_storage(array: Array) -> Array:
    """Dense, row-major and in the machine's byte order."""
    dtype = np.dtype(np.int8) if name_of(array.dtype) in SUB_BYTE_SIGNED else array.dtype
    return np.asarray(array, dtype if dtype.isnative else dtype.newbyteorder("="), order="C")


def empty_storage(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    return np.empty(shape, np.int8 if name_of(dtype) in SUB_BYTE_SIGNED else dtype)
