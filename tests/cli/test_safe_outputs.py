"""Outputs are whole or absent, and always the same bytes; and input past a limit is refused."""

import os
import random
import shutil
import subprocess
import time

import numpy as np
import onnx
import pytest
from harness import DIGITS, KILN, contents, execute, infer_outputs, kiln, normal, parse
from test_import_export import save_with_external_data

MODEL = DIGITS / "model.onnx"


def final_files(folder):
    return {name: data for name, data in contents(folder).items() if not name.endswith(".partial")}


@pytest.fixture
def jobs(tmp_path):
    """Two command lines that write the same names with much data, and what each writes."""
    commands, results = [], []
    for index in range(2):
        onnx.save(
            infer_outputs("float[1,1000] x", "y = MatMul(x, w)", w=normal(1000, 2000 + index)),
            tmp_path / f"{index}.onnx",
        )
        words = [
            "-i",
            tmp_path / f"{index}.onnx",
            "--output_model",
            "m.onnx",
            "--export_bundle",
            "--export_popef",
        ]
        execute(*words, "--output_dir", tmp_path / str(index))
        results.append(contents(tmp_path / str(index)))
        cache = ["--compiler_options", f"cache_path={tmp_path}/cache", "--logging_level", "ERROR"]
        commands.append([KILN, *words, "--output_dir", tmp_path / "out", *cache])
    return commands, results


def test_killed_at_any_moment(jobs, tmp_path):
    commands, results = jobs
    subprocess.run(commands[0], check=True)
    start = time.monotonic()
    subprocess.run(commands[1], check=True)
    duration, chance = time.monotonic() - start, random.Random(1)
    for turn in range(30):
        with subprocess.Popen(commands[turn % 2]) as job:
            time.sleep(chance.uniform(0, 1.1 * duration))
            job.kill()
        files = final_files(tmp_path / "out")
        assert files.keys() == results[0].keys()
        assert [
            name for name, data in files.items() if data not in (results[0][name], results[1][name])
        ] == []


def test_two_jobs_in_one_folder_and_one_cache(jobs, tmp_path):
    commands, results = jobs
    for _ in range(4):
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        assert [job.wait() for job in [subprocess.Popen(command) for command in commands * 2]] == [0] * 4
        is_one_jobs_set = contents(tmp_path / "out") in results
        assert is_one_jobs_set


def test_the_same_bytes_anywhere(tmp_path):
    def converted(name, **options):
        (tmp_path / name).mkdir()
        shutil.copy(MODEL, tmp_path / name)
        execute(
            "-i",
            tmp_path / name / "model.onnx",
            "--export_bundle",
            "--compiler_options",
            "serialize_ir=1",
            cwd=tmp_path / name,
            **options,
        )
        return contents(tmp_path / name)

    cache = {"KILN_CACHE_DIR": str(tmp_path / "cache")}
    alone = converted(
        "a",
        env={"KILN_CACHE_DIR": ""},
        preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]),
    )
    assert (
        alone
        == converted("another place", env=cache)
        == converted("cached", env=cache | {"LC_ALL": "de_DE.UTF-8"})
    )


def test_output_onto_the_input(tmp_path):
    save_with_external_data(tmp_path / "m.onnx")
    flags = ["-i", tmp_path / "m.onnx", "--output_dir", tmp_path, "--output_model"]
    before = contents(tmp_path)
    assert "the input needs" in kiln(*flags, "weights.bin", code=2).err
    assert contents(tmp_path) == before
    kiln(*flags, "other.onnx")
    (tmp_path / "m.onnx").chmod(0o640)
    kiln(*flags, "m.onnx")
    assert (tmp_path / "m.onnx").read_bytes() == (tmp_path / "other.onnx").read_bytes()
    assert (tmp_path / "m.onnx").stat().st_mode & 0o777 == 0o640


def test_output_onto_a_link_into_a_cache_leaves_the_cache_alone(tmp_path):
    shutil.copy(MODEL, tmp_path / "blob")
    (tmp_path / "m.onnx").symlink_to("blob")
    kiln("-i", tmp_path / "m.onnx", "--output_model", tmp_path / "m.onnx")
    assert (tmp_path / "blob").read_bytes() == MODEL.read_bytes()
    assert onnx.load(tmp_path / "m.onnx").producer_name == "kiln"


def test_external_data_may_not_be_a_link_to_any_other_file(tmp_path):
    (tmp_path / "model").mkdir()
    save_with_external_data(tmp_path / "model/m.onnx")
    (tmp_path / "model/weights.bin").rename(tmp_path / "private")
    (tmp_path / "model/weights.bin").symlink_to("../private")
    assert (
        "outside the model's folder" in kiln("-i", tmp_path / "model", "--output_dir", tmp_path, code=3).err
    )


def nested_ifs(depth):
    """Built as bytes, since protobuf itself would refuse to copy it."""

    def field(number, data):
        size, length = len(data), b""
        while size > 127:
            size, length = size >> 7, length + bytes([size & 127 | 128])
        return bytes([number << 3 | 2]) + length + bytes([size]) + data

    graph = b""
    for _ in range(depth):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    return field(7, graph)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (infer_outputs(f"float[{','.join('1' * 65)}] x", "y = Neg(x)"), "rank 65; the limit is 64"),
        (infer_outputs("float[1] x", "y = Reshape(x, s)", s=np.ones(99, np.int64)), "rank 99"),
        (parse("(float[4294967296,4294967296] x) => (float[1] y) { y = Neg(x) }"), "over the limit"),
        (infer_outputs("float[1] x", "y = Expand(x, s)", s=np.int64([1 << 30] * 3)), "m.onnx"),
        (nested_ifs(2000), "nest"),
    ],
    ids=range(5),
)
def test_past_a_limit(content, message, tmp_path):
    (tmp_path / "m.onnx").write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    assert message in kiln("-i", tmp_path / "m.onnx", "--output_dir", tmp_path, "--export_bundle", code=3).err
