"""Modules that the real taichi package exports give what it gives."""

import json
import pickle
import re
import shutil

import kiln as aot
import numpy as np
import pytest
from fuzz_seeds import check_mutations, taichi_seeds
from harness import export_taichi_programs
from in_process import package

pytestmark = pytest.mark.xdist_group("taichi")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return export_taichi_programs(tmp_path_factory.mktemp("taichi"))


def replay(module, calls, prefix=""):
    for name, arguments, results, arguments_after, fields in calls:
        given = {
            key: value.copy() if isinstance(value, np.ndarray) else value for key, value in arguments.items()
        }
        function = module[prefix + name]
        for parameter in function.parameters:
            if parameter.passing == "value":
                given[parameter.name] = np.asarray(given[parameter.name]).tolist()
        actual = [
            *function(**given),
            *given.values(),
            *(module.fields[prefix + key].numpy() for key in fields),
        ]
        for got, wanted in zip(actual, [*results, *arguments_after.values(), *fields.values()], strict=True):
            assert np.shape(got) == np.shape(wanted), name
            np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-6, err_msg=name)


def calls_of(folder, name):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("suffix", ["", ".tcm"])
@pytest.mark.parametrize("name", ["kernels", "run_first", "fields", "graphs", "capabilities"])
def test_results_are_taichis(name, suffix, exported, device, tmp_path):
    target = "portable" if name in ("kernels", "fields", "graphs") else "desktop"
    replay(
        device.load(package(tmp_path, exported / (name + suffix), target=target)), calls_of(exported, name)
    )


def test_webgpu_is_refused_with_a_kernels_name(exported, tmp_path):
    said = package(tmp_path, exported / "kernels.tcm", target="webgpu", code=3)
    assert re.search(r"the Taichi kernel '\w+' runs only on Vulkan", said)


def test_each_import_has_its_own_fields_and_joins_graphs(exported, device, tmp_path):
    description = f"""
    imports: [{{file: {exported}/fields, prefix: a.}}, {{file: {exported}/fields.tcm, prefix: b.}}]
    graphs:
      run:
        returns: {{now: float32}}
        calls:
          - repeat: 4
            calls:
              - a.step: {{dt: 0.5, result0: now}}
    """
    module = device.load(package(tmp_path, description))
    for prefix in ("a.", "b."):
        replay(module, calls_of(exported, "fields"), prefix)
    module.fields["a.time"].write(10)
    assert module["run"]() == [12]


def test_structures_random_numbers_and_fields_that_cannot_be_located(exported, device, tmp_path):
    module = device.load(package(tmp_path, exported / "others"))
    members = {"given.mass": 2, "given.velocity": [1, 2, 3], "given.steps": 5}
    assert module["momentum"](**members)[0].tolist() == [10, 20, 30]
    draws = np.zeros((2, 10_000), np.float32)
    for row in draws:
        module["noise"](row)
    assert abs(draws.mean() - 0.5) < 0.02
    assert not np.array_equal(*draws)
    assert [module["count"]()[0] for _ in range(2)] == [11, 22]
    assert not module.fields["plain"].numpy().any()
    for name, reason in [("first", "placed together with 'second'"), ("split", "does not lie in one")]:
        with pytest.raises(aot.KilnError, match=f"the field '{name}' cannot be reached: .*{reason}"):
            module.fields[name].numpy()


def test_everything_refused_is_named(exported, tmp_path):
    said = package(tmp_path, exported / "refused", code=3)
    assert "the kernel 'paint': it takes the texture 'image'" in said
    assert "the kernel 'learn': the ndarray 'x' has a gradient" in said
    assert "the kernel 'second_tree': it uses a second tree" in said
    assert "the kernel 'mask': the ndarray 'flags' is of ti.u1" in said
    said = package(tmp_path, exported / "capabilities", target="mobile", code=3)
    assert "shaderFloat64, shaderInt64" in said


def edit_task(**changes):
    def edit(folder):
        metadata = json.loads((folder / "metadata.json").read_text())
        metadata["kernels"][0]["tasks_attribs"][0].update(changes)
        (folder / "metadata.json").write_text(json.dumps(metadata))

    return edit


def cut_shaders(folder):
    for path in folder.glob("*.spv"):
        path.write_bytes(path.read_bytes()[:-8])


DAMAGE = [
    (lambda folder: (folder / "__version__").write_text("1.4.1"), "from Taichi '1.4.1'"),
    (
        lambda folder: (folder / "metadata.json").rename(folder / "metadata.tcb"),
        "export it again with Taichi 1.7",
    ),
    (lambda folder: (folder / "metadata.json").unlink(), "not a Taichi module for Vulkan"),
    (lambda folder: (folder / "metadata.json").write_text('{"kernels": ['), "not a whole Taichi 1.7 module"),
    (edit_task(task_type=2), "loops over a sparse field"),
    (edit_task(name="../outside"), "is a path"),
    (edit_task(name="missing"), "has no 'missing.spv'"),
    (edit_task(buffer_binds=[]), "does not say what the binding"),
    (cut_shaders, "not valid SPIR-V"),
]


@pytest.mark.parametrize(("damage", "complaint"), DAMAGE, ids=range(len(DAMAGE)))
def test_a_damaged_module(damage, complaint, exported, tmp_path):
    damage(shutil.copytree(exported / "fields", tmp_path / "copy"))
    assert complaint in package(tmp_path, tmp_path / "copy", code=3)


def test_mutated_modules_are_taken_or_refused(exported, tmp_path):
    check_mutations("taichi", taichi_seeds(exported), 60, tmp_path)
