import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from unmurk.correction.field import Correction
from unmurk.correction.resample import shrink
from unmurk.correction.samples import as_batch, clip_like

kernels = pytest.importorskip("unmurk.correction.triton_kernels")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WHITES = {
    torch.uint8: 255,
    torch.uint16: 65535,
    torch.float16: 1,
    torch.float32: 1,
    torch.float64: 1,
}
sizes = st.tuples(st.integers(1, 24), st.integers(1, 130))
fields = st.tuples(st.integers(1, 6), st.integers(1, 100))
dtypes = st.sampled_from(list(WHITES))
channels = st.integers(1, 4)


def noise(size, channels, dtype, is_planar):
    """Return a window in a larger picture, and the whole of that."""
    generator = torch.Generator().manual_seed(0)
    whole = torch.rand(size[0] + 2, size[1] + 3, channels, generator=generator)
    whole = (whole * WHITES[dtype]).to(dtype).to(DEVICE)
    if is_planar:
        whole = whole.permute(2, 0, 1).contiguous().permute(1, 2, 0)
    return whole[1:-1, 1:-2], whole


def some_correction(size, channels, white):
    generator = torch.Generator().manual_seed(1)
    gain = 0.5 + torch.rand(1, 1, *size, generator=generator)
    offset = white * (torch.rand(1, channels, *size, generator=generator) - 0.5)
    return Correction(gain.to(DEVICE), offset.to(DEVICE))


@settings(max_examples=12)
@given(sizes, fields, channels, dtypes, st.booleans())
def test_shrinking_matches_the_torch_form(size, small, channels, dtype, is_planar):
    samples, _ = noise(size, channels, dtype, is_planar)
    expected = shrink(as_batch(samples).double(), small).float()

    torch.testing.assert_close(
        kernels.shrink(samples, small), expected, rtol=0, atol=1e-5 * WHITES[dtype]
    )


@settings(max_examples=12)
@given(sizes, fields, channels, dtypes, st.booleans())
def test_correcting_matches_the_torch_form(size, small, channels, dtype, is_planar):
    white = WHITES[dtype]
    limits = round(0.1 * white), round(0.9 * white)
    samples, before = noise(size, channels, dtype, is_planar)
    out, after = noise(size, channels, dtype, not is_planar)
    correction = some_correction(small, channels, white)

    kernels.correct(samples, correction, *limits, out)

    batch, expected = as_batch(samples), as_batch(before).clone()
    expected[..., 1:-1, 1:-2] = clip_like(correction.apply(batch), batch, *limits)
    rounding = 6e-4 if dtype.is_floating_point else 0.5 + 5e-5 * white
    torch.testing.assert_close(as_batch(after), expected, rtol=0, atol=rounding)


def test_holes_stay_where_they_are():
    samples, _ = noise((8, 8), 1, torch.float32, False)
    samples[3, 3], samples[4, 6] = np.nan, np.inf
    out = torch.zeros_like(samples)

    kernels.correct(samples, some_correction((2, 2), 1, 1), 0, 1, out)

    assert torch.equal(out.isnan(), samples.isnan())
    assert torch.equal(out.isinf(), samples.isinf())
    finite = kernels.shrink(samples, (2, 2)).isfinite()
    assert finite.flatten().tolist() == [False, True, True, False]
