"""Encode Frames into one video stream, keeping their times, colours and geometry."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, cast

import av
from av.container import OutputContainer
from av.video.reformatter import ColorRange

from unmurk.errors import UnmurkError
from unmurk.frames import Frame, Orientation
from unmurk.media.describe import (
    MATRICES,
    UNSPECIFIED,
    ColourTags,
    all_planes,
    alpha_of,
    buffer_for,
    display_matrix,
    origin_of,
    pass_through,
    side_data,
)
from unmurk.media.encoders import Encoder
from unmurk.media.hdr import PARAMETER_OPTIONS, hdr_parameters
from unmurk.media.pixel_format import fill_planes, wrap_planes
from unmurk.media.recode import blank_frame, recode, tags_for, turned_upright
from unmurk.media.source import thread_limit

_ROTATING_MUXERS = ("mp4", "mov", "matroska", "webm")
_FIXED_RATE_MUXERS = ("avi", "h264", "hevc")
_MAX_AVI_RATE = 1000
_TOP_FIRST, _BOTTOM_FIRST = 2, 3
_UNKEPT_SIDE_DATA = {
    "DOVI_METADATA": "Dolby Vision metadata is dropped; the HDR picture under it stays",
    "DYNAMIC_HDR_PLUS": "HDR10+ metadata is dropped; the HDR10 picture under it stays",
    "SPHERICAL": "the 360-degree projection tag is dropped",
    "STEREO3D": "the stereo 3D tag is dropped",
}
_TIME_TOLERANCE = Fraction(2, 1000)

# SVT-AV1 prints a page of settings unless this is set.
os.environ.setdefault("SVT_LOG", "1")


@dataclass(frozen=True)
class StreamInfo:
    """What all the frames share. `start` is the second that becomes zero."""

    time_base: Fraction
    rate: Fraction
    is_steady: bool = True
    start: Fraction = Fraction(0)
    pixel_aspect: Fraction = Fraction(1)
    chroma_location: str | None = None


class VideoTrack:
    """An output's video stream. `note` is told of all that the file cannot keep."""

    def __init__(
        self,
        output: OutputContainer,
        encoder: Encoder,
        first: Frame,
        info: StreamInfo,
        note: Callable[[str], None],
    ) -> None:
        self._encoder, self._info, self._note = encoder, info, note
        self._muxer = muxer = output.format.name
        self._first, pixel_aspect = first, info.pixel_aspect
        self._turns = first.orientation != Orientation() and (
            muxer not in _ROTATING_MUXERS
        )
        if self._turns and first.orientation.quarter_turns % 2:
            pixel_aspect = 1 / pixel_aspect
        holds_aspect = encoder.codec in ("h264", "hevc", "ffv1", "gif") or (
            muxer in ("mp4", "mov")
        )
        self._aspect = pixel_aspect if holds_aspect else Fraction(1)
        self._stretch = pixel_aspect / self._aspect
        self._field_order = field_order(first)
        self._time_base = self._choose_time_base()
        self._shape = self._stored_shape(first)
        tags = tags_for(first, encoder.layout)
        if encoder.codec == "prores":
            tags = replace(tags, range=ColorRange.MPEG)
        guess = tags.usual_matrix(first.planes[0].shape)
        if tags.matrix == UNSPECIFIED and guess != tags.usual_matrix(self._shape):
            tags = replace(tags, matrix=MATRICES[guess])
        self._model = blank_frame(encoder.layout, tags, first.planes[0].shape)
        self._durations: dict[int, int] = {}
        self._last_pts: int | None = None
        self._last_dts: int | None = None
        self._frames = self._restarts = 0

        self.stream = cast(
            av.VideoStream,
            output.add_stream(encoder.library, info.rate, time_base=self._time_base),
        )
        self._context = self._configured(self.stream.codec_context)
        if encoder.codec == "hevc" and muxer in ("mp4", "mov"):
            # Apple's players refuse the default, hev1.
            self._context.codec_tag = "hvc1"
        if not self._turns:
            self.stream.set_display_matrix(display_matrix(origin_of(first).picture))
        self._note_losses()

    def encode(self, frame: Frame) -> list["av.Packet[Any]"]:
        """Return the packets that are ready after this frame."""
        self._note_transparency(frame)
        shape = self._stored_shape(frame)
        packets = [] if shape == self._shape else self._change_size(shape)
        picture = self._picture(frame)
        picture.pts, picture.time_base = self._stamp(frame), self._time_base
        self._frames += 1
        return packets + self._labelled(self._context.encode(picture))

    def flush(self) -> list["av.Packet[Any]"]:
        """Return the packets that the encoder still holds."""
        packets = self._context.encode(None)
        if self._frames <= 2:
            # x265 leaves dts unset if it ends before its reordering has begun.
            for packet in packets:
                packet.dts = packet.pts
        return self._labelled(packets)

    def _choose_time_base(self) -> Fraction:
        if self._muxer == "gif":
            return Fraction(1, 100)
        if self._muxer == "avi" and self._info.rate > _MAX_AVI_RATE:
            raise UnmurkError(f"AVI holds at most {_MAX_AVI_RATE} fps: use .mp4")
        if self._muxer in _FIXED_RATE_MUXERS:
            return 1 / self._info.rate
        return self._info.time_base

    def _stored_shape(self, frame: Frame) -> tuple[int, int]:
        luma = frame.planes[0]
        height, width = (frame.orientation.upright(luma) if self._turns else luma).shape
        if self._stretch > 1:
            return height, 2 * round(width * self._stretch / 2)
        if self._stretch < 1:
            return 2 * round(height / self._stretch / 2), width
        return height, width

    def _configured(self, context: av.VideoCodecContext) -> av.VideoCodecContext:
        encoder = self._encoder
        context.height, context.width = self._shape
        context.pix_fmt = encoder.pix_fmt
        context.time_base = self._time_base
        # SVT-AV1 refuses more. Timestamps set the speed; this only guides rate control.
        context.framerate = min(
            self._info.rate, Fraction(240 if encoder.codec == "av1" else 10**6)
        )
        context.bit_rate = 0
        _tag(context, origin_of(self._model).tags)
        if self._aspect != 1:
            context.sample_aspect_ratio = self._aspect
        # FFmpeg's own frame threads would free our arrays while we wait for them.
        context.thread_type = "AUTO" if encoder.library == "libx264" else "SLICE"
        if encoder.library == "libx264":
            context.thread_count = thread_limit(context.width * context.height)
        if self._keeps_fields():
            context.field_order = self._field_order
            context.flags |= av.codec.context.Flags.interlaced_dct
        context.options = self._options()
        return context

    def _options(self) -> dict[str, str]:
        library, options = self._encoder.library, dict(self._encoder.options)
        # With B-frames, MP4 miscounts the length of uneven video, and AVI is late.
        if not self._info.is_steady or self._muxer == "avi":
            options["bf"] = "0"
        if self._info.chroma_location and self._encoder.layout.subsampling == (2, 2):
            options["chroma_sample_location"] = self._info.chroma_location
        if key := PARAMETER_OPTIONS.get(library):
            parameters = [options[key]] if key in options else []
            parameters += hdr_parameters(origin_of(self._first).picture, library)
            if "bf" in options and library == "libx265":
                parameters.append("bframes=0")
            if self._restarts and library == "libx264":
                # The file's header keeps number 0, for the first size.
                parameters.append(f"sps-id={1 + self._restarts % 31}")
            options[key] = ":".join(parameters)
        return options

    def _keeps_fields(self) -> bool:
        is_able = self._encoder.library in ("libx264", "prores_ks", "ffv1")
        is_whole = self._encoder.codec != "h264" or not (
            self._shape[0] % (2 * self._encoder.layout.subsampling[0])
        )
        return bool(self._field_order) and is_able and is_whole and not self._turns

    def _change_size(self, shape: tuple[int, int]) -> list["av.Packet[Any]"]:
        encoder = self._encoder
        is_able = encoder.library == "libvpx-vp9" or (
            encoder.library == "libx264" and encoder.layout.divides(shape)
        )
        if not is_able:
            self._note(
                f"the frame size changes, and {encoder.codec} cannot follow: "
                "all frames are scaled to the first one's size"
            )
            return []
        packets = self.flush()
        self._shape, self._frames, self._restarts = shape, 0, self._restarts + 1
        context = av.CodecContext.create(encoder.library, "w")
        self._context = self._configured(cast(av.VideoCodecContext, context))
        return packets

    def _picture(self, frame: Frame) -> av.VideoFrame:
        decoded = origin_of(frame).picture
        stored = turned_upright(frame) if self._turns else frame
        recoded = recode(stored, self._model, self._shape)
        planes = all_planes(recoded)
        if decoded and recoded is frame and side_data(decoded, "A53_CC"):
            # Captions cannot be attached to a new picture, but a copy has them.
            picture = fill_planes(pass_through(decoded, "copy"), planes)
            picture.pict_type = av.video.frame.PictureType.NONE
        else:
            picture = wrap_planes(planes, self._encoder.layout)
        if self._keeps_fields():
            order = "tff" if self._field_order == _TOP_FIRST else "bff"
            picture = pass_through(picture, "setfield", order)
        if self._encoder.codec == "ffv1" and self._aspect != 1:
            picture = pass_through(picture, "setsar", f"r={self._aspect}:max=65535")
        if self._encoder.codec == "gif":
            return _with_palette(picture)
        # ProRes takes its tags from each picture.
        _tag(picture, origin_of(self._model).tags)
        return picture

    def _stamp(self, frame: Frame) -> int:
        origin, info = origin_of(frame), self._info
        seconds = origin.pts * info.time_base - info.start
        pts = round(seconds / self._time_base)
        if self._last_pts is not None:
            pts = max(pts, self._last_pts + 1)
        if abs(pts * self._time_base - seconds) > _TIME_TOLERANCE:
            self._note("frame times are rounded to the steps that this format has")
        duration = origin.duration * info.time_base or 1 / info.rate
        self._durations[pts] = max(1, round(duration / self._time_base))
        self._last_pts = pts
        return pts

    def _labelled(self, packets: list["av.Packet[Any]"]) -> list["av.Packet[Any]"]:
        for packet in packets:
            packet.stream = self.stream
            packet.duration = self._durations.pop(packet.pts or 0, 0)
            if packet.dts is not None and self._last_dts is not None:
                packet.dts = max(packet.dts, self._last_dts + 1)
            self._last_dts = packet.dts
        return packets

    def _note_transparency(self, frame: Frame) -> None:
        alpha = None if self._encoder.layout.has_alpha else alpha_of(frame)
        if alpha is not None and alpha.min() < 2**frame.coding.bits - 1:
            self._note("transparency is dropped; .mov, .mkv and .webm can keep it")

    def _note_losses(self) -> None:
        codec, origin = self._encoder.codec, origin_of(self._first)
        self._note_transparency(self._first)
        if self._encoder.is_stand_in:
            self._note(
                f"no hardware {codec} encoder on this computer takes "
                f"{self._shape[1]}x{self._shape[0]} video: software encodes it"
            )
        if self._stretch != 1:
            self._note(f"{codec} here has no pixel aspect: pixels are made square")
        if self._field_order and not self._keeps_fields():
            self._note("the two fields stay woven, but are not marked as interlaced")
        if origin.picture is None:
            return
        if self._encoder.layout.bits < origin.layout.bits:
            self._note(
                f"{codec} holds {self._encoder.layout.bits} bits, "
                f"not the source's {origin.layout.bits}"
            )
        if self._encoder.layout.is_coarser_than(origin.layout):
            self._note(f"{codec} here holds less colour detail than the source")
        library = self._encoder.library
        if library not in PARAMETER_OPTIONS and hdr_parameters(origin.picture, library):
            self._note("HDR10 mastering metadata is dropped; hevc and av1 keep it")
        for kind, loss in _UNKEPT_SIDE_DATA.items():
            if side_data(origin.picture, kind):
                self._note(loss)
        if side_data(origin.picture, "A53_CC") and not (
            codec == "h264" and self._encoder.layout == origin.layout
        ):
            self._note("closed captions are dropped")


def _tag(target: av.VideoFrame | av.VideoCodecContext, tags: ColourTags) -> None:
    target.colorspace, target.color_range = tags.matrix, tags.range
    target.color_trc, target.color_primaries = tags.transfer, tags.primaries


def field_order(frame: Frame) -> int:
    """Return FFmpeg's number for which field is first, or 0 if there are none."""
    picture = origin_of(frame).picture
    if picture is None or not frame.is_interlaced or picture.height % 2:
        return 0
    # PyAV hides the order, but the field that this filter gives first is a view.
    field = pass_through(picture, "separatefields")
    is_top = field.planes[0].buffer_ptr == picture.planes[0].buffer_ptr
    return _TOP_FIRST if is_top else _BOTTOM_FIRST


def _with_palette(picture: av.VideoFrame) -> av.VideoFrame:
    graph = av.filter.Graph()
    split = graph.add("split")
    palette = graph.add("palettegen", "stats_mode=single")
    use = graph.add("paletteuse", "new=1")
    graph.link_nodes(buffer_for(graph, picture), split, use, graph.add("buffersink"))
    split.link_to(palette, 1)
    palette.link_to(use, 0, 1)
    graph.configure()
    picture.pts = 0
    graph.vpush(picture)
    graph.vpush(None)
    return graph.vpull()
