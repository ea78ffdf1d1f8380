"""Carry a source's sound, subtitles, chapters and tags into the output."""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
from av.container import OutputContainer
from av.stream import Discard, Disposition, Stream
from av.subtitles.stream import SubtitleStream

from unmurk.errors import UnmurkError
from unmurk.media.clock import Clock
from unmurk.media.source import is_mov, open_input

# These muxers take any codec, and then crash or write a track that nothing can read.
_PLAYABLE = {
    "flv": {"aac", "mp3"},
    "mpegts": {"aac", "ac3", "eac3", "mp2", "mp3", "opus", "dts", "h264", "hevc"}
    | {"mpeg2video", "dvb_subtitle", "klv", "timed_id3"},
    "avi": {"ac3", "mp2", "mp3", "pcm_u8", "pcm_s16le", "pcm_s24le", "pcm_alaw"}
    | {"pcm_mulaw", "adpcm_ms", "adpcm_ima_wav", "aac"},
}
_SUBTITLE_CODECS = {"mp4": "mov_text", "mov": "mov_text", "webm": "webvtt"}
_AUDIO_BITS_PER_CHANNEL = 128_000
# Tags that describe the old file's bytes, not its content.
_STALE_TAGS = ("encoder", "duration", "bps", "number_of_", "_statistics_", "alpha_mode")
_MOV_BRAND_TAGS = ("major_brand", "minor_version", "compatible_brands")
_CLASSIC_MOV_TAGS = {"title", "artist", "album", "date", "comment", "genre"} | {
    "copyright",
    "creation_time",
    "timecode",
}
# QuickTime knows only one of these languages' two codes.
_MOV_LANGUAGES = {"deu": "ger", "fre": "fra", "nld": "dut", "ell": "gre", "zho": "chi"}
_TAGLESS_MUXERS = ("mpegts", "gif", "ivf", "h264", "hevc")
# Packets in a file are never this far out of order.
_INTERLEAVING_SECONDS = 10


class Companions:
    """All of a source but its main video, read at the pace of the encoder.

    `start` is the second of the source that becomes zero. With an `end` too, the
    streams are trimmed to the time between them. `restarts` is that of the video's
    `Clock`.
    """

    def __init__(
        self,
        path: Path,
        video_index: int,
        start: Fraction,
        end: Fraction | None,
        restarts: list[Fraction],
    ) -> None:
        self._path, self._video_index = path, video_index
        self._start, self._end, self._restarts = start, end, restarts
        self._input = open_input(path)
        self._tracks: dict[int, _Track] = {}
        self._packets = self._read()
        self._waiting: av.Packet[Any] | None = None

    def close(self) -> None:
        self._input.close()

    def attach(
        self,
        output: OutputContainer,
        add_video: Callable[[], Stream],
        note: Callable[[str], None],
    ) -> None:
        """Add the streams in the source's order, and the tags and chapters."""
        self._output = output
        self._add_tags(note)
        for stream in self._input.streams:
            added: Stream | None = None
            if stream.index == self._video_index:
                added = add_video()
            elif not _is_rebuilt(stream):
                added = self._add(stream, note)
            if stream.index not in self._tracks:
                stream.discard = Discard.all
            if added is not None:
                added.metadata.update(self._kept_tags(stream.metadata))
                added.disposition = stream.disposition
        self._add_chapters(note)

    def write_until(self, seconds: float) -> None:
        """Write the packets up to this second of the output."""
        while packet := self._waiting or next(self._packets, None):
            self._waiting = packet
            if (packet.dts or packet.pts or 0) * packet.time_base > seconds:
                return
            self._waiting = None
            self._output.mux(self._tracks[packet.stream_index].convert(packet))

    def finish(self) -> None:
        self.write_until(math.inf)
        for track in self._tracks.values():
            self._output.mux(track.flush())

    def _add_tags(self, note: Callable[[str], None]) -> None:
        output = self._output
        output.metadata.update(self._kept_tags(self._input.metadata))
        if is_mov(output) and {*map(str.lower, output.metadata)} - _CLASSIC_MOV_TAGS:
            output.container_options["movflags"] = "+use_metadata_tags"
        if output.metadata and output.format.name in _TAGLESS_MUXERS:
            note("tags are dropped: this format cannot hold them")

    def _kept_tags(self, tags: dict[str, str]) -> dict[str, str]:
        kept = {
            key: value
            for key, value in tags.items()
            if not key.lower().startswith(_STALE_TAGS) and key not in _MOV_BRAND_TAGS
        }
        if self._output.format.name == "mov" and kept.get("language") in _MOV_LANGUAGES:
            kept["language"] = _MOV_LANGUAGES[kept["language"]]
        if self._end is not None and self._start:
            kept.pop("timecode", None)
        return kept

    def _add(self, stream: Stream, note: Callable[[str], None]) -> Stream | None:
        muxer = self._output.format.name
        label = f"{stream.type} track {stream.index}" + (
            f" ({codec})" if (codec := _codec_name(stream)) else ""
        )
        is_cover = bool(stream.disposition & Disposition.attached_pic)
        is_second_video = stream.type == "video" and not is_cover
        if is_second_video and self._end is not None:
            note(f"{label} is dropped: only the main video can be trimmed")
            return None
        if is_cover and muxer == "matroska":
            self._attach_cover(stream)
            return None
        if is_cover and "movflags" in self._output.container_options:
            note("the cover picture is dropped: it cannot be stored beside custom tags")
            return None
        for kind in (_Track, _ConvertedAudio, _ConvertedSubtitles):
            if kind.suits(stream, muxer) and _is_accepted(kind, stream, muxer):
                track = self._tracks[stream.index] = kind(
                    stream, self._output, self._restarts
                )
                if kind is not _Track:
                    note(f"{label} is converted to {_codec_name(track.stream)}")
                elif is_second_video:
                    note(f"{label} is copied unchanged: only the largest is restored")
                return track.stream
        note(f"{label} is dropped: this format cannot hold it")
        return None

    def _attach_cover(self, stream: Stream) -> None:
        # In Matroska a cover is an attached file. As a track it would be a video.
        kind = "png" if _codec_name(stream) == "png" else "jpeg"
        with open_input(self._path) as container:
            data = bytes(next(container.demux(container.streams[stream.index])))
        self._output.add_attachment(
            stream.metadata.get("filename", f"cover.{kind}"),
            stream.metadata.get("mimetype", f"image/{kind}"),
            data,
        )

    def _add_chapters(self, note: Callable[[str], None]) -> None:
        chapters = []
        for chapter in self._input.chapters():
            base = chapter["time_base"] or Fraction(1, 1000)
            shift = round(self._start / base)
            last = chapter["end"]
            if self._end is not None:
                last = min(last, round(self._end / base))
            first = max(chapter["start"], shift)
            if self._end is None or first < last:
                chapter["start"], chapter["end"] = first - shift, last - shift
                chapters.append(chapter)
        if is_mov(self._output) or self._output.format.name in ("matroska", "webm"):
            self._output.set_chapters(chapters)
        elif chapters:
            note("chapters are dropped: this format cannot hold them")

    def _read(self) -> Iterator["av.Packet[Any]"]:
        streams = [self._input.streams[index] for index in self._tracks]
        length = math.inf if self._end is None else self._end - self._start
        try:
            for packet in self._input.demux(streams) if streams else ():
                if not packet.size:
                    continue
                self._tracks[packet.stream_index].retime(packet, self._start)
                if (
                    packet.pts or 0
                ) * packet.time_base > length + _INTERLEAVING_SECONDS:
                    return
                if self._trim(packet, length):
                    yield packet
        except av.FFmpegError as error:
            if self._end is None:
                raise UnmurkError(
                    f"{self._path}: the sound or subtitles are damaged"
                ) from error

    def _trim(self, packet: "av.Packet[Any]", length: Fraction | float) -> bool:
        """Fit a packet to the output's span, and say whether any of it is left."""
        if packet.pts is None or packet.stream.type == "video":
            return True
        first, last = packet.pts, packet.pts + (packet.duration or 0)
        limit = length / packet.time_base
        if first >= limit:
            return False
        if packet.stream.type != "audio":
            if first < 0 or last > limit:
                packet.pts = packet.dts = max(first, 0)
                packet.duration = round(min(last, limit)) - packet.pts
            return first >= 0 or last > 0
        if first >= 0:
            return True
        # Sound before zero only primes the decoder. A format that cannot hide it would
        # delay the picture instead.
        if is_mov(self._output):
            return self._end is None or last > first - last
        has_delay = not is_mov(self._input) or _codec_name(packet.stream) == "opus"
        return self._end is None and has_delay


class _Track:
    """A stream whose packets are copied."""

    def __init__(
        self, source: Stream, output: OutputContainer, restarts: list[Fraction]
    ) -> None:
        self.source = source
        self.stream = self._add_to(output)
        self._clock = Clock(source.time_base or Fraction(1), 1, restarts)

    @staticmethod
    def suits(stream: Stream, muxer: str) -> bool:
        codec = _codec_name(stream)
        if muxer in _PLAYABLE:
            return codec in _PLAYABLE[muxer]
        if stream.type == "data":
            # GoPro's telemetry. Other makers' tracks would lose their type.
            return codec == "bin_data" and is_mov(stream.container)
        if stream.type == "attachment":
            return muxer == "matroska"
        is_cover = stream.disposition & Disposition.attached_pic
        return stream.type != "video" or muxer in (
            ("mp4",) if is_cover else ("mp4", "mov", "matroska", "webm")
        )

    def retime(self, packet: "av.Packet[Any]", start: Fraction) -> None:
        if self.source.type == "audio":
            packet.pts = packet.dts = self._clock.tick(packet.pts, packet.duration)
        shift = round(start / packet.time_base)
        packet.pts = None if packet.pts is None else packet.pts - shift
        packet.dts = None if packet.dts is None else packet.dts - shift

    def convert(self, packet: "av.Packet[Any]") -> list["av.Packet[Any]"]:
        packet.stream = self.stream
        return [packet]

    def flush(self) -> list["av.Packet[Any]"]:
        return []

    def _add_to(self, output: OutputContainer) -> Stream:
        return output.add_stream_from_template(self.source, opaque=True)


class _ConvertedAudio(_Track):
    source: av.AudioStream
    stream: av.AudioStream

    @staticmethod
    def suits(stream: Stream, muxer: str) -> bool:
        return stream.type == "audio" and stream.codec_context is not None

    def convert(self, packet: "av.Packet[Any]") -> list["av.Packet[Any]"]:
        # A recording that starts in mid-stream begins with part of a packet.
        with suppress(av.InvalidDataError):
            sounds = self.source.decode(packet)
            return [ready for sound in sounds for ready in self.stream.encode(sound)]
        return []

    def flush(self) -> list["av.Packet[Any]"]:
        return self.stream.encode(None)

    def _add_to(self, output: OutputContainer) -> Stream:
        codec = "libopus" if output.format.name == "webm" else "aac"
        rate, channels = self.source.sample_rate, self.source.channels
        is_usable = rate in (av.Codec(codec, "w").audio_rates or ())
        return output.add_stream(
            codec,
            rate if is_usable and codec == "aac" else 48_000,
            layout=f"{channels}c",
            bit_rate=_AUDIO_BITS_PER_CHANNEL * channels,
        )


class _ConvertedSubtitles(_Track):
    source: SubtitleStream
    stream: SubtitleStream

    @staticmethod
    def suits(stream: Stream, muxer: str) -> bool:
        return (
            stream.type == "subtitle"
            and stream.codec_context is not None
            and stream.codec_context.codec.text_sub
        )

    def convert(self, packet: "av.Packet[Any]") -> list["av.Packet[Any]"]:
        subtitles = self.source.codec_context.decode2(packet)
        if not subtitles:
            return []
        converted = self.stream.codec_context.encode_subtitle(subtitles)
        converted.stream, converted.time_base = self.stream, packet.time_base
        converted.pts = converted.dts = packet.pts
        converted.duration = packet.duration
        return [converted]

    def _add_to(self, output: OutputContainer) -> Stream:
        codec = _SUBTITLE_CODECS.get(output.format.name, "subrip")
        stream = cast(SubtitleStream, output.add_stream(codec))
        self.source.codec_context.open(strict=False)
        stream.codec_context.subtitle_header = self.source.codec_context.subtitle_header
        stream.time_base = Fraction(1, 1000)
        return stream


def _codec_name(stream: Stream) -> str | None:
    if stream.codec_context is None:
        return stream.name if stream.type == "data" else None
    return stream.codec_context.codec.canonical_name


def _is_rebuilt(stream: Stream) -> bool:
    """Say whether this is a chapter or timecode track, which live on in other form."""
    return stream.type == "data" and (
        stream.discard == Discard.all or "timecode" in stream.metadata
    )


def _is_accepted(kind: type[_Track], stream: Stream, muxer: str) -> bool:
    """Try a stream on a file in memory: many are refused only with the header."""
    if muxer in ("gif", "ivf", "h264", "hevc") or (
        muxer in _PLAYABLE and kind is _ConvertedSubtitles
    ):
        return False
    try:
        with av.open(io.BytesIO(), "w", format=muxer) as trial:
            if stream.type == "attachment":
                return True
            kind(stream, trial, [])
            trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True
