"""What the fuzzers start from. `fuzz_seeds.py FOLDER TARGET...` writes a corpus for each target."""

import io
import json
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
from harness import KILN, ROOT, execute, export_taichi_programs
from node_cases import node_cases


def settings_seeds():
    texts = [
        """{'Fwd0': ['A', {"B": {key: 1.5}}], final: (C,), "\\ud83d\\ude00": "a\\nb"}""",
        "custom_transform_applier_settings={Fwd0:\n[Prune]}\nserialize_ir\n=\nTRUE,custom_patterns=A,B:0",
        "opaque_blobs={a: b} int4_block_size=32 outline_threshold=1e3 cache_path='/a b'",
        "ids:0=1,128\na/b=[n,\n-1]\n{x: [1, 2]}\n[y=1,2]",
        "\ufeff# note\r\ninput_shape: &a ['X=1,2']\r\nmodel_fusion:\r\n  - {input_model: a, input_shape: *a}\r\n",
        '{ // note\n "run": true, /* more */ "passes": ["a//b", ], }',
    ]
    return {str(index): text.encode() for index, text in enumerate(texts)}


def with_known_operands(case):
    """Small inputs that say how to compute become weights, or the importer would stop at asking for them."""
    model = onnx.load(case / "model.onnx")
    for index, port in reversed(list(enumerate(model.graph.input))[1:]):
        path = case / f"test_data_set_0/input_{index}.pb"
        if port.type.HasField("tensor_type") and path.stat().st_size < 100:
            model.graph.initializer.append(onnx.load_tensor(path))
            model.graph.initializer[-1].name = port.name
            del model.graph.input[index]
    return model.SerializeToString()


def importer_seeds():
    seeds = {path.parent.name: path.read_bytes() for path in ROOT.glob("tests/cases/*/model.onnx")}
    seeds |= {case.name: with_known_operands(case) for case in node_cases() if "expanded" not in case.name}
    return {name: data for name, data in seeds.items() if len(data) < 4000}


def joined(files):
    return b"".join(b"\n--file--" + name.encode() + b"\n" + data for name, data in files.items())


def files_in(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def bundle_seeds():
    """The loader does not look into kernels or weights, so they are cut short."""
    paths = {path.stem: path for path in ROOT.glob("tests/compatibility/*.kiln")}
    seeds = {}
    with tempfile.TemporaryDirectory() as folder:
        for case in ("loop_body_reads_outer_scope", "initializer_is_overridable_input"):
            out = Path(folder, case)
            execute("-i", ROOT / "tests/cases" / case / "model.onnx", "--output_dir", out, "--export_bundle")
            paths[case] = out / "executable.kiln"
        seeds["archive"] = paths[case].read_bytes()
        for name, path in paths.items():
            files = files_in(path)
            manifest = json.loads(files["manifest.json"])
            manifest["weights"] = [
                {"offset": 0, "bytes": min(weight["bytes"], 64)} for weight in manifest["weights"]
            ]
            files = {key: data[:64] for key, data in files.items()}
            seeds[name] = joined(files | {"manifest.json": json.dumps(manifest, separators=",:").encode()})
    return seeds


def taichi_seeds(folder):
    """A module for each kernel, which keeps them small, and those that have graphs whole."""
    seeds = {}
    for path in sorted(folder.glob("*.tcm")):
        files = {name: data for name, data in files_in(path).items() if name.endswith((".json", ".spv"))}
        metadata = json.loads(files["metadata.json"])
        if json.loads(files.get("graphs.json", "[]")):
            seeds[path.stem] = joined(files)
            continue
        for kernel in metadata["kernels"]:
            shaders = {name: data for name, data in files.items() if f'"{name[:-4]}"' in json.dumps(kernel)}
            alone = json.dumps(metadata | {"kernels": [kernel]}, separators=",:").encode()
            seeds[f"{path.stem}_{kernel['name']}"] = joined({"metadata.json": alone} | shaders)
    return seeds


def npy_seeds():
    def saved(array, version=None):
        stream = io.BytesIO()
        np.lib.format.write_array(stream, array, version)
        return stream.getvalue()

    grid = np.arange(12).reshape(2, 3, 2)
    arrays = [
        grid.astype(">f4"),
        np.asfortranarray(grid),
        grid > 3,
        np.array(1.5, "f2"),
        np.zeros((0, 3), "u1"),
    ]
    return {"wide header": saved(grid, (2, 0))} | {
        str(index): saved(array) for index, array in enumerate(arrays)
    }


SEEDS = {"settings": settings_seeds, "importer": importer_seeds, "bundle": bundle_seeds, "npy": npy_seeds}


def write_corpus(target, seeds, folder):
    """With the inputs that once broke the target."""
    folder.mkdir(parents=True, exist_ok=True)
    found = {path.name: path.read_bytes() for path in ROOT.glob(f"tests/fuzz/found/{target}-*")}
    for name, data in (seeds | found).items():
        (folder / name).write_bytes(data)
    return folder


def check_mutations(target, seeds, count, folder):
    corpus = write_corpus(target, seeds, folder / target)
    result = execute(
        count, corpus, program=KILN.with_name("kiln_fuzz"), env={"KILN_FUZZ_TARGET": target}, timeout=300
    )
    taken, refused = map(int, result.out.split())
    assert min(taken, refused) > len(seeds) / 2


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        makers = SEEDS | {"taichi": lambda: taichi_seeds(export_taichi_programs(Path(scratch)))}
        for wanted in sys.argv[2:]:
            write_corpus(wanted, makers[wanted](), Path(sys.argv[1], wanted))
