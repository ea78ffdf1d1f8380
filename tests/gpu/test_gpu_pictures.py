import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import unmurk
from unmurk.correction import samples
from unmurk.correction.samples import to_numpy
from unmurk.correction.surfaces import PictureSurface
from unmurk.engine import fallback, gpu_pictures, recording
from unmurk.engine.arrays import map_pictures
from unmurk.engine.dehazing import _Dehaze
from unmurk.engine.gpu_pictures import run_on_gpu, white_level_of
from unmurk.engine.restoring import Restoration
from unmurk.models.drmir.network import Drmir
from unmurk.models.weights import shipped_weights
from unmurk.pixels import find_white_level

# Enough for every lane to work plainly, then record, then replay.
COUNT = 3 * recording.LANES


def with_holes(picture):
    picture = np.float32(picture / 255)
    picture[20:24, 30:50] = np.nan
    return picture


KINDS = {
    "rgb": lambda picture: picture,
    "rgba": lambda picture: np.dstack([picture, picture[::-1, :, 0]]),
    "one channel": lambda picture: picture[..., 1:2],
    "grey as rgb": lambda picture: picture[..., [1, 1, 1]],
    "letterbox": lambda picture: np.pad(picture, ((14, 14), (0, 0), (0, 0))),
    "12 bits": lambda picture: picture.astype(np.uint16) * 16 + 1,
    "16 bits": lambda picture: np.pad(picture * np.uint16(257), [(14,), (0,), (0,)]),
    "float16": lambda picture: np.float16(picture / 255),
    "float64": lambda picture: picture / 255,
    "holes": with_holes,
}


@pytest.fixture(scope="module")
def pan(hazy):
    return np.stack([hazy[9 * at :][:90, 20 * at :][:, :130] for at in range(COUNT)])


def on_device(job, pictures, device, is_resident=True):
    white = find_white_level(pictures)
    if is_resident:
        pictures = torch.tensor(pictures, device=device)
    results = samples.empty_like(pictures)
    run_on_gpu(job, pictures, results, white, device)
    return to_numpy(results)


def assert_alike(results, expected, levels=1.5):
    """No sample differs by more than so many 255ths of white."""
    assert results.dtype == expected.dtype
    tolerance = levels * find_white_level(expected) / 255
    np.testing.assert_allclose(np.float32(results), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("is_resident", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_stacks_match_the_cpus(device, pan, kind, is_resident):
    count = 2 if device.type == "cpu" else COUNT
    pictures = np.stack([KINDS[kind](each) for each in pan[:count]])
    job = _Dehaze(strength=0.8, weights=None)

    results = on_device(job, pictures, device, is_resident)

    assert_alike(results, unmurk.dehaze(pictures, 0.8, device="cpu"))


def test_each_picture_keeps_its_own_bars(device, pan):
    pictures = pan.copy()
    pictures[1::3, :12] = pictures[1::3, -12:] = 0

    results = on_device(_Dehaze(strength=1, weights=None), pictures, device)

    assert_alike(results, unmurk.dehaze(pictures, device="cpu"))


@given(
    st.sampled_from([np.uint16, np.float32]),
    st.sampled_from([1, 3, 4]),
    st.sampled_from([0.001, 1, 4, 16, 256, 257]),
    st.lists(st.integers(0, 255), min_size=1, max_size=3),
)
def test_white_follows_the_usual_rule(dtype, channels, step, values):
    picture = np.resize(np.multiply(values, step), (5, 5, channels)).astype(dtype)
    tensor = torch.tensor(picture, device=torch.accelerator.current_accelerator(True))

    assert white_level_of(tensor) == find_white_level(picture)


@pytest.mark.parametrize("is_resident", [True, False])
@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        RuntimeError("MPS backend out of memory"),
        NotImplementedError("no such operator"),
    ],
)
def test_the_cpu_takes_over_from_a_failing_gpu(
    device, pan, monkeypatch, error, is_resident
):
    def only_arrays(picture, *rest):
        if isinstance(picture, torch.Tensor):
            raise error
        return PictureSurface(picture, *rest)

    monkeypatch.setattr(gpu_pictures, "PictureSurface", only_arrays)
    monkeypatch.setattr(fallback, "_report", lambda _: None)
    job = _Dehaze(strength=1, weights=None)

    results = on_device(job, pan[:2], device, is_resident)

    assert_alike(results, unmurk.dehaze(pan[:2], device="cpu"), 0)


@pytest.mark.parametrize("task", ["haze", "rain", "low-light"])
def test_restoring_matches_the_cpus(device, hazy, rainy, dark, psnr, task):
    picture = {"haze": hazy, "rain": rainy, "low-light": dark}[task]
    count = 1 if device.type == "cpu" else 4
    pictures = np.stack([picture[30 * at :][:100, :150] for at in range(count)])

    results = on_device(Restoration.of(task), pictures, device)

    for result, each in zip(results, pictures, strict=True):
        assert psnr(result, unmurk.restore(each, task, device="cpu")) > 45


def test_a_recording_serves_each_reference(gpu, rainy, dark, clean, psnr):
    for degraded in (rainy, dark, rainy, dark):
        settings = {"task": "rain", "reference": (degraded, clean)}
        expected = unmurk.restore(rainy, **settings, device="cpu")
        assert psnr(unmurk.restore(rainy, **settings), expected) > 45


def test_detection_matches_the_cpus(gpu, hazy, rainy, dark, clean):
    for picture in (hazy, rainy, dark, clean):
        expected = unmurk.detect(picture, device="cpu")
        assert unmurk.detect(picture) == expected
        assert unmurk.detect(torch.tensor(picture, device=gpu) / 255) == expected


def test_a_job_keeps_its_model_and_travels_without_it(tmp_path, rainy):
    weights = shutil.copy(shipped_weights(Drmir), tmp_path)
    job = Restoration.of("rain", steps=1, weights=weights)
    first = map_pictures(job, rainy[:32, :32], None)
    Path(weights).unlink()

    assert np.array_equal(map_pictures(job, rainy[:32, :32], None), first)
    assert len(pickle.dumps(job)) < 1000


@pytest.mark.parametrize("method", [unmurk.dehaze, unmurk.restore])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_tensor_stays_as_and_where_it_is(gpu, hazy, psnr, method, dtype):
    planar = torch.tensor(hazy, device=gpu).permute(2, 0, 1).contiguous()
    tensor = (planar / 255).to(dtype).permute(1, 2, 0)
    expected = method(hazy, device="cpu")

    for mode in (torch.inference_mode(), torch.autocast(gpu.type), torch.enable_grad()):
        with mode:
            result = method(tensor)
        assert (result.device, result.dtype) == (tensor.device, dtype)
        assert psnr(to_numpy(result), expected) > 42


def test_threads_and_their_streams_get_their_own_results(cuda, pan):
    def dehazed(picture):
        with torch.cuda.stream(torch.cuda.Stream()):
            late = torch.zeros(picture.shape, dtype=torch.uint8, device=cuda)
            given = torch.tensor(picture, device=cuda)
            torch.cuda._sleep(2_000_000)
            return to_numpy(unmurk.dehaze(late.copy_(given)))

    with ThreadPoolExecutor(4) as threads:
        results = np.stack(list(threads.map(dehazed, pan)))

    assert_alike(results, unmurk.dehaze(pan, device="cpu"))


@pytest.mark.parametrize("kind", ["rgb", "16 bits", "holes"])
def test_triton_is_not_needed(gpu, pan, monkeypatch, kind):
    for module in (samples, recording):
        monkeypatch.setattr(module, "fused_kernels", lambda *_: None)
    pictures = np.stack([KINDS[kind](each) for each in pan[:4]])

    assert_alike(unmurk.dehaze(pictures), unmurk.dehaze(pictures, device="cpu"))


@pytest.mark.parametrize("megabytes", [1, 40, 300])
@pytest.mark.parametrize("method", [unmurk.dehaze, unmurk.restore])
def test_little_memory_changes_nothing(gpu, monkeypatch, hazy, psnr, method, megabytes):
    if gpu.type != "cuda":
        pytest.skip("needs CUDA")
    causes = set()
    monkeypatch.setattr(fallback, "_report", causes.add)
    picture = hazy.repeat(4, 0).repeat(4, 1)
    allowed = torch.cuda.memory_reserved() + megabytes * 2**20
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        results = [method(picture) for _ in range(3)]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)

    expected = method(picture, device="cpu")
    assert min(psnr(each, expected) for each in [*results, method(picture)]) > 45
    assert causes <= {"it is out of memory"}
