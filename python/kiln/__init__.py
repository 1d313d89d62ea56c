"""Runs kiln bundles on a Vulkan device, with NumPy in and out."""

from kiln import runtime
from kiln._api import KilnError
from kiln._objects import Device, Function, GraphParameter, Module, Ndarray, Parameter, Stream
from kiln.generation import generate
from kiln.runtime import Runner

__all__ = [
    "Device",
    "Function",
    "GraphParameter",
    "KilnError",
    "Module",
    "Ndarray",
    "Parameter",
    "Runner",
    "Stream",
    "generate",
    "runtime",
]
