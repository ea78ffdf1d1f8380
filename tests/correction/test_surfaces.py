from dataclasses import replace

import numpy as np
import pytest
import torch

import unmurk
from unmurk.correction import hdr, surfaces
from unmurk.correction.letterbox import picture_region
from unmurk.correction.surfaces import FrameSurface
from unmurk.engine.frames import dehaze_frames
from unmurk.frames import Coding, Orientation
from unmurk.media.rgb import to_rgb

CODINGS = [
    Coding(),
    Coding(bits=10),
    Coding(full_range=True, luma_weights=(0.299, 0.114)),
    Coding(full_range=True, luma_weights=None),
]


def dehazed(frame):
    return next(dehaze_frames([frame], device="cpu"))


@pytest.mark.parametrize("coding", CODINGS)
def test_planes_get_what_the_rgb_picture_gets(hazy, as_frame, psnr, coding):
    frame = as_frame(hazy, coding)
    assert psnr(to_rgb(dehazed(frame)), unmurk.dehaze(to_rgb(frame))) > 38


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_networks_see_the_picture_upright(hazy, as_frame, psnr, turns, mirrored):
    turned = as_frame(hazy, orientation=Orientation(turns, mirrored))
    assert psnr(to_rgb(dehazed(turned)), to_rgb(dehazed(as_frame(hazy)))) > 48


@pytest.mark.parametrize("coding", CODINGS[:2])
def test_the_torch_form_gives_the_kernels_planes(hazy, as_frame, monkeypatch, coding):
    frame = as_frame(hazy, coding)
    fused = dehazed(frame)
    monkeypatch.setattr(surfaces, "to_device", lambda array, _: torch.tensor(array))

    for ours, theirs in zip(dehazed(frame).planes, fused.planes, strict=True):
        assert ours.dtype == theirs.dtype
        assert np.abs(ours.astype(int) - theirs).max() <= 2 ** (coding.bits - 8)


def test_the_decoders_planes_are_never_written_to(hazy, as_frame):
    frame = as_frame(hazy)
    before = [plane.copy() for plane in frame.planes]
    dehazed(frame)
    assert all(map(np.array_equal, before, frame.planes))


@pytest.mark.parametrize(
    "bars", [((40, 40), (0, 0)), ((0, 0), (64, 66)), ((20, 22), (30, 30))]
)
def test_bars_stay_black_and_do_not_change_the_picture(hazy, as_frame, psnr, bars):
    boxed = np.pad(hazy, (*bars, (0, 0)))
    inside = np.pad(np.ones(hazy.shape[:2], bool), bars)

    for result in (unmurk.dehaze(boxed), to_rgb(dehazed(as_frame(boxed)))):
        assert np.percentile(result[~inside], 98) == 0
        assert psnr(result[inside], unmurk.dehaze(hazy).reshape(-1, 3)) > 36


def test_subtitles_do_not_hide_a_bar(hazy):
    boxed = np.pad(hazy, ((40, 40), (0, 0), (0, 0)))
    boxed[-28:-12, 150:330] = 255
    assert picture_region(boxed, 0, 255)[0] == slice(40, 40 + len(hazy))


def test_a_black_night_sky_is_not_a_bar(hazy):
    night = hazy.copy()
    skyline = 80 + 30 * np.sin(np.arange(hazy.shape[1]) / 20)
    night[np.arange(len(hazy))[:, None] < skyline] = 0
    assert picture_region(night, 0, 255) == (
        slice(0, len(hazy)),
        slice(0, hazy.shape[1]),
    )


@pytest.mark.parametrize(("transfer", "white"), [("hlg", 0.75), ("pq", 0.58)])
def test_hdr_reference_white_looks_nearly_white(transfer, white):
    shown = hdr.to_display(torch.full((1, 3, 1, 1), white), transfer)
    assert 0.85 < shown.min() <= shown.max() < 0.9


@pytest.mark.parametrize("transfer", ["hlg", "pq"])
def test_hdr_video_is_dehazed_as_it_is_shown(hazy, as_frame, psnr, transfer):
    picture = hazy / np.float32(300)
    coded = hdr.from_display(torch.from_numpy(picture).permute(2, 0, 1)[None], transfer)
    frame = as_frame(coded[0].permute(1, 2, 0).numpy() * 255, Coding(bits=10))
    frame = replace(frame, coding=replace(frame.coding, transfer=transfer))

    before, after = (
        FrameSurface(each, torch.device("cpu"))
        .view(hazy.size)[0]
        .permute(1, 2, 0)
        .numpy()
        for each in (frame, dehazed(frame))
    )

    assert psnr(before, picture) > 38
    assert psnr(after, unmurk.dehaze(before)) > 32


@pytest.mark.parametrize(
    "bars", [((4, 4), (0, 0)), ((0, 1), (0, 0)), ((30, 0), (500, 500))]
)
def test_thin_lone_and_wide_bars_are_found_exactly(hazy, bars):
    boxed = np.pad(hazy, (*bars, (0, 0)))
    np.testing.assert_array_equal(boxed[picture_region(boxed, 0, 255)], hazy)


def test_compressed_bars_are_found_to_the_pixel(hazy, tmp_path):
    with unmurk.VideoWriter(tmp_path / "boxed.mp4", crf=30) as video:
        video.write(np.pad(hazy[:180, :237], ((0, 0), (41, 42), (0, 0))))
    with unmurk.VideoReader(tmp_path / "boxed.mp4") as video:
        luma = video.frame(0).planes[0][..., None]
        regions = picture_region(video[0], 0, 255), picture_region(luma, 16, 235)
    assert regions == ((slice(0, 180), slice(41, 278)),) * 2


def test_a_dark_picture_has_no_bars(dark):
    darker = np.minimum(dark // 4, np.arange(len(dark))[:, None, None] // 30)
    assert darker[picture_region(darker, 0, 255)].shape == darker.shape


def test_a_recorders_banner_does_not_hide_the_haze(hazy, clean, psnr):
    stamped = hazy.copy()
    stamped[-50:-28, 200:460] = 0
    assert psnr(unmurk.dehaze(stamped)[:-60], clean[:-60]) > psnr(hazy, clean) + 6


@pytest.mark.parametrize("method", [unmurk.dehaze, unmurk.restore])
def test_grey_stored_as_colour_stays_grey(hazy, as_frame, method):
    grey = np.repeat(hazy[..., 1:2], 3, axis=2)
    assert np.ptp(method(grey), axis=2).max() <= 1
    assert all((plane == 128).all() for plane in dehazed(as_frame(grey)).planes[1:])
