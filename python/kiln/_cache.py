"""Bundles that were compiled before. Each is named after a hash of everything that it was made from."""

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from kiln import compiler

MOST_BYTES = 8 << 30
# Any other option reads files, writes them, or asks for work that a cached bundle would skip.
PURE_OPTIONS = {
    *("target", "device", "no_export_model", "allow_newer_opset", "passes", "skip_passes"),
    *("input_shape", "typical_size", "max_size", "batch_size", "batch_axis", "batches_per_step"),
    *("checkpoints", "remove_outputs", "state", "last_position", "preprocess", "loss", "wrt"),
    *("precision", "activations", "fp16_skip_op_types", "fp16_skip_op_names"),
}


def is_readable_file(path: str) -> bool:
    return Path(path).is_file() and os.access(path, os.R_OK)


def cache_folder() -> Path | None:
    """The compiler's cache of kernels follows the same rules."""
    caches, home = os.environ.get("XDG_CACHE_HOME", ""), os.environ.get("HOME", "")
    usual = f"{caches}/kiln" if caches.startswith("/") else f"{home}/.cache/kiln" if home else ""
    chosen = os.environ.get("KILN_CACHE_DIR", usual)
    return Path(chosen, "bundles") if chosen else None


def digest_of(start: bytes, files: Iterable[Path]) -> str:
    digest = hashlib.sha256(start)
    for path in files:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def write_whole(path: Path, content: bytes) -> None:
    """Another process sees either no file or all of it."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    Path(file.name).replace(path)


class CacheEntry:
    """The place of one model's bundle. The cache is only an aid, so its failures are ignored."""

    def __init__(self, folder: Path, model: str | bytes, options: dict[str, object]) -> None:
        build = Path(compiler.library_path()).stat()
        recipe = f"{build.st_size} {build.st_mtime_ns} {compiler.as_json(options)}".encode()
        self._folder = folder
        self._model_folder = Path(model).parent if isinstance(model, str) else Path()
        self._key = (
            digest_of(recipe, [Path(model)]) if isinstance(model, str) else digest_of(recipe + model, [])
        )
        # Only the compiler knows which external data a model has, so this file keeps their names.
        self._listing = folder / f"{self._key}.json"

    @classmethod
    def of(cls, model: str | bytes, options: dict[str, object]) -> "CacheEntry | None":
        folder = cache_folder()
        is_readable = isinstance(model, bytes) or is_readable_file(model)
        return (
            cls(folder, model, options) if folder and is_readable and options.keys() <= PURE_OPTIONS else None
        )

    def _bundle_path(self, data_names: list[str]) -> Path:
        data = [self._model_folder / name for name in data_names]
        return self._folder / f"{digest_of(self._key.encode(), data)}.kiln"

    def find(self) -> Path | None:
        with contextlib.suppress(OSError, ValueError):
            path = self._bundle_path(json.loads(self._listing.read_bytes()))
            for used in (path, self._listing):
                os.utime(used)
            return path
        return None

    def store(self, conversion: compiler.Conversion) -> None:
        names = [os.path.relpath(path, self._model_folder) for path in conversion.data_files]
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            write_whole(self._bundle_path(names), conversion.bundle)
            write_whole(self._listing, json.dumps(names).encode())
            self._trim()

    def _trim(self) -> None:
        """Removes the files that were used longest ago, but never the two that were just written."""
        total = 0
        files = sorted(self._folder.iterdir(), key=lambda path: path.stat().st_mtime_ns, reverse=True)
        for index, path in enumerate(files):
            total += path.stat().st_size
            if total > MOST_BYTES and index >= 2:
                path.unlink()
