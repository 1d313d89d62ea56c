"""The cache of compiled kernels saves work, and never changes a bundle."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import DIGITS, execute


def build(folder, *options, **env):
    flags = ["--compiler_options", *options] if options else []
    execute("-i", DIGITS / "model.onnx", "--output_dir", folder, "--export_bundle", *flags, env=env)
    return (folder / "executable.kiln").read_bytes()


def entries(cache):
    """An entry that is written again has a new inode."""
    return {path: path.stat().st_ino for path in cache.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def uncached(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uncached")
    bundle = build(folder, f"cache_path={folder / 'cache'}", "enable_engine_caching=false")
    assert not (folder / "cache").exists()
    return bundle


def test_a_second_conversion_compiles_nothing(uncached, tmp_path):
    cache = tmp_path / "cache"
    assert build(tmp_path, f"cache_path={cache}") == uncached
    stored = entries(cache)
    assert len(stored) > 3
    assert build(tmp_path, f"cache_path={cache}") == uncached
    assert entries(cache) == stored


def test_damaged_entries_are_replaced(uncached, tmp_path):
    cache = tmp_path / "cache"
    build(tmp_path, f"cache_path={cache}")
    whole = {path: path.read_bytes() for path in entries(cache)}
    empty, cut, changed, swapped = list(whole)[:4]
    empty.write_bytes(b"")
    cut.write_bytes(whole[cut][:-4])
    changed.write_bytes(whole[changed][:-1] + b"\x55")
    swapped.write_bytes(whole[empty])
    assert build(tmp_path, f"cache_path={cache}") == uncached
    assert {path: path.read_bytes() for path in entries(cache)} == whole


def test_concurrent_jobs_share_a_cache(uncached, tmp_path):
    cache = tmp_path / "cache"
    with ThreadPoolExecutor(4) as jobs:
        assert set(jobs.map(lambda job: build(tmp_path / job, f"cache_path={cache}"), "abcd")) == {uncached}
    stored = entries(cache)
    assert not [path for path in stored if path.suffix]
    assert build(tmp_path, f"cache_path={cache}") == uncached
    assert entries(cache) == stored


def test_a_cache_that_cannot_be_written_is_no_error(uncached, tmp_path):
    (tmp_path / "file").touch()
    assert build(tmp_path, f"cache_path={tmp_path / 'file'}") == uncached


def test_old_entries_make_room(tmp_path):
    cache = tmp_path / "cache"
    build(tmp_path, f"cache_path={cache}")
    wanted = next(iter(entries(cache)))
    wanted.unlink()
    for age in range(40):
        (old := wanted.with_name(f"old{age}")).touch()
        os.utime(old, (1000 - age, 1000 - age))
    build(tmp_path, f"cache_path={cache}")
    kept = {path.name for path in wanted.parent.iterdir()}
    assert len(kept) == 32
    assert {wanted.name, "old0"} <= kept


def test_the_environment_chooses_the_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    build(tmp_path, KILN_CACHE_DIR="")
    build(tmp_path, KILN_CACHE_DIR=str(tmp_path / "chosen"))
    monkeypatch.delenv("KILN_CACHE_DIR")
    build(tmp_path, XDG_CACHE_HOME=str(tmp_path / "caches"))
    assert not (tmp_path / "home").exists()
    build(tmp_path)
    for folder in ("chosen", "caches/kiln", "home/.cache/kiln"):
        assert entries(tmp_path / folder), folder
