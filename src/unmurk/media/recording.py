"""A video file that is playable all the while it grows, for frames that come once."""

import os
from contextlib import ExitStack, suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av

from unmurk.errors import UnmurkError
from unmurk.frames import Frame
from unmurk.media.containers import CONTAINERS
from unmurk.media.describe import origin_of
from unmurk.media.encoders import Encoder, Settings, choose_encoder
from unmurk.media.encoding import StreamInfo
from unmurk.media.live_sound import Sound, SoundTrack
from unmurk.media.output import check_output, naming_os_errors
from unmurk.media.sink import Sink
from unmurk.media.stages import write_behind

# Fragments while it grows, which become a plain MP4 when it is closed.
_MOV = {"movflags": "hybrid_fragmented+delay_moov", "frag_duration": "500000"}
_MATROSKA = {"cluster_time_limit": "500"}
# The formats that hold any timing, and what makes each readable at any length.
_GROWING = {
    "mp4": _MOV,
    "mov": _MOV,
    "matroska": _MATROSKA,
    "webm": _MATROSKA,
    "mpegts": {},
    "flv": {},
}
# The picture waits only so long for sound that may have stopped.
_PROMPT_MUXING = {"flush_packets": "1", "max_interleave_delta": "500000"}
_LIVE_PRESET = "ultrafast"
_KEYFRAME_SECONDS = 2
# Frames that an encoder holds back are lost in a crash.
_NO_LOOKAHEAD = {
    "libx264": {"tune": "zerolatency"},
    "libx265": {"tune": "zerolatency"},
    "libvpx-vp9": {"lag-in-frames": "0"},
}


class Recording:
    """Encodes on a thread, under the file's own name from the first frame on.

    A live recording keeps uneven times, and by default uses the fastest preset. For
    sound, set `channels` before the first frame.
    """

    def __init__(
        self, path: Path, settings: Settings, *, overwrite: bool, is_live: bool
    ) -> None:
        check_output(path, overwrite=overwrite)
        if is_live:
            _check_format(path)
            settings = replace(settings, preset=settings.preset or _LIVE_PRESET)
        self._muxer = settings.container_for(path).muxer
        self.name, self.count = str(path), 0
        self._path, self._settings = path, settings
        self._overwrite, self._is_live = overwrite, is_live
        self.channels = 0
        self._sound: SoundTrack | None = None
        self._sink: Sink | None = None
        self._stack = ExitStack()

    def write(self, frame: Frame, info: StreamInfo) -> None:
        with naming_os_errors(self._path, "write", av.FFmpegError):
            sink = self._sink or self._start(frame, info)
            self._queue(frame)
        self.count += 1
        sink.announce()

    def add_sound(self, sounds: list[Sound]) -> None:
        if self._sound:
            self._sound.waiting.extend(sounds)

    def close(self) -> None:
        """Encode the frames that wait, and complete the file."""
        with naming_os_errors(self._path, "write", av.FFmpegError):
            self._stack.close()

    def _start(self, first: Frame, info: StreamInfo) -> Sink:
        encoder = choose_encoder(self._path, self._settings, first)
        if self._is_live:
            encoder = _prompt(encoder, info.rate)
        # An older file gives way only now that there is something to put in its place.
        check_output(self._path, overwrite=self._overwrite)
        path = self._path.absolute()
        path.parent.mkdir(parents=True, exist_ok=True)
        if self._overwrite:
            path.unlink(missing_ok=True)
        path.touch(exist_ok=False)
        self._stack.callback(_settle, path)
        options = _PROMPT_MUXING | _GROWING.get(self._muxer, {})
        output = av.open(f"file:{path}", "w", self._muxer, container_options=options)
        self._stack.callback(output.close)
        start = origin_of(first).pts * info.time_base
        self._sound = SoundTrack(self.channels, float(start)) if self.channels else None
        sink = Sink(self._path, output, self._sound)
        sink.start(encoder, first, replace(info, start=start))
        self._stack.callback(sink.finish)
        self._queue = self._stack.enter_context(write_behind(sink.write))
        self._sink = sink
        return sink


def _check_format(path: Path) -> None:
    able = [suffix for suffix, each in CONTAINERS.items() if each.muxer in _GROWING]
    if path.suffix.lower() not in able:
        raise UnmurkError(
            f"{path}: a live recording needs one of {', '.join(able)}, "
            "which keep the time of each frame"
        )


def _prompt(encoder: Encoder, rate: Fraction) -> Encoder:
    options = encoder.options | _NO_LOOKAHEAD.get(encoder.library, {})
    options.setdefault("g", str(max(1, round(_KEYFRAME_SECONDS * rate))))
    return replace(encoder, options=options)


def _settle(path: Path) -> None:
    """Put the file on the disk, or remove it if nothing came to be written."""
    with suppress(FileNotFoundError):
        with path.open("r+b") as file:
            os.fsync(file.fileno())
        if not path.stat().st_size:
            path.unlink()
