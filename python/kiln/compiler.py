"""<kiln/compiler.h> through ctypes, which releases the GIL during each call."""

import ctypes
import functools
import json
import logging
import os
from ctypes import POINTER, byref, c_char_p, c_size_t, c_void_p
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from kiln import _api
from kiln._objects import PathLike


class Serialisable(Protocol):
    """An onnx.ModelProto is one."""

    def SerializeToString(self) -> bytes: ...


Model = PathLike | bytes | Serialisable


@dataclass(frozen=True)
class Conversion:
    bundle: bytes = field(repr=False)
    onnx: bytes = field(repr=False)  # The export, which is empty with `no_export_model`.
    onnx_data: bytes = field(
        repr=False
    )  # An export of over 2 GB looks for this in the file `onnx_data_name`.
    onnx_data_name: str
    warnings: list[str]
    results: str  # What the executable prints for `check` and `error_budget`.
    data_files: list[str]  # The external data that the model was read with.


class Source(ctypes.Structure):
    _fields_ = (("path", c_char_p), ("data", c_char_p), ("bytes", c_size_t), ("data_folder", c_char_p))


class Compilation(ctypes.Structure):
    _fields_ = (
        ("bundle", c_void_p),
        ("bundle_bytes", c_size_t),
        ("onnx", c_void_p),
        ("onnx_bytes", c_size_t),
        ("onnx_data", c_void_p),
        ("onnx_data_bytes", c_size_t),
        ("onnx_data_name", c_char_p),
        ("warnings", POINTER(c_char_p)),
        ("warning_count", c_size_t),
        ("results", c_char_p),
        ("data_files", POINTER(c_char_p)),
        ("data_file_count", c_size_t),
    )


def library_path() -> str:
    return _api.companion_path("libkiln.so")


def get_provider_library_path() -> str:
    """For onnxruntime.register_execution_provider_library."""
    library()  # The provider needs the compiler, and this explains a failure to load it better than onnxruntime does.
    return _api.companion_path("libkiln_provider.so")


@functools.cache
def library() -> ctypes.CDLL:
    path = Path(library_path())
    try:
        loaded = ctypes.CDLL(str(path))
    except OSError as error:
        # Outside the wheel, the compiler shares the C++ library that Python's other modules have loaded.
        own = next(path.parent.rglob("libstdc++.so.6"), None)
        remedy = f", or start Python with LD_PRELOAD={own}" if own else ""
        raise _api.KilnError(4, f"{error}; install the wheel that scripts/package makes{remedy}") from None
    loaded.kiln_compile_last_error.restype = c_char_p
    return loaded


def as_json(options: dict[str, object]) -> str:
    def plain(value: object) -> object:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        raise TypeError(f"an option of kiln cannot be a {type(value).__name__}")

    return json.dumps(options, default=plain, sort_keys=True)


def as_source(model: Model) -> str | bytes:
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    return bytes(model) if isinstance(model, bytes | bytearray | memoryview) else model.SerializeToString()


def convert(model: Model, /, **options: object) -> Conversion:
    """Converts an ONNX model: a path, its bytes or a ModelProto. The options are the executable's flags.

    No file is written unless an option such as `output_dir` asks for it. Warnings also go to the logger "kiln".
    """
    given = as_source(model)
    source = Source(data=given, bytes=len(given)) if isinstance(given, bytes) else Source(os.fsencode(given))
    pointer = POINTER(Compilation)()
    if status := library().kiln_compile(byref(source), as_json(options).encode(), byref(pointer)):
        raise _api.KilnError(status, _api.text(library().kiln_compile_last_error()))
    try:
        made = pointer.contents
        conversion = Conversion(
            _api.copy_of(made.bundle, made.bundle_bytes),
            _api.copy_of(made.onnx, made.onnx_bytes),
            _api.copy_of(made.onnx_data, made.onnx_data_bytes),
            os.fsdecode(made.onnx_data_name),
            [_api.text(warning) for warning in made.warnings[: made.warning_count]],
            _api.text(made.results),
            [os.fsdecode(path) for path in made.data_files[: made.data_file_count]],
        )
    finally:
        library().kiln_compilation_free(pointer)
    for warning in conversion.warnings:
        logging.getLogger("kiln").warning("%s", warning)
    return conversion
