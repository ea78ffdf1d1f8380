"""The fused kernels and OpenCV forms, against the torch forms."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from unmurk.correction import resample
from unmurk.correction.field import Correction
from unmurk.correction.samples import correct_samples, shrink_samples

sides = st.integers(1, 70)
seeds = st.integers(0, 1000)
kinds = st.sampled_from(
    [
        (np.uint8, 255, 1),
        (np.uint8, 255, 3),
        (np.uint8, 255, 4),
        (np.uint16, 1023, 1),
        (np.float32, 1, 3),
    ]
)
views = st.sampled_from([np.s_[:], np.s_[::-1], np.s_[:, 1:], np.s_[::2, ::2]])


def random_samples(seed, height, width, kind, view):
    dtype, white, channels = kind
    values = np.random.default_rng(seed).random((height, width + 1, channels)) * white
    return values.astype(dtype)[view]


@given(seeds, sides, sides, kinds, views, sides, sides)
def test_shrinking_equals_the_torch_form(
    seed, height, width, kind, view, rows, columns
):
    samples = random_samples(seed, height, width, kind, view)
    batch = torch.from_numpy(samples.astype(np.float64)).permute(2, 0, 1)[None]

    fused = shrink_samples(samples, (rows, columns))

    expected = resample.shrink(batch, (rows, columns))
    np.testing.assert_allclose(fused, expected, atol=2e-5 * kind[1])


@given(seeds, sides, st.integers(1, 700), kinds, views, sides, sides)
def test_correcting_equals_the_torch_form(
    seed, height, width, kind, view, rows, columns
):
    _, white, channels = kind
    samples = random_samples(seed, height, width, kind, view)
    torch.manual_seed(seed)
    correction = Correction(
        2 * torch.rand(1, 1, rows, columns),
        white * (torch.rand(1, channels, rows, columns) - 0.7),
    )
    limits = (16, 235) if white == 255 else (0, white)
    fused = np.empty(samples.shape, samples.dtype)
    tensor = torch.from_numpy(samples.copy())
    expected = torch.empty_like(tensor)

    correct_samples(samples, correction, *limits, fused)
    correct_samples(tensor, correction, *limits, expected)

    error = np.abs(fused.astype(float) - expected.numpy())
    assert error.max() <= (1 if white > 1 else 1e-4)
    assert error.mean() < 0.02 or error.size < 100


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32, np.float64])
def test_mixed_offsets_and_channels_that_pass_through(dtype):
    samples = random_samples(0, 40, 90, (dtype, 255, 4), np.s_[:])
    correction = Correction(2 * torch.rand(1, 1, 9, 11), torch.rand(1, 3, 9, 11) - 0.5)
    mixing = 100 * np.random.default_rng(0).random((3, 3))
    fused, expected = np.empty_like(samples), torch.tensor(samples)

    correct_samples(samples, correction, 0, 255, fused, mixing)
    correct_samples(torch.tensor(samples), correction, 0, 255, expected, mixing)

    np.testing.assert_allclose(fused.astype(float), expected.double(), atol=1)
    np.testing.assert_array_equal(fused[..., 3], samples[..., 3])


def test_bands_of_a_large_picture_join_exactly():
    samples = random_samples(0, 901, 1100, (np.float32, 1, 3), np.s_[:])
    correction = Correction(torch.rand(1, 1, 37, 51), torch.zeros(1, 3, 37, 51))
    fused = np.empty_like(samples)

    correct_samples(samples, correction, 0, 1, fused)

    expected = correction.apply(torch.from_numpy(samples).permute(2, 0, 1)[None])
    np.testing.assert_allclose(fused, expected[0].permute(1, 2, 0), atol=1e-4)


@given(sides, sides, sides, sides)
def test_resize_and_its_gradient_equal_torchs(height, width, rows, columns):
    torch.manual_seed(0)
    batch = torch.rand(2, 3, height, width, requires_grad=True)
    weights = torch.rand(2, 3, rows, columns)

    ours = resample.resize(batch, (rows, columns))
    theirs = functional.interpolate(batch, (rows, columns), mode="bilinear")

    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(each, batch, weights) for each in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("size", [(1, 1), (2, 9), (3, 3), (31, 40)])
def test_opencv_blurs_and_shrinks_as_torch_does(size):
    batch = torch.rand(1, 3, *size)
    half = resample.halved(size)
    for operation in (resample.blur, lambda each: resample.shrink(each, half)):
        expected = operation(batch.double()).float()
        torch.testing.assert_close(operation(batch), expected, atol=1e-3, rtol=0)
