"""Steadiness over time, and keyframes."""

import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import unmurk
from unmurk.engine.frames import dehaze_frames
from unmurk.engine.keyframes import restore_frames
from unmurk.engine.restoring import Restoration
from unmurk.media.rgb import to_rgb
from unmurk.models.pyramid import PyramidNet
from unmurk.models.weights import shipped_weights


def keyframed(frames, task="auto", **settings):
    return restore_frames(frames, Restoration.of(task), **settings)


METHODS = pytest.mark.parametrize("method", [dehaze_frames, keyframed])


@pytest.fixture
def play(as_frame):
    def play(method, pictures, keyframes=False, **settings):
        frames = [
            as_frame(picture, seconds=index / 30, is_keyframe=keyframes)
            for index, picture in enumerate(pictures)
        ]
        return np.array([to_rgb(frame) for frame in method(frames, **settings)])

    return play


def panning(picture, count, speed=4):
    return [picture[:200, speed * at : speed * at + 300] for at in range(count)]


def steps_of(pictures):
    return np.abs(np.diff(np.mean(pictures, axis=(1, 2, 3))))


@METHODS
def test_a_cut_resets_at_once(play, hazy, method):
    other = np.ascontiguousarray(hazy[::-1, ::-1])
    after_a_cut = play(method, [hazy] * 4 + [other])[-1]
    np.testing.assert_array_equal(after_a_cut, play(method, [other])[0])


@METHODS
def test_a_moving_object_leaves_no_ghost(play, hazy, method):
    pictures = [hazy.copy() for _ in range(10)]
    for index, picture in enumerate(pictures):
        cv2.circle(picture, (60 + 36 * index, 180), 30, (70, 60, 60), -1)

    last = play(method, pictures)[-1].astype(np.float32)

    difference = (last - play(method, pictures[-1:])[0]).mean(axis=2)
    outline = difference - cv2.GaussianBlur(difference, (0, 0), 25)
    trail = [outline[160:200, x - 20 : x + 20].mean() for x in range(60, 340, 36)]
    assert np.abs(trail).max() < 3


def test_a_pan_is_steadier_than_its_frames_alone(play, hazy):
    pictures = panning(hazy, 24)
    alone = np.array([play(dehaze_frames, [picture])[0] for picture in pictures])

    def flicker(results):
        same_place = [
            each[:, 100 - 4 * at : 300 - 4 * at] for at, each in enumerate(results)
        ]
        return steps_of(same_place).mean()

    assert flicker(play(dehaze_frames, pictures)) < 0.6 * flicker(alone)


@pytest.mark.parametrize("all_intra", [False, True])
def test_night_video_is_brightened_without_pulsing(play, dark, all_intra):
    pictures = panning(dark, 40)
    results = play(keyframed, pictures, all_intra)

    gain = results.mean() / np.mean(pictures)
    assert gain > 3
    assert steps_of(results).max() < gain * steps_of(pictures).max() + 1


@pytest.mark.parametrize(("all_intra", "surveys"), [(False, 2), (True, 4)])
def test_keyframes_keep_within_their_spacing(
    play, hazy, monkeypatch, all_intra, surveys
):
    seen, survey = [], Restoration.survey
    monkeypatch.setattr(Restoration, "survey", lambda *a: seen.append(1) or survey(*a))
    play(keyframed, panning(hazy, 44), all_intra)
    assert len(seen) == surveys


def test_each_shot_gets_its_own_task(play, clean, dark):
    results = play(keyframed, [dark[::-1]] * 2 + [clean] * 2)
    assert results[1].mean() > 3 * dark.mean()
    np.testing.assert_array_equal(results[2:], play(iter, [clean] * 2))


def test_night_frames_are_spared_the_dehazer(play, dark, monkeypatch):
    monkeypatch.delattr("unmurk.engine.keyframes.Haze")
    assert play(keyframed, [dark] * 3).mean() > 2 * dark.mean()


@pytest.mark.parametrize("task", ["auto", "haze", "low-light"])
def test_blank_frames_stay_black_within_a_shot(play, dark, task):
    results = play(keyframed, [dark, dark, 0 * dark, dark], task=task)
    assert results[2].max() == 0


def test_a_video_keeps_the_weights_that_it_began_with(hazy, as_frame, tmp_path):
    weights = Path(shutil.copy(shipped_weights(PyramidNet), tmp_path))
    frames = [as_frame(hazy)] * 8
    results = dehaze_frames(frames, weights=weights)
    next(results)
    weights.unlink()
    *_, (ours, theirs) = zip(results, dehaze_frames(frames[1:]), strict=True)
    assert np.abs(ours.planes[0].astype(int) - theirs.planes[0]).max() <= 1


def test_dehazing_a_video_does_not_import_drm_ir():
    script = (
        "import sys, unmurk.engine.video, unmurk.engine.frames; print(*sys.modules)"
    )
    assert b"drmir" not in subprocess.check_output([sys.executable, "-c", script])


def test_a_fade_from_black_does_not_fix_the_task(play, hazy, clean, psnr):
    fade = [hazy * level for level in np.linspace(0, 1, 30)] + [hazy] * 45
    results = play(keyframed, fade)

    assert psnr(results[-1], clean) > psnr(hazy, clean) + 7
    assert results[0].max() <= 2
    assert steps_of(results).max() < 1.5 * steps_of(fade).max()


def write(path, pictures):
    with unmurk.VideoWriter(path, fps=30, crf=10) as video:
        for picture in pictures:
            video.write(picture)
    return path


def test_a_file_is_dehazed(tmp_path, hazy, clean, psnr):
    source, done = write(tmp_path / "fog.mp4", panning(hazy, 12)), []

    count = unmurk.dehaze_video(
        source, tmp_path / "out.mp4", progress=lambda *a: done.append(a)
    )

    assert (count, done[-1]) == (12, (12, 12))
    truth = panning(clean, 12)[5]
    with unmurk.VideoReader(tmp_path / "out.mp4") as video:
        assert psnr(video[5], truth) > psnr(panning(hazy, 12)[5], truth) + 6


def test_rain_gets_every_frame_and_a_forecast(tmp_path, rainy, clean, psnr):
    source, told = write(tmp_path / "rain.mp4", [rainy] * 3), []

    unmurk.restore_video(source, tmp_path / "out.mp4", notify=told.append)

    assert len(told) == 1
    assert "every frame (rain)" in told[0]
    assert "to go" in told[0]
    with unmurk.VideoReader(tmp_path / "out.mp4") as video:
        assert psnr(video[2], clean) > psnr(rainy, clean) + 3


def test_all_frames_get_what_a_still_gets(play, dark, psnr):
    result = play(keyframed, [dark], every_frame=True)[0]
    assert psnr(result, unmurk.restore(play(iter, [dark])[0])) > 32
