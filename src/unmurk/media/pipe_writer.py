"""Send frames down a pipe as YUV4MPEG, each as soon as it is ready."""

import warnings
from dataclasses import replace
from typing import IO

import numpy as np
from av.video.reformatter import ColorRange

from unmurk.errors import UnmurkError, UnmurkWarning
from unmurk.frames import Frame
from unmurk.media.describe import ColourTags, all_planes, alpha_of, origin_of
from unmurk.media.encoding import StreamInfo, field_order
from unmurk.media.pixel_format import PixelFormat
from unmurk.media.recode import blank_frame, recode, turned_upright
from unmurk.media.y4m import DEPTHS, SITINGS, SUBSAMPLINGS, Header, PipedOrigin

_INTERLACINGS = {0: "p", 2: "t", 3: "b"}
_FFMPEG_MATRICES = {0.2126: "bt709", 0.2627: "bt2020nc"}
_FFMPEG_TRANSFERS = {"hlg": "arib-std-b67", "pq": "smpte2084"}


class PipeWriter:
    """Writes upright frames of one format. A closed pipe raises `BrokenPipeError`.

    Set `header` to that of the stream the frames came from, and every tag is kept.
    """

    def __init__(self, pipe: IO[bytes], name: str) -> None:
        if pipe.isatty():
            raise UnmurkError(
                f"{name}: this is a terminal, which cannot show video; "
                "pipe it to a program, as in | ffplay -"
            )
        self._pipe, self.name = pipe, name
        self.header: Header | None = None
        self._model: Frame | None = None
        self.count = 0

    def write(self, frame: Frame, info: StreamInfo) -> None:
        parts: list[bytes | memoryview] = []
        if self._model is None:
            self.header = header = self.header or self._header_for(frame, info)
            self._model = blank_frame(header.layout, header.tags, header.shape)
            if origin_of(frame).layout.family != "gbr":
                coding = replace(frame.coding, bits=header.layout.bits)
                self._model = replace(self._model, coding=coding)
            parts.append(header.line)
        origin = origin_of(frame)
        parts.append(origin.line if isinstance(origin, PipedOrigin) else b"FRAME\n")
        fitted = recode(turned_upright(frame), self._model, self._model.planes[0].shape)
        parts += [np.ascontiguousarray(plane).data for plane in all_planes(fitted)]
        try:
            self._pipe.writelines(parts)
            self._pipe.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise UnmurkError(f"{self.name}: cannot write: {error.strerror}") from error
        self.count += 1

    def close(self) -> None:
        """The pipe stays open: it belongs to the caller."""

    def _header_for(self, first: Frame, info: StreamInfo) -> Header:
        is_sideways = first.orientation.quarter_turns % 2 == 1
        height, width = first.orientation.upright(first.planes[0]).shape
        aspect = 1 / info.pixel_aspect if is_sideways else info.pixel_aspect
        layout = origin_of(first).layout
        is_full = first.coding.full_range and layout.family != "gbr"
        is_turned = first.orientation.quarter_turns != 0
        line = (
            f"YUV4MPEG2 W{width} H{height} "
            f"F{info.rate.numerator}:{info.rate.denominator} "
            f"I{_INTERLACINGS[0 if is_turned else field_order(first)]} "
            f"A{aspect.numerator}:{aspect.denominator} "
            f"C{_colour_format(layout, is_sideways, info.chroma_location)} "
            f"XCOLORRANGE={'FULL' if is_full else 'LIMITED'}\n"
        )
        header = Header.of(line.encode())
        for loss in _losses(first, header):
            warnings.warn(f"{self.name}: {loss}", UnmurkWarning, stacklevel=2)
        return header


def _colour_format(layout: PixelFormat, is_sideways: bool, siting: str | None) -> str:
    """Return the name of the nearest format that loses no colour."""
    bits = next(depth for depth in DEPTHS if depth >= layout.bits)
    if layout.family == "gray":
        return "mono" + {8: "", 14: "16"}.get(bits, str(bits))
    rows, columns = layout.subsampling[:: -1 if is_sideways else 1]
    coarsest_first = ("411", "420", "422", "444")[bits > 8 :]
    name = next(
        name
        for name in coarsest_first
        if SUBSAMPLINGS[name][0] <= rows and SUBSAMPLINGS[name][1] <= columns
    )
    if bits > 8:
        return f"{name}p{bits}"
    if name == "420":
        return name + next((key for key in SITINGS if SITINGS[key] == siting), "mpeg2")
    return name + "alpha" * (name == "444" and layout.has_alpha)


def _losses(first: Frame, header: Header) -> list[str]:
    losses, options = [], []
    alpha, coding = alpha_of(first), first.coding
    is_clear = alpha is not None and alpha.min() < 2**coding.bits - 1
    if is_clear and not header.layout.has_alpha:
        losses.append("transparency is dropped")
    assumed = ColourTags(range=ColorRange.MPEG).coding(header.layout, header.shape)
    is_colour = header.layout.family == "yuv"
    if is_colour and coding.luma_weights not in (None, assumed.luma_weights):
        red, _ = coding.luma_weights or (0, 0)
        options.append(f"-colorspace {_FFMPEG_MATRICES.get(red, 'smpte170m')}")
    if transfer := _FFMPEG_TRANSFERS.get(coding.transfer):
        options.append(f"-color_trc {transfer} -color_primaries bt2020")
    if options:
        losses.append(
            "YUV4MPEG has no tags for this video's colours: "
            f"give the next ffmpeg {' '.join(options)}"
        )
    return losses
