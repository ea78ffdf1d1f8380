"""Open a local video safely, and decode its picture stream."""

import io
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

import av
import numpy as np
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Discard, Disposition

from unmurk.errors import UnmurkError
from unmurk.frames import Frame
from unmurk.media.clock import Clock
from unmurk.media.describe import (
    ColourTags,
    Describer,
    MatrixName,
    all_planes,
    orientation_of,
    pass_through,
)
from unmurk.media.output import check_input

# 16K video has 133 million, and 16384x9216 has 151 million.
MAX_FRAME_PIXELS = 160_000_000
OVER_LIMIT = f"over the limit of {MAX_FRAME_PIXELS // 10**6} million pixels"

# No playlist or script formats: they name other files and addresses to read.
_DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,m4v,gif,ivf,h264,hevc,asf,flv,mxf,dv,ogg,"
    "yuv4mpegpipe"
)
_BYTE_SEEKERS = ("mpegts", "mpeg", "mpegvideo", "m4v", "h264", "hevc")
_CHROMA_LOCATIONS = {b"\1\2": "left", b"\2\2": "center", b"\1\1": "topleft"}
_DEFAULT_RATE = Fraction(25)
# A rate from here up that the file does not confirm is its time base, misread.
_DOUBTFUL_RATE = 1000
_MAX_PACKETS_IN_DECODER = 4096
# How many pixels wide a pixel aspect of 1 is drawn, in order to measure it.
_RULER = 65536
# Six 4K frames. Each thread of a codec holds several copies of its frame.
_PIXELS_IN_FLIGHT = 50_000_000
# Frames wait for their references, and one thread idles while the caller has its frame.
_BUSY_THREADS = min((os.cpu_count() or 1) + 2, 16)

VideoPacket: TypeAlias = "av.Packet[av.VideoStream]"


class Packet(NamedTuple):
    """A packet and its place in the order of decoding."""

    number: int
    data: VideoPacket


class Decoded(NamedTuple):
    """A picture, with the number and times of the packet that it came from."""

    number: int
    stamp: int | None
    duration: int
    picture: av.VideoFrame


def open_input(path: Path, hardware: HWAccel | None = None) -> InputContainer:
    """Open a file in such a way that it cannot lead FFmpeg to any other."""
    try:
        container = av.open(
            f"file:{path.absolute()}",
            "r",
            # For the trial decoding that opening does.
            options={"max_pixels": str(MAX_FRAME_PIXELS), "skip_loop_filter": "all"},
            container_options={
                "protocol_whitelist": "file",
                "format_whitelist": _DEMUXERS,
                # Guessed timestamps come out in the wrong order for B-frames.
                "fflags": "-genpts",
            },
            metadata_errors="surrogateescape",
            hwaccel=hardware,
        )
    except av.FFmpegError as error:
        cause = (
            f"cannot read: {error.strerror}"
            if isinstance(error, FileNotFoundError | PermissionError)
            else "not a video, or its header is missing or damaged"
        )
        raise UnmurkError(f"{path}: {cause}") from error
    return container


def thread_limit(pixels: int) -> int:
    """Return how many frames a codec may work on at once; 0 leaves it to the codec."""
    limit = max(2, _PIXELS_IN_FLIGHT // max(pixels, 1))
    return limit if limit < min((os.cpu_count() or 1) * 1.5, 16) else 0


def is_mov(container: av.container.Container) -> bool:
    return container.format.name.split(",")[0] in ("mov", "mp4", "3gp")


def has_running_clock(container: av.container.Container) -> bool:
    """Say whether the timestamps are a broadcast's, which start anywhere."""
    return container.format.name in ("mpegts", "mpeg")


class VideoSource:
    """One position in a file's main video stream. For one thread at a time."""

    def __init__(
        self, path: str | os.PathLike[str], hardware: HWAccel | None = None
    ) -> None:
        self.path, self._hardware = check_input(path), hardware
        self._open()
        self.codec: str = self.stream.codec_context.codec.canonical_name
        self.time_base = self.stream.time_base or 1 / _DEFAULT_RATE
        self.rate = self._nominal_rate()
        self.usual_duration = max(1, round(1 / (self.rate * self.time_base)))
        start = self.container.start_time if has_running_clock(self.container) else 0
        self.start = Fraction(start or 0, av.time_base)
        self.failures = 0
        self.is_cut_off = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the file. `seek` and `packets` open it again."""
        self.container.close()
        self._is_open = self._is_unread = False

    def seek(self, position: int | None, stamp: int | None) -> bool:
        """Move to about the packet at this byte and time, if the format allows."""
        if not self._is_open:
            self._open()
        self._is_unread = False
        by_bytes = self.container.format.name in _BYTE_SEEKERS
        offset = position if by_bytes else stamp
        if offset is None:
            return False
        try:
            self.container.seek(
                offset, stream=self.stream, unsupported_byte_offset=by_bytes
            )
        except av.FFmpegError:
            return False
        return True

    def try_nvdec(self) -> bool:
        """Decode on an NVIDIA GPU from now on, if that gives the same first frame.

        It is not the default, because hardware hides the damage that software reports.
        """
        try:
            only_hardware = HWAccel("cuda", allow_software_fallback=False)
            with VideoSource(self.path, only_hardware) as trial:
                found = trial._first_frame()
            with VideoSource(self.path) as trial:
                expected = trial._first_frame()
        # No driver, no CUDA in this FFmpeg, or no hardware for this codec or format.
        except (UnmurkError, av.FFmpegError, ValueError, RuntimeError):
            return False
        is_same = found.coding == expected.coding and all(
            map(np.array_equal, all_planes(found), all_planes(expected))
        )
        if is_same:
            # The format may still change on the way, to one that only software takes.
            self._hardware = HWAccel("cuda", allow_software_fallback=True)
            self.close()
        return is_same

    def clock(self) -> Clock:
        return Clock(self.time_base, self.usual_duration)

    def describer(
        self, first: av.VideoFrame, untagged: MatrixName | None = None
    ) -> Describer:
        # One guess for the whole video, even if its size changes.
        tags = ColourTags(primaries=first.color_primaries)
        untagged = untagged or tags.usual_matrix((first.height, first.width))
        return Describer(
            str(self.path), self.time_base, self.start, orientation_of(first), untagged
        )

    def demux(self) -> Iterator[VideoPacket]:
        """Yield the packets from here to the end, or to where the file breaks off."""
        packets = (read for read in self.container.demux(self.stream) if read.size)
        try:
            if has_running_clock(self.container):
                yield from self._counting_losses(packets)
                return
            for packet in packets:
                if packet.is_corrupt:
                    self.is_cut_off = True
                    return
                yield packet
        except av.FFmpegError:
            self.is_cut_off = True

    def packets(self) -> Iterator[Packet]:
        """Return all the packets, numbered."""
        if not self._is_unread:
            self.close()
            self._open()
        self._is_unread = False
        return (Packet(*numbered) for numbered in enumerate(self.demux()))

    def decode(
        self, packets: Iterable[Packet], threads: str = "AUTO"
    ) -> Iterator[Decoded]:
        """Yield the pictures that decode, and count the failures."""
        decoder = self._decoder(threads)
        sent: dict[int, tuple[int | None, int]] = {}
        for packet in chain(packets, [None]):
            if packet:
                sent[packet.number] = packet.data.pts, packet.data.duration or 0
                sent.pop(packet.number - _MAX_PACKETS_IN_DECODER, None)
                # A decoder hands pts through, so it can say which packet is which.
                packet.data.pts = packet.number
            try:
                pictures = decoder.decode(packet.data if packet else None)
            except av.FFmpegError:
                self.failures += 1
                pictures = [] if packet else _drain(decoder)
            for picture in pictures:
                number = max(sent) if picture.pts is None else picture.pts
                stamp, duration = sent.get(number, (None, 0))
                yield Decoded(
                    number, picture.dts if stamp is None else stamp, duration, picture
                )

    def pixel_aspect(self) -> Fraction:
        """Return the width of a stored pixel over its height."""
        if self.stream.sample_aspect_ratio or self.codec != "ffv1":
            return self.stream.sample_aspect_ratio or Fraction(1)
        # FFV1 has it in each frame, where PyAV does not show it but a filter can.
        with VideoSource(self.path) as source:
            picture = source.first_picture().picture
        try:
            corner = pass_through(picture, "crop", "4:4")
            ruler = pass_through(corner, "pad", f"sar*{_RULER}:4:eval=frame")
        except av.FFmpegError:
            return Fraction(1)
        return Fraction(ruler.width, _RULER).limit_denominator(100)

    def chroma_location(self) -> str | None:
        """Return FFmpeg's name for where the chroma samples lie, if the file says."""
        # PyAV does not show it, but writes it into a Matroska header.
        header = io.BytesIO()
        with (
            suppress(av.FFmpegError, ValueError),
            av.open(header, "w", format="matroska") as trial,
        ):
            trial.add_stream_from_template(self.stream, opaque=True)
            trial.start_encoding()
        found = re.search(rb"\x55\xb7\x81(.)\x55\xb8\x81(.)", header.getvalue())
        return _CHROMA_LOCATIONS.get(b"".join(found.groups())) if found else None

    def first_picture(self) -> Decoded:
        # Frame threads would decode several pictures before they gave up the first.
        first = next(self.decode(self.packets(), threads="SLICE"), None)
        if first is None:
            raise self.no_frames()
        return first

    def no_frames(self) -> UnmurkError:
        return UnmurkError(f"{self.path}: the video has no frame that can be decoded")

    def _first_frame(self) -> Frame:
        picture = self.first_picture().picture
        return self.describer(picture)(picture, 0, 0)

    def _counting_losses(self, packets: Iterable[VideoPacket]) -> Iterator[VideoPacket]:
        # A broadcast packet is also flagged at a harmless join. Loss leaves a gap too.
        recent: deque[tuple[bool, int | None]] = deque([(False, None)], maxlen=3)
        for packet in packets:
            dts, previous = packet.dts, recent[-1][1]
            recent.append((packet.is_corrupt, dts))
            if dts and previous and any(is_corrupt for is_corrupt, _ in recent):
                self.failures += 1.9 < (dts - previous) / self.usual_duration < 250
            yield packet

    def _open(self) -> None:
        self.container = open_input(self.path, self._hardware)
        try:
            self.stream = self._main_stream()
        except UnmurkError:
            self.container.close()
            raise
        for stream in self.container.streams:
            if stream is not self.stream:
                stream.discard = Discard.all
        self._is_open = self._is_unread = True

    def _decoder(self, threads: str) -> av.VideoCodecContext:
        decoder = self.stream.codec_context
        tags = {key.lower(): value for key, value in self.stream.metadata.items()}
        if self.codec in ("vp8", "vp9") and tags.get("alpha_mode") == "1":
            # FFmpeg's own decoders skip the alpha that WebM stores on the side.
            library = "libvpx-vp9" if self.codec == "vp9" else "libvpx"
            decoder = av.CodecContext.create(library, "r")  # type: ignore[assignment]
            for tag in ("colorspace", "color_range", "color_trc", "color_primaries"):
                setattr(decoder, tag, getattr(self.stream.codec_context, tag))
        if not decoder.is_open:
            decoder.thread_type = threads
            pixels = self.stream.width * self.stream.height
            most = thread_limit(pixels) or _BUSY_THREADS
            # Each thread would take one of the hardware's few surfaces.
            decoder.thread_count = 2 if decoder.is_hwaccel else most
            decoder.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        return decoder

    def _main_stream(self) -> av.VideoStream:
        videos = [
            stream
            for stream in self.container.streams.video
            if not stream.disposition & Disposition.attached_pic
        ]
        if not videos:
            raise UnmurkError(f"{self.path}: the file has no video stream")
        videos = [stream for stream in videos if stream.codec_context is not None]
        if not videos:
            raise UnmurkError(f"{self.path}: there is no decoder for its video codec")
        stream = max(videos, key=lambda video: video.width * video.height)
        # FFmpeg reports no size if it is over the limit. A raw stream's comes later.
        if not stream.width and self.container.format.name not in _BYTE_SEEKERS:
            raise UnmurkError(f"{self.path}: the frame size is missing or {OVER_LIMIT}")
        if stream.width * stream.height > MAX_FRAME_PIXELS:
            size = f"{stream.width}x{stream.height}"
            raise UnmurkError(f"{self.path}: frames of {size} are {OVER_LIMIT}")
        return stream

    def _nominal_rate(self) -> Fraction:
        guessed, average = self.stream.guessed_rate, self.stream.average_rate
        if guessed and (guessed < _DOUBTFUL_RATE or self._is_confirmed(guessed)):
            return guessed
        return average if average and average < _DOUBTFUL_RATE else _DEFAULT_RATE

    def _is_confirmed(self, rate: Fraction) -> bool:
        seconds = (self.stream.duration or 0) * self.time_base
        return bool(seconds) and 0.9 < self.stream.frames / (seconds * rate) < 1.1


def _drain(decoder: av.VideoCodecContext) -> list[av.VideoFrame]:
    """Return what a decoder still holds after an error in its last packets."""
    with suppress(av.FFmpegError):
        return decoder.decode(None)
    return []
