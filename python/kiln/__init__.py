"""Converts ONNX models to kiln bundles, and runs those on a Vulkan device, with NumPy in and out."""

from kiln import runtime
from kiln._api import KilnError
from kiln._objects import Device, Function, GraphParameter, Module, Ndarray, Parameter, Stream
from kiln.compiler import Conversion, convert, get_provider_library_path
from kiln.generation import generate
from kiln.runtime import Runner
from kiln.session import InferenceSession

__all__ = [
    "Conversion",
    "Device",
    "Function",
    "GraphParameter",
    "InferenceSession",
    "KilnError",
    "Module",
    "Ndarray",
    "Parameter",
    "Runner",
    "Stream",
    "convert",
    "generate",
    "get_provider_library_path",
    "runtime",
]
