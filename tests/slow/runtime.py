"""The C API through ctypes, for tests that run one context many times."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p

import numpy as np
from harness import ROOT
from onnx import helper

LIBRARY = ctypes.CDLL(ROOT / "build" / "lib" / "libkiln_runtime.so")
LIBRARY.kiln_last_error.restype = c_char_p
LIBRARY.kiln_context_output_count.restype = c_size_t


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int32),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
        ("bytes", c_size_t),
    )


def check(status):
    assert status == 0, LIBRARY.kiln_last_error().decode()


class Context:
    def __init__(self, bundle):
        device, module, self.handle = c_void_p(), c_void_p(), c_void_p()
        check(LIBRARY.kiln_device_open(c_size_t(0), byref(device)))
        check(LIBRARY.kiln_module_load(device, bytes(bundle), byref(module)))
        check(LIBRARY.kiln_context_create(module, None, byref(self.handle)))
        LIBRARY.kiln_module_free(module)
        LIBRARY.kiln_device_free(device)

    def __del__(self):
        LIBRARY.kiln_context_free(self.handle)

    def reset_state(self):
        check(LIBRARY.kiln_context_reset_state(self.handle))

    def __call__(self, inputs):
        arrays = {name.encode(): np.asarray(value, order="C") for name, value in inputs.items()}
        tensors = [
            Tensor(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                x.ndim,
                (c_int64 * x.ndim)(*x.shape),
                x.ctypes.data,
                x.nbytes,
            )
            for name, x in arrays.items()
        ]
        check(
            LIBRARY.kiln_context_run(self.handle, (Tensor * len(tensors))(*tensors), c_size_t(len(tensors)))
        )
        return [self.output(index) for index in range(LIBRARY.kiln_context_output_count(self.handle))]

    def output(self, index):
        tensor = Tensor()
        check(LIBRARY.kiln_context_output(self.handle, c_size_t(index), byref(tensor)))
        flat = np.frombuffer(
            ctypes.string_at(tensor.data, tensor.bytes), helper.tensor_dtype_to_np_dtype(tensor.type)
        )
        return flat.reshape(tensor.shape[: tensor.rank])
