"""Move a Frame to another pixel format, size or orientation."""

from dataclasses import replace

import numpy as np
from av.video.reformatter import ColorRange

from unmurk.frames import Frame, Orientation
from unmurk.media.describe import ColourTags, Origin, alpha_of, origin_of
from unmurk.media.pixel_format import PixelFormat
from unmurk.media.rgb import rescale, resize_plane, to_rgb, with_rgb


def blank_frame(layout: PixelFormat, tags: ColourTags, shape: tuple[int, ...]) -> Frame:
    """Return an opaque frame for `with_rgb` to fill. Its planes take no memory."""
    peak = np.array(2**layout.bits - 1, layout.dtype)
    planes = tuple(np.broadcast_to(peak, size) for size in layout.plane_shapes(shape))
    alpha = planes[0] if layout.has_alpha else None
    return Frame(
        planes, tags.coding(layout, shape), origin=Origin(layout, tags, alpha=alpha)
    )


def tags_for(frame: Frame, layout: PixelFormat) -> ColourTags:
    """Return the tags that describe the frame once it is in another format."""
    origin = origin_of(frame)
    if layout.family == "gbr":
        return replace(origin.tags, matrix=0, range=ColorRange.JPEG)
    if origin.layout.family == "gbr":
        matrix = 1 if frame.coding.transfer == "sdr" else 9
        return replace(origin.tags, matrix=matrix, range=ColorRange.MPEG)
    tags = replace(origin.tags, matrix=origin.tags.matrix or 2)
    return replace(tags, range=ColorRange.JPEG) if frame.coding.full_range else tags


def recode(frame: Frame, like: Frame, shape: tuple[int, ...]) -> Frame:
    """Return the frame with the format and coding of `like`, and a stored shape."""
    origin, layout = origin_of(frame), origin_of(like).layout
    shapes = layout.plane_shapes(shape)
    is_same_format = origin.layout == layout and frame.coding == like.coding
    if is_same_format and [plane.shape for plane in frame.planes] == shapes:
        return frame
    blank = blank_frame(layout, origin_of(like).tags, shape)
    blank = replace(blank, coding=like.coding)
    is_same_meaning = (
        origin.layout.family == layout.family
        and replace(frame.coding, bits=layout.bits) == like.coding
    )
    if is_same_meaning:
        recoded = _resampled(frame, blank)
    else:
        size = None if frame.planes[0].shape == shape else shapes[0]
        stored = replace(frame, orientation=Orientation())
        recoded = with_rgb(blank, to_rgb(stored, size))
    origin = replace(
        origin, layout=layout, tags=origin_of(like).tags, alpha=alpha_of(recoded)
    )
    return replace(frame, planes=recoded.planes, coding=like.coding, origin=origin)


def turned_upright(frame: Frame) -> Frame:
    """Return the frame with its orientation carried out on the planes."""
    upright, origin = frame.orientation.upright, origin_of(frame)
    alpha = None if origin.alpha is None else upright(origin.alpha)
    return replace(
        frame,
        planes=tuple(upright(plane) for plane in frame.planes),
        orientation=Orientation(),
        origin=replace(origin, alpha=alpha),
    )


def _resampled(frame: Frame, blank: Frame) -> Frame:
    target = origin_of(blank)
    dtype, peak = target.layout.dtype, 2**target.layout.bits - 1
    full_gain = peak / (2**frame.coding.bits - 1)
    shift_gain = 2.0 ** (target.layout.bits - frame.coding.bits)
    # Chroma always shifts, so that its neutral value stays neutral.
    gains = [full_gain if frame.coding.full_range else shift_gain]
    gains += [full_gain if target.layout.family == "gbr" else shift_gain] * 2
    planes = tuple(
        rescale(resize_plane(plane, model.shape), gain, dtype, peak)
        for plane, model, gain in zip(frame.planes, blank.planes, gains, strict=False)
    )
    alpha = alpha_of(frame)
    if alpha is not None and target.alpha is not None:
        alpha = rescale(resize_plane(alpha, planes[0].shape), full_gain, dtype, peak)
        target = replace(target, alpha=alpha)
    return replace(blank, planes=planes, origin=target)
