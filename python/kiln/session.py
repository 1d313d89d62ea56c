"""One model, called as onnxruntime's session is."""

import contextlib
import logging
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import ArrayLike

from kiln import _api
from kiln._api import Array, KilnError
from kiln._cache import CacheEntry, is_readable_file
from kiln._objects import Device
from kiln.compiler import Conversion, Model, as_source, convert
from kiln.runtime import Runner

PROVIDER = "KilnExecutionProvider"
BUNDLE_SIGNATURE = b"PK\3\4"
# onnxruntime's names for types, where they are not NumPy's without the underscores.
ONNX_TYPE_NAMES = {
    "float32": "float",
    "float64": "double",
    "float4_e2m1fn": "float4e2m1",
    "float8_e8m0fnu": "float8e8m0",
}


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str  # such as "tensor(float)"
    shape: list[int | str | None]  # A dynamic dimension has its name, or None.


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def is_bundle(source: str | bytes) -> bool:
    if isinstance(source, bytes):
        return source.startswith(BUNDLE_SIGNATURE)
    # A pipe can be read only once. The compiler reads it, and explains any path that cannot be read.
    if not is_readable_file(source):
        return False
    with Path(source).open("rb") as file:
        return file.read(len(BUNDLE_SIGNATURE)) == BUNDLE_SIGNATURE


def native_target(device: int) -> str:
    targets = c_char_p()
    _api.call("device_targets", device, byref(targets))
    return _api.text(targets.value or b"").split()[0]


def load(bundle: str | Path | bytes, device: int) -> Runner:
    """Device 0 is the default, and stands for the first that has the right API."""
    return Runner(bundle, device=Device(device) if device else None)


def compile_and_load(source: str | bytes, device: int, given: dict[str, object]) -> Runner:
    options = {"device": device, "no_export_model": "output_model" not in given, **given}
    if options.get("target", "native") == "native":
        options["target"] = native_target(device)
    entry = CacheEntry.of(source, options)
    if entry and (path := entry.find()):
        with contextlib.suppress(KilnError):  # A damaged file is replaced.
            return load(path, device)
    logging.getLogger("kiln").info("compiling %s", source if isinstance(source, str) else "a model in memory")
    conversion = convert(source, **options)
    if entry:
        entry.store(conversion)
    return load(conversion.bundle, device)


class InferenceSession:
    """Takes a bundle, or an ONNX model that it compiles for the device with the `options` of `convert`.

    What it compiles is cached. Threads may share a session, and then take turns. `sess_options`, `providers` and
    `provider_options` are accepted so that code for onnxruntime runs unchanged, and have no effect.
    """

    def __init__(
        self,
        path_or_bytes: Model | Conversion,
        sess_options: object = None,
        providers: object = None,
        provider_options: object = None,
        *,
        device: int = 0,
        **options: object,
    ) -> None:
        source = path_or_bytes.bundle if isinstance(path_or_bytes, Conversion) else as_source(path_or_bytes)
        if not is_bundle(source):
            self.runner = compile_and_load(source, device, options)
        elif options:
            raise KilnError(
                2, f"a bundle is compiled already; leave out {', '.join(options)}, or give the ONNX model"
            )
        else:
            self.runner = load(source, device)
        self._output_names = [output.name for output in self.runner.function.results]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: object = None,
    ) -> list[Array]:
        """Returns the named outputs, or all of them."""
        if unknown := [name for name in output_names or () if name not in self._output_names]:
            raise KilnError(2, f"the model has no output {unknown[0]!r}; it has {self._output_names}")
        outputs = self.runner.run(input_feed)
        return [outputs[self._output_names.index(name)] for name in output_names] if output_names else outputs

    def _describe(self, position: int) -> NodeArg:
        function = self.runner.function
        port = [*function.parameters, *function.results][position]
        name = _api.TYPE_NAMES[port.type]
        shape = [
            size if size >= 0 else function.dimension_name(position, axis)
            for axis, size in enumerate(port.shape)
        ]
        return NodeArg(port.name, f"tensor({ONNX_TYPE_NAMES.get(name, name.replace('_', ''))})", shape)

    def get_inputs(self) -> list[NodeArg]:
        return [
            self._describe(i)
            for i, port in enumerate(self.runner.function.parameters)
            if not port.is_optional
        ]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [
            self._describe(i) for i, port in enumerate(self.runner.function.parameters) if port.is_optional
        ]

    def get_outputs(self) -> list[NodeArg]:
        first = len(self.runner.function.parameters)
        return [self._describe(first + i) for i in range(len(self._output_names))]

    def get_modelmeta(self) -> ModelMetadata:
        module = self.runner.module
        texts = {
            key: module.properties.get(key, "")
            for key in ("producer_name", "domain", "description", "graph_description")
        }
        return ModelMetadata(
            graph_name=self.runner.function.name,
            version=int(module.properties.get("version", 0)),
            custom_metadata_map=dict(module.metadata),
            **texts,
        )

    def get_providers(self) -> list[str]:
        return [PROVIDER]
