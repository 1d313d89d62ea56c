"""The demo against NumPy, in double precision and with a dense matrix."""

import struct
import zlib

import numpy as np
import pytest
from harness import ROOT, execute

DEMO = ROOT / "build/bin/kiln_fem_demo"
# As in examples/fem/simulation.cpp
DENSITY, SHEAR_MODULUS, DT, STEPS, ITERATIONS, FRICTION = 1000, 1e5, 1 / 180, 6, 10, 0.6
FRAMES = 120

pytestmark = pytest.mark.xdist_group("fem")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("fem") / "new folder"
    execute("--frames", FRAMES, "--output_dir", made, "--save_meshes", program=DEMO)
    return made


def read_mesh(folder, frame):
    lines = (folder / f"frame_{frame:04}.vtk").read_text().splitlines()[4:]
    count = int(lines[0].split()[1])
    cells = np.loadtxt(lines[count + 2 :][: int(lines[count + 1].split()[1])], int)
    return np.loadtxt(lines[1 : count + 1]), cells[:, 1:]


def edges(x, cells):
    return (x[cells[:, :3]] - x[cells[:, 3:]]).transpose(0, 2, 1)


def stretches(x, rest, cells):
    return np.linalg.svd(edges(x, cells) @ np.linalg.inv(edges(rest, cells)), compute_uv=False)


def simulate(x, cells):
    inverse, volume = np.linalg.inv(edges(x, cells)), abs(np.linalg.det(edges(x, cells))) / 6
    gradients = np.concatenate([inverse, -inverse.sum(1, keepdims=True)], 1)
    mass = np.bincount(cells.ravel(), np.repeat(DENSITY * volume / 4, 4))[:, None]
    matrix = np.diagflat(mass)
    stiffness = 2 * SHEAR_MODULUS * volume[:, None, None] * gradients @ gradients.transpose(0, 2, 1)
    np.add.at(matrix, (cells[:, :, None], cells[:, None, :]), DT**2 * stiffness)
    v = np.zeros_like(x)
    while True:
        deformation = edges(x, cells) @ inverse
        left, _, right = np.linalg.svd(deformation)
        left[:, :, 2] *= np.sign(np.linalg.det(left @ right))[:, None]
        stress = 2 * SHEAR_MODULUS * (deformation - left @ right)
        force = mass * [0, -9.8, 0]
        np.add.at(force, cells, -volume[:, None, None] * gradients @ stress.transpose(0, 2, 1))

        direction = residual = mass * v + DT * force - matrix @ v
        for _ in range(ITERATIONS):
            product, norm = matrix @ direction, np.sum(residual**2)
            stride = norm / (np.sum(direction * product) + 1e-20)
            v, residual = v + stride * direction, residual - stride * product
            direction = residual + np.sum(residual**2) / (norm + 1e-20) * direction

        overshoot = np.maximum(-x[:, 1] / DT - v[:, 1], 0)
        v[:, 1] += overshoot
        v[:, ::2] *= np.maximum(1 - FRICTION * overshoot / (np.hypot(v[:, 0], v[:, 2]) + 1e-20), 0)[:, None]
        x = x + DT * v
        yield x


def test_positions_match_numpy_through_the_impact(folder):
    rest, cells = read_mesh(folder, 0)
    steps = simulate(rest, cells)
    for frame in range(1, 17):
        expected = [next(steps) for _ in range(STEPS)][-1]
        np.testing.assert_allclose(
            read_mesh(folder, frame)[0], expected, rtol=0, atol=1e-4, err_msg=str(frame)
        )
    assert stretches(expected, rest, cells).min() < 0.8


def test_the_body_falls_deforms_and_settles(folder):
    rest, cells = read_mesh(folder, 0)
    before, last = (read_mesh(folder, frame)[0] for frame in (FRAMES - 2, FRAMES - 1))
    assert rest[:, 1].min() > 0.5
    assert abs(last[:, 1].min()) < 1e-5
    assert last[:, 1].max() < 0.4
    assert abs(last - before).max() < 1e-3
    assert 0.7 < stretches(last, rest, cells).min() < 0.99


def orange_rows(path):
    """The rows of a PNG file in which the body shows."""
    data, compressed, at = path.read_bytes(), b"", 8
    while at < len(data):
        length, kind = struct.unpack(">I4s", data[at : at + 8])
        compressed += data[at + 8 : at + 8 + length] * (kind == b"IDAT")
        at += length + 12
    lines = np.frombuffer(zlib.decompress(compressed), np.uint8).reshape(480, 1 + 640 * 4)
    assert not lines[:, 0].any(), "the demo writes rows unfiltered"
    pixels = lines[:, 1:].reshape(480, 640, 4).astype(int)
    return np.flatnonzero((pixels[..., 0] > pixels[..., 2] + 60).any(1))


def test_the_pictures_follow_the_body(folder):
    assert len(list(folder.glob("*.png"))) == FRAMES
    first, last = (orange_rows(folder / f"frame_{frame:04}.png") for frame in (0, FRAMES - 1))
    assert min(len(first), len(last)) > 80
    assert last.mean() > first.mean() + 100


def test_wrong_flags(tmp_path):
    execute("--frames", 0, program=DEMO, code=2)
    (tmp_path / "file").touch()
    assert "file" in execute("--output_dir", tmp_path / "file", program=DEMO, code=4).err
