import warnings

import av
import numpy as np
import pytest

import unmurk
from unmurk.errors import UnmurkWarning
from unmurk.media import encoders, source
from unmurk.media.rewrite import rewrite_video
from unmurk.media.source import VideoSource


def written(path, picture):
    with unmurk.VideoWriter(path, fps=25, preset="ultrafast") as video:
        for at in range(3):
            video.write(picture[:256, at : at + 256])
    return path


@pytest.fixture
def clip(tmp_path, hazy):
    return written(tmp_path / "clip.mp4", hazy)


def frames_of(path):
    with unmurk.VideoReader(path) as video:
        return np.stack(list(video))


@pytest.mark.parametrize("codec", ["h264", "hevc", "av1"])
def test_a_hardware_codec_works_on_any_computer(clip, psnr, codec):
    copy = clip.with_name("copy.mp4")
    with warnings.catch_warnings(action="ignore", category=UnmurkWarning):
        rewrite_video(clip, copy, iter, codec=f"{codec}-hardware", preset="ultrafast")

    with VideoSource(copy) as video:
        assert video.codec == codec
    assert psnr(frames_of(copy), frames_of(clip)) > 33


def test_software_says_that_it_stood_in(clip, monkeypatch):
    monkeypatch.setattr(encoders, "_opens", lambda *_: False)

    with pytest.warns(UnmurkWarning, match="no hardware h264 encoder.*256x256"):
        rewrite_video(clip, clip.with_name("copy.mp4"), iter, codec="h264-hardware")


@pytest.mark.parametrize("hardware", ["right", "wrong", "absent"])
def test_nvdec_is_used_only_if_it_gives_the_same_picture(
    clip, clean, monkeypatch, hardware
):
    other = written(clip.with_name("other.mp4"), clean)
    real_open = av.open

    def open_as_if(name, mode, *, hwaccel, **options):
        if hwaccel and hardware == "absent":
            raise av.error.PermissionError(1, "cannot load libcuda")
        is_wrong = hwaccel and hardware == "wrong"
        return real_open(f"file:{other}" if is_wrong else name, mode, **options)

    monkeypatch.setattr(source.av, "open", open_as_if)
    with VideoSource(clip) as video:
        assert video.try_nvdec() == (hardware == "right")
        assert len(list(video.decode(video.packets()))) == 3
