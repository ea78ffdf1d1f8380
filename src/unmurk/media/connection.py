"""One connection to a camera or a stream: the only place that opens the network."""

import errno
import ssl
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from typing import Any, cast
from urllib.parse import parse_qsl

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Discard

from unmurk.errors import UnmurkError
from unmurk.media.address import PROTOCOLS, Address
from unmurk.media.source import MAX_FRAME_PIXELS

_SILENCE_SECONDS = 10.0
# A playlist is silent for a whole segment at a time.
_PLAYLIST_SILENCE_SECONDS = 30.0
_PROBE_MICROSECONDS = 500_000
# The sound formats are for a playlist's separate tracks, without which it won't open.
_DEMUXERS = (
    "rtsp,rtp,hls,mpjpeg,mjpeg,jpeg_pipe,mpegts,mpeg,flv,live_flv,mov,matroska,ogg,asf,"
    "avi,nut,ivf,h264,hevc,yuv4mpegpipe,aac,ac3,eac3,mp3,webvtt"
)
_PLATFORM = sys.platform
_CAMERA_DRIVERS = {"linux": "v4l2", "darwin": "avfoundation", "win32": "dshow"}
_CAMERA_SETTINGS = {"size": "video_size", "fps": "framerate", "format": "input_format"}
_FASTEST_RATE = 1000
# Some cameras give this as the length of an endless stream.
_ENDLESS_SIZES = (2**31 - 1, 2**32 - 1, 2**63 - 1)
_THREADED_PIXELS = 2560 * 1600
_ENCRYPTED = ("https", "rtsps", "rtmps")
_UNTRUSTED = (
    "the secure connection failed; if the source signs its own certificate, "
    "name a copy of that in the environment variable SSL_CERT_FILE"
)
_CAUSES = {
    av.error.ExitError: "no answer",
    av.error.EOFError: "no video arrived",
    av.error.InvalidDataError: "what it sends is not video",
    av.error.HTTPUnauthorizedError: "the user name or password was refused",
}


class Connection:
    """An open source. One thread reads `packets`, and another may use `decoder`."""

    def __init__(self, address: Address) -> None:
        self._container = container = _open(address)
        videos = [each for each in container.streams.video if each.codec_context]
        if not videos:
            container.close()
            raise UnmurkError(f"{address.name}: it has no video that can be decoded")
        stream = max(videos, key=lambda each: each.width * each.height)
        sounds = (each for each in container.streams.audio if each.codec_context)
        self.sound = next(sounds, None)
        self._wanted = [stream, self.sound] if self.sound else [stream]
        for other in container.streams:
            if other not in self._wanted:
                other.discard = Discard.all

        is_playlist = container.format.name == "hls"
        length = container.duration if is_playlist else container.size
        self.is_file = bool(length) and length not in _ENDLESS_SIZES
        # These come far faster than they play.
        self.needs_pacing = is_playlist or self.is_file
        is_untimed = container.format.flags & cast(int, Flags.no_timestamps.value)
        self.is_timed = self.is_file or not is_untimed
        self.time_base = stream.time_base or Fraction(1, 90_000)
        rates = (stream.guessed_rate, stream.average_rate) if self.is_timed else ()
        self.rate = next(
            (each for each in rates if each and each < _FASTEST_RATE), None
        )
        self.pixel_aspect = stream.sample_aspect_ratio or Fraction(1)
        self.is_broken = False

        self.decoder = stream.codec_context
        self.decoder.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        # Each frame thread adds a frame of delay, which only a large picture is worth.
        is_large = stream.width * stream.height > _THREADED_PIXELS
        self.decoder.thread_type = "AUTO" if is_large else "SLICE"

    def packets(self) -> Iterator["av.Packet[Any]"]:
        """Yield the video and the sound until they end, break or stall."""
        while True:
            try:
                demuxed = self._container.demux(self._wanted)
                yield from (packet for packet in demuxed if packet.size)
                return
            except av.error.BlockingIOError:
                time.sleep(0.002)  # A camera on macOS says this between frames.
            except av.FFmpegError:
                self.is_broken = True
                return

    def close(self) -> None:
        with suppress(av.FFmpegError):
            self._container.close()


@contextmanager
def unlogged() -> Iterator[None]:
    """Discard this thread's FFmpeg log, which quotes URLs and logins as it likes."""
    # This takes the log back from FFmpeg's own printer, if a program had restored that.
    av.logging.set_level(av.logging.get_level())
    with av.logging.Capture():
        try:
            yield
        finally:
            # PyAV adds the last error line to the next exception, whoever raises it.
            av.logging.log(av.logging.ERROR, "unmurk", "a live source was closed")


def _open(address: Address) -> InputContainer:
    if address.scheme == "camera":
        location, driver, options = _camera(address)
    else:
        location, driver, options = address.location, None, _stream_options(address)
    is_playlist = ".m3u8" in location.lower()
    try:
        return av.open(
            location,
            "r",
            format=driver,
            options={"max_pixels": str(MAX_FRAME_PIXELS)},
            container_options=options
            | {"analyzeduration": str(_PROBE_MICROSECONDS), "fflags": "-genpts"},
            metadata_errors="replace",
            timeout=_PLAYLIST_SILENCE_SECONDS if is_playlist else _SILENCE_SECONDS,
        )
    except av.FFmpegError as error:
        cause = _CAUSES.get(type(error), error.strerror)
        if error.errno == errno.EIO and address.scheme in _ENCRYPTED:
            cause = _UNTRUSTED
    # FFmpeg's error quotes the URL, and some tracebacks show each frame's variables.
    del location
    raise UnmurkError(f"{address.name}: cannot open: {cause}")


def _stream_options(address: Address) -> dict[str, str]:
    options = {
        "protocol_whitelist": PROTOCOLS[address.scheme],
        "format_whitelist": _DEMUXERS,
        # Over UDP, a lost packet spoils the picture until the next keyframe.
        "rtsp_flags": "prefer_tcp",
        "overrun_nonfatal": "1",
        "tls_verify": "1",
    }
    if authorities := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = authorities
    return options


def _camera(address: Address) -> tuple[str, str, dict[str, str]]:
    """Return FFmpeg's name for the camera, its driver, and the driver's options."""
    device, _, query = address.location.partition("?")
    driver = _CAMERA_DRIVERS.get(_PLATFORM, "v4l2")
    # macOS refuses FFmpeg's default of 29.97.
    options = {"framerate": "30"} if driver == "avfoundation" else {}
    for key, value in parse_qsl(query, keep_blank_values=True):
        if key not in _CAMERA_SETTINGS:
            raise UnmurkError(
                f"{address.name}: unknown camera setting {key!r}: "
                f"use {', '.join(_CAMERA_SETTINGS)}"
            )
        options[_CAMERA_SETTINGS[key]] = value
    device = device or "0"
    if driver == "avfoundation":
        return f"{device}:none", driver, options
    if driver == "v4l2":
        return f"/dev/video{device}" if device.isdigit() else device, driver, options
    if device.isdigit():
        found = av.device.enumerate_input_devices(driver)
        names = [each.name for each in found if "video" in each.media_types]
        if int(device) >= len(names):
            raise UnmurkError(f"{address.name}: there are only {len(names)} cameras")
        device = names[int(device)]
    if "input_format" in options:
        is_compressed = options["input_format"] == "mjpeg"
        options["vcodec" if is_compressed else "pixel_format"] = options["input_format"]
    return f"video={device}", driver, options
