"""Sessions of onnxruntime that use kiln's execution provider."""

import functools

import kiln
import onnx
import onnxruntime
from in_process import validated_device

NAME = "KilnExecutionProvider"


@functools.cache
def provider_devices():
    validated_device()  # The first device of a process decides whether the validation layer is on.
    onnxruntime.register_execution_provider_library("kiln", kiln.get_provider_library_path())
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]


def kiln_session(model, *, alone=True, options=None, entries=None, log_level=3):
    """With `alone`, creating the session fails if any node is left to the CPU."""
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = log_level
    settings.add_provider_for_devices(provider_devices(), options or {})
    for key, value in {"session.disable_cpu_ep_fallback": str(int(alone)), **(entries or {})}.items():
        settings.add_session_config_entry(key, value)
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, settings, enable_fallback=False)
