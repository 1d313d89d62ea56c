"""Fourier transforms against NumPy's, for lengths that split into radices and for those that do not."""

import numpy as np
import pytest
from harness import TARGETS, assert_same, convert, infer_outputs, normal, run_bundle


def as_parts(spectrum):
    return np.float32(np.stack([spectrum.real, spectrum.imag], -1))


def check_transforms(bundle, length):
    x, real = normal(2, length, 2), normal(2, length, 1)
    signal = x[..., 0].astype(complex) + 1j * x[..., 1]
    forward, inverse, half = run_bundle(bundle, {"x": x, "real": real})
    tolerances = {"rtol": 0, "atol": 1e-5 * np.sqrt(length)}
    assert_same(
        [forward, half], [as_parts(np.fft.fft(signal)), as_parts(np.fft.rfft(real[..., 0]))], **tolerances
    )
    assert_same([inverse * length], [as_parts(np.fft.ifft(signal) * length)], **tolerances)


def transforms(length):
    body = "y = DFT(x)  y1 = DFT<inverse=1>(x)  y2 = DFT<onesided=1>(real)"
    return infer_outputs(f"float[2,{length},2] x, float[2,{length},1] real", body)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("length", [1, 129, 400, 1031, 48_000])
def test_a_static_length(length, target, tmp_path):
    check_transforms(convert(transforms(length), tmp_path, target=target)[1], length)


@pytest.mark.parametrize("target", TARGETS)
def test_a_dynamic_length(target, tmp_path):
    _, bundle = convert(transforms("n"), tmp_path, target=target)
    for length in (1, 2, 7, 256, 5003):
        check_transforms(bundle, length)


@pytest.mark.parametrize("target", TARGETS)
def test_frames_of_a_signal(target, tmp_path):
    window = np.float32(np.hanning(400))
    model = infer_outputs("float[b,n,1] x", "y = STFT(x, hop, window)", hop=160, window=window)
    x = normal(2, 3001, 1)
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 400, 1)[:, ::160]
    outputs = run_bundle(convert(model, tmp_path, target=target)[1], {"x": x})
    assert_same(outputs, [as_parts(np.fft.rfft(frames * window))], atol=1e-4)
