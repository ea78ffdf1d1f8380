"""The network as CPU kernels, against `PyramidNet.forward`."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from unmurk.correction.surfaces import PictureSurface
from unmurk.engine.dehazing import haze_correction
from unmurk.engine.fused_pyramid import SMALLEST_SIDE, FusedPyramid
from unmurk.engine.fused_tiles import HAS_FAST_BFLOAT16
from unmurk.models.pyramid import PyramidConfig, PyramidNet
from unmurk.models.weights import load_model

sides = st.integers(SMALLEST_SIDE, 150)
widths = st.lists(st.integers(1, 40), min_size=1, max_size=5).map(tuple)


def random_model(base_widths, attention_widths):
    torch.manual_seed(0)
    model = PyramidNet(PyramidConfig(base_widths, attention_widths))
    for head in (model.base_net.unet.head, model.attention_net.head):
        head.reset_parameters()
    return model.requires_grad_(False)


def assert_same(ours, theirs):
    for name in ("gain", "offset"):
        fields = getattr(ours, name), getattr(theirs, name)
        torch.testing.assert_close(*fields, atol=2e-4, rtol=2e-4)


@given(sides, sides, widths, widths)
def test_any_configuration_at_any_size(height, width, base_widths, attention_widths):
    model = random_model(base_widths, attention_widths)
    fused = FusedPyramid(model, in_bfloat16=False)
    for guide in torch.rand(2, 1, 3, height, width):
        assert_same(fused(guide), model(guide).correction)


@pytest.mark.skipif(not HAS_FAST_BFLOAT16, reason="this CPU does not use bfloat16")
@given(sides, sides, widths)
def test_bfloat16_at_any_size(height, width, base_widths):
    model, guide = random_model(base_widths, (4,)), torch.rand(1, 3, height, width)
    ours = FusedPyramid(model)(guide).apply(guide)
    torch.testing.assert_close(
        ours, model(guide).correction.apply(guide), atol=0.01, rtol=0.01
    )


def test_the_shipped_weights(hazy, psnr):
    model = load_model(PyramidNet).requires_grad_(False)
    guide = PictureSurface(hazy, 255).guide
    expected = model(guide).correction

    assert_same(FusedPyramid(model, in_bfloat16=False)(guide), expected)
    assert psnr(haze_correction(guide).apply(guide), expected.apply(guide)) > 50


def test_callers_on_many_threads_get_their_own_answers():
    fused = FusedPyramid(random_model((16, 32), (16,)))
    guides = list(torch.rand(6, 1, 3, 60, 90)) * 30
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(fused, guides))
    for guide, result in zip(guides, results, strict=True):
        assert torch.equal(result.offset, fused(guide).offset)


@pytest.mark.skipif(
    not os.environ.get("UNMURK_ALL_CPUS"), reason="UNMURK_ALL_CPUS is not set"
)
@pytest.mark.parametrize("features", ["+avx2,+fma", "+sse2"])
def test_narrower_vectors(features, tmp_path):
    """These compile every kernel again, which takes minutes."""
    settings = {
        "NUMBA_CPU_NAME": "x86-64",
        "NUMBA_CPU_FEATURES": features,
        "NUMBA_CACHE_DIR": str(tmp_path),
        "UNMURK_ALL_CPUS": "",
    }
    kernels = __file__.replace("engine/test_fused_pyramid", "correction/test_kernels")
    command = [sys.executable, "-m", "pytest", "-q", __file__, kernels]
    assert subprocess.run(command, env=os.environ | settings).returncode == 0
