"""Colour profiles, and the conversions that a file's format forces on its pixels."""

from dataclasses import replace
from typing import Any

import imagecodecs
import numpy as np

from unmurk.media.still_types import Still
from unmurk.pixels import Pixels


def profile_space(icc_profile: bytes) -> bytes:
    """Return what a profile describes: RGB, GRAY or CMYK; nothing if there is none."""
    return icc_profile[16:20].strip()


def cmyk_to_rgb(inks: Still) -> Still:
    """Convert inks to sRGB through their profile, or by subtraction without one."""
    cmyk, profile = inks.pixels[..., :4], inks.metadata.icc_profile
    if profile_space(profile) == b"CMYK":
        srgb = imagecodecs.cms_profile("srgb")
        rgb = imagecodecs.cms_transform(
            np.ascontiguousarray(cmyk),
            profile,
            srgb,
            colorspace="cmyk",
            outcolorspace="rgb",
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
            flags=imagecodecs.CMS.FLAGS.BLACKPOINTCOMPENSATION,
        )
    else:
        srgb = b""
        full = full_scale(cmyk.dtype)
        paper = (full - cmyk[..., 3:]) / np.float32(full)
        rgb = quantise((full - cmyk[..., :3]) * paper, full, cmyk.dtype)
    return replace(
        inks,
        pixels=np.concatenate([rgb, inks.pixels[..., 4:]], axis=-1),
        metadata=replace(inks.metadata, icc_profile=srgb),
    )


def full_scale(dtype: np.dtype[Any]) -> float:
    return 1 if dtype.kind == "f" else int(np.iinfo(dtype).max)


def quantise(pixels: Pixels, white: float | Pixels, dtype: np.dtype[Any]) -> Pixels:
    """Scale so that `white` becomes the dtype's full scale."""
    scaled: Pixels = np.multiply(pixels, full_scale(dtype) / white, dtype=np.float32)
    if dtype.kind != "f":
        np.nan_to_num(scaled, copy=False)
        np.clip(scaled, 0, full_scale(dtype), out=scaled)
        np.rint(scaled, out=scaled)
    return scaled.astype(dtype)


def over_white(pixels: Pixels) -> Pixels:
    """Show 8-bit pixels with alpha as on a white page, so hidden ones stay hidden."""
    cover = pixels[..., -1:] / np.float32(255)
    return quantise(255 - (255 - pixels[..., :-1]) * cover, 255, pixels.dtype)


def unpremultiply(pixels: Pixels) -> Pixels:
    colours, alpha = pixels[..., :-1], pixels[..., -1:]
    cover = np.where(alpha > 0, alpha, full_scale(pixels.dtype))
    return np.concatenate([quantise(colours, cover, pixels.dtype), alpha], axis=-1)
