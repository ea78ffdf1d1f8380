"""Videos from real phones, browsers and broadcasters."""

import random
import re
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from unmurk import VideoReader
from unmurk.media.rewrite import rewrite_video
from unmurk.media.rgb import to_rgb

NAMES = [
    "alpha_vp9.webm",
    "animated.gif",
    "chapters.mp4",
    "chrome_no_duration.webm",
    "dv_interlaced_anamorphic.mov",
    "editlist_discarded_keyframe.mp4",
    "editlist_video_starts_1s.mp4",
    "hdr10_av1_mdcv_clli.mp4",
    "interlaced_raw.h264",
    "iphone_dolbyvision_rot90.mov",
    "odd_161x121.webm",
    "prores_proxy.mov",
    "resolution_change_vp9.ivf",
    "rotate_and_mirror.mp4",
    "screen_recording_vfr.mp4",
    "subtitles_srt.mkv",
    "ts_starts_mid_gop.ts",
    "two_video_two_audio_subs.mp4",
]
KEPT = [
    "width",
    "height",
    "pix_fmt",
    "color_space",
    "color_transfer",
    "color_primaries",
]


def digest(frame):
    return zlib.crc32(np.ascontiguousarray(frame.planes[0]))


def shrunk(frame):
    picture = to_rgb(frame, (192, 256))[..., :3]
    return cv2.resize(picture, (64, 48), interpolation=cv2.INTER_AREA)


def kept_facts(report):
    video = report["video"]
    return {
        **{key: video.get(key) for key in KEPT},
        "aspect": video.get("sample_aspect_ratio", "1:1"),
        "full range": video.get("color_range") == "pc",
        "matrix": [
            side["displaymatrix"]
            for side in video.get("side_data_list", [])
            if "displaymatrix" in side
        ],
        "frames": [
            (frame["width"], frame["interlaced_frame"], frame["top_field_first"])
            for frame in report["frames"]
        ],
        "streams": [
            (stream["codec_type"], stream.get("tags", {}).get("language", "und"))
            for stream in report["streams"]
            # Apple's timed metadata cannot be written, and is named in a warning.
            if stream["codec_tag_string"] != "mebx"
        ],
        "chapters": [(c["start_time"], c.get("tags")) for c in report["chapters"]],
        "tags": {
            # MP4 stores a position as numbers, which come back with four decimals.
            key.lower(): re.sub(r"0+(?=[-+/])", "", value)
            for key, value in report["format"].get("tags", {}).items()
            if not key.lower().startswith(("encoder", "major", "minor", "compatible"))
        },
    }


@pytest.mark.filterwarnings("ignore::unmurk.errors.UnmurkWarning")
@pytest.mark.parametrize("name", NAMES)
def test_reading_is_exact_and_a_rewrite_changes_nothing(
    name, shared_data, ffmpeg, difference
):
    source, output = shared_data / "media" / name, ffmpeg.folder / name
    codec = "h264" if name.startswith("hdr10") else None  # The quickest.
    rewrite_video(source, output, lambda f: f, codec=codec, preset="ultrafast")
    before, after = (ffmpeg.probe(path, frames=True) for path in (source, output))
    assert kept_facts(after) == kept_facts(before)
    if (np.diff(before["times"]) > 0).all():
        np.testing.assert_allclose(after["times"], before["times"], atol=0.002)
    if "duration" in before["video"] and float(before["video"]["duration"]):
        last = [
            float(r["video"]["start_time"]) + float(r["video"]["duration"])
            for r in (before, after)
        ]
        assert last[1] == pytest.approx(last[0], abs=0.035)
    stream = f"0:{before['video']['index']}"
    expected = ffmpeg.pictures(source, stream=stream)
    assert difference(ffmpeg.pictures(output, stream=stream), expected) < 1.5

    with VideoReader(source, cache_bytes=2**24) as video:
        digests, smalls = zip(
            *((digest(frame), shrunk(frame)) for frame in video.frames()), strict=True
        )
        numbers = random.Random(0).sample(range(len(video)), min(len(video), 6))
        with ThreadPoolExecutor(2) as pool:
            shuffled = [digest(frame) for frame in pool.map(video.frame, numbers)]
    assert shuffled == [digests[number] for number in numbers]
    # Players take untagged HD as BT.709, and this judge takes it as BT.601.
    is_guessed = (
        "color_space" not in before["video"] and before["video"]["height"] > 576
    )
    assert difference(smalls, expected) < (8 if is_guessed else 4)
