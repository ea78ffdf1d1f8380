"""What `dehaze` and `restore` promise for every kind of array."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask.array as da
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import unmurk
from unmurk.pixels import find_white_level
from unmurk.samples import sample_path

METHODS = pytest.mark.parametrize(
    "method",
    [unmurk.dehaze, partial(unmurk.restore, task="haze", steps=2)],
    ids=["dehaze", "restore"],
)
WHITES = {"u1": 255, "<u2": 65535, ">u2": 65535, "f2": 1, "f4": 1, "f8": 1}


@st.composite
def images(draw):
    size = draw(st.tuples(st.integers(1, 40), st.integers(5, 40)))
    stack = draw(st.sampled_from([(), (2,), (2, 1)]))
    channels = draw(st.sampled_from([(), (1,), (2,), (3,), (4,)]))
    dtype = draw(st.sampled_from(list(WHITES)))
    values = np.random.default_rng(0).random(stack + size + channels)
    image = (values * WHITES[dtype]).astype(dtype, order=draw(st.sampled_from("CF")))
    image.flags.writeable = False
    return image[::-1] if draw(st.booleans()) else image


@METHODS
@given(image=images())
def test_results_keep_shape_dtype_and_alpha(method, image):
    result = method(image)

    assert (result.shape, result.dtype) == (image.shape, image.dtype)
    assert np.isfinite(result).all()
    if image.shape[-1] in (2, 4):
        np.testing.assert_array_equal(result[..., -1], image[..., -1])


@METHODS
@given(image=images())
def test_strength_0_changes_nothing(method, image):
    np.testing.assert_array_equal(method(image, strength=0), image)


@METHODS
@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 1, 3), (2, 1, 3), (1, 3000, 3), (3, 3, 4)]
)
def test_the_smallest_and_thinnest_pictures_work(method, shape):
    assert method(np.full(shape, 200, np.uint8)).shape == shape


@METHODS
@pytest.mark.parametrize(
    ("dtype", "white"), [("u2", 4095), ("u2", 65535), ("f4", 1), ("f8", 255)]
)
def test_every_white_level_gives_the_same_picture(method, hazy, psnr, dtype, white):
    result = method((hazy * (white / 255)).astype(dtype))
    assert psnr(result / white, method(hazy)) > 42


def test_the_white_level_holds_across_a_stack(hazy):
    bright = hazy.astype(np.uint16) * 16 + 1
    stack = np.stack([bright, bright // 8])
    expected = unmurk.dehaze(stack[1], white_level=4095)

    np.testing.assert_array_equal(unmurk.dehaze(stack)[1], expected)
    np.testing.assert_array_equal(unmurk.dehaze(da.from_array(stack))[1], expected)


def test_a_dark_8_bit_picture_widened_is_still_dark(dark):
    assert find_white_level(dark.astype(np.uint16) * 257) == 65535


@METHODS
def test_nan_and_outliers_stay_where_they_are(method, hazy, psnr):
    picture = hazy / np.float32(255)
    holed = picture.copy()
    holed[100:110, 200:215], holed[5, 5], holed[9, 9] = np.nan, np.inf, 1.5
    known = np.isfinite(holed)

    result = method(holed)

    np.testing.assert_array_equal(result[~known], holed[~known])
    assert psnr(result[known], method(picture)[known]) > 38


@METHODS
def test_tensors_come_back_as_tensors(method, hazy):
    result = method(torch.tensor(hazy))
    assert result.dtype == torch.uint8
    np.testing.assert_array_equal(result.numpy(), method(hazy))


@METHODS
def test_dask_stays_lazy_however_it_is_chunked(method, hazy):
    stack, reads = np.stack([hazy, hazy[:, ::-1], hazy // 2]), []
    chunked = da.from_array(stack, chunks=(2, 100, 150, 1))
    watched = chunked.map_blocks(lambda block: reads.append(1) or block, meta=stack[:0])

    result = method(watched)

    assert isinstance(result, da.Array)
    assert not reads
    again = pickle.loads(pickle.dumps(method(chunked)))
    np.testing.assert_allclose(again.compute(), method(stack), atol=2)


def test_a_video_reader_stays_lazy():
    with unmurk.VideoReader(sample_path("hazy-video")) as video:
        result = unmurk.dehaze(video)
        assert result.shape == video.shape
        expected = unmurk.dehaze(video[7])
        np.testing.assert_allclose(result[7, 10:20].compute(), expected[10:20], atol=1)


def test_many_threads_get_the_same_pixels(hazy):
    large = np.tile(hazy, (3, 3, 1))
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(unmurk.dehaze, [large] * 8))
    assert all(np.array_equal(results[0], each) for each in results)


@pytest.mark.parametrize(
    ("image", "settings", "cause"),
    [
        (np.zeros(5), {}, "not a picture"),
        (np.zeros((0, 4, 3)), {}, "not a picture"),
        (np.zeros((8, 8), np.int64), {}, "int64"),
        ("fog.jpg", {}, "not a file name"),
        (np.zeros((8, 8)), {"strength": -1}, "strength"),
        (np.zeros((8, 8)), {"strength": float("nan")}, "strength"),
        (np.zeros((8, 8)), {"device": "gpu"}, "unknown device"),
        (np.zeros((8, 8)), {"device": "cuda:99"}, "not available"),
        (np.zeros((8, 8)), {"white_level": 0}, "white_level"),
    ],
)
@METHODS
def test_bad_input_names_its_cause(method, image, settings, cause):
    with pytest.raises(unmurk.UnmurkError, match=cause):
        method(image, **settings)


@METHODS
@pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_cpus_picture(method, hazy, psnr):
    on_gpu = torch.tensor(hazy, device=torch.accelerator.current_accelerator())
    result = method(on_gpu)
    assert result.device == on_gpu.device
    assert psnr(result.cpu(), method(hazy, device="cpu")) > 42
    assert psnr(method(hazy), method(hazy, device="cpu")) > 42


FORKING = """
import multiprocessing
import numpy as np, torch, unmurk

def both(picture):
    return np.int16([unmurk.dehaze(picture), unmurk.restore(picture, "haze", steps=1)])

torch.set_num_threads(2)
picture = np.random.default_rng(0).integers(120, 200, (120, 160, 3), np.uint8)
here = both(picture)
with multiprocessing.get_context("fork").Pool(1) as children:
    print(abs(children.apply_async(both, [picture]).get(60) - here).max())
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_child_forked_after_use_gets_its_parents_results():
    assert int(subprocess.check_output([sys.executable, "-c", FORKING])) <= 1
