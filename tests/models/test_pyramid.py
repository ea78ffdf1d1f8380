import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import unmurk
from unmurk.correction.resample import guide_size, shrink, size_of
from unmurk.models.laplacian import gaussian_levels, level_sizes, taylor_terms
from unmurk.models.pyramid import PyramidConfig, PyramidNet
from unmurk.models.weights import load_model


@given(st.integers(1, 90), st.integers(1, 90))
def test_the_pyramid_rebuilds_any_picture(height, width):
    picture = torch.rand(1, 3, height, width)
    levels = gaussian_levels(picture, guide_size(height, width, 150))

    terms = taylor_terms(levels, levels[-1], torch.ones(1, 1, 1, 1))

    torch.testing.assert_close(sum(terms), picture, atol=1e-5, rtol=0)


def test_larger_pictures_get_more_levels_and_the_same_base():
    small, large = (
        level_sizes(size, guide_size(*size)) for size in [(720, 1280), (2160, 3840)]
    )
    assert (len(small), len(large)) == (4, 5)
    assert small[-1] == large[-1] == (108, 192)


def test_an_untrained_network_changes_nothing():
    picture = torch.rand(2, 3, 21, 34)
    result = PyramidNet(PyramidConfig())(picture).correction.apply(picture)
    torch.testing.assert_close(result, picture)


@pytest.mark.parametrize("size", [(200, 301), (721, 1279), (2160, 3840)])
def test_both_fast_forms_match_the_explicit_pyramid(hazy, psnr, size):
    picture = cv2.resize(hazy, size[::-1]) / np.float32(255)
    batch = torch.from_numpy(picture).permute(2, 0, 1)[None].contiguous()
    model = load_model(PyramidNet).requires_grad_(False)
    levels = gaussian_levels(batch, guide_size(*size))
    branches = model(levels[-2])
    explicit = sum(taylor_terms(levels, branches.restored_base, branches.attention))

    torch_form = model(shrink(batch, size_of(levels[-2]))).correction.apply(batch)
    fused = unmurk.dehaze(picture, device="cpu")

    assert psnr(torch_form.clamp(0, 1), explicit.clamp(0, 1)) > 38
    assert psnr(fused, explicit[0].permute(1, 2, 0).clamp(0, 1)) > 38
    # Some CPUs run the fused network in bfloat16.
    np.testing.assert_allclose(
        fused, torch_form[0].permute(1, 2, 0).clamp(0, 1), atol=3 / 255
    )
