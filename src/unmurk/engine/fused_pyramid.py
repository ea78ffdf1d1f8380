"""`PyramidNet.forward`'s correction for one guide, run on the CPU by one kernel.

models/pyramid.py and models/scattering.py explain the formulas.
"""

import threading
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from unmurk.correction.field import Correction
from unmurk.correction.recycling import recycled
from unmurk.correction.resample import Size, halved, size_of
from unmurk.correction.stretching import (
    Floats,
    aligned_zeros,
    column_taps,
    enlarged,
    halved_row,
    padded,
    row_taps,
    taps_at,
)
from unmurk.correction.teams import Team, as_team, shared_range
from unmurk.correction.vectors import (
    LANES,
    exp,
    inlined,
    interleaved,
    kernel,
    lerp,
    load,
    log,
    maximum,
    minimum,
    part,
    sigmoid,
    store,
)
from unmurk.engine.fused_tiles import HAS_FAST_BFLOAT16
from unmurk.engine.fused_unet import FusedUNet, Plan, run_unet, write_input
from unmurk.models.pyramid import PyramidNet
from unmurk.models.scattering import USUAL_AIRLIGHT

# The blur reflects at the borders, which takes this many pixels.
SMALLEST_SIDE = 3
# More threads would spend longer meeting after each layer than working on it.
_LARGEST_TEAM = 6

# The planes at the base's size. The first three are the base itself.
_EXPOSURE, _GREY, _EDGES, _RESTORED_GREY, _LOG_GAIN, _RESTORED = range(3, 9)
_PLANES = _RESTORED + 3


class _Workspace(NamedTuple):
    """Memory for one call at a time. Taps are named for their old and new width."""

    base_height: int
    base_width: int
    planes: Floats
    coarse_width: int
    coarse: Floats
    # Two rows for each of the base's, as wide as the guide.
    lines: Floats
    band: Floats
    guide_to_base: Floats
    base_to_coarse: Floats
    coarse_to_base: Floats
    base_to_guide: Floats
    coarse_to_guide: Floats


class FusedPyramid:
    """It may be called from several threads at once."""

    def __init__(
        self, model: PyramidNet, in_bfloat16: bool = HAS_FAST_BFLOAT16
    ) -> None:
        self._base_net = FusedUNet(model.base_net.unet, in_bfloat16)
        # Too small for bfloat16 to pay.
        self._attention_net = FusedUNet(model.attention_net, in_bfloat16=False)
        self._own = threading.local()

    def __call__(self, guide: Tensor) -> Correction:
        size = size_of(guide)
        if getattr(self._own, "size", None) != size:
            plans = self._base_net.plan(halved(size)), self._attention_net.plan(size)
            self._own.memory, self._own.size = (_workspace(size), *plans), size
        planes = guide.contiguous().numpy()[0]
        memory: tuple[_Workspace, Plan, Plan] = self._own.memory
        fields = recycled((1, 4, *size), np.float32)
        as_team(lambda team: _forward(planes, *memory, fields[0], team), _LARGEST_TEAM)
        return Correction(*map(torch.from_numpy, (fields[:, :1], fields[:, 1:])))


def _workspace(guide: Size) -> _Workspace:
    base = halved(guide)
    coarse = halved(base)
    return _Workspace(
        *base,
        aligned_zeros((_PLANES, base[0], padded(base[1]))),
        coarse[1],
        aligned_zeros((4, coarse[0], padded(coarse[1]))),
        aligned_zeros((2 * base[0], padded(guide[1]) + LANES)),
        aligned_zeros((guide[0], padded(guide[1]))),
        column_taps(guide[1], base[1]),
        column_taps(base[1], coarse[1]),
        column_taps(coarse[1], base[1]),
        column_taps(base[1], guide[1]),
        column_taps(coarse[1], guide[1]),
    )


@kernel
def _forward(
    guide: Floats,
    work: _Workspace,
    base_net: Plan,
    attention_net: Plan,
    fields: Floats,
    team: Team,
) -> None:
    _reduce(guide, work, team)
    _halve_tones(work, team)
    _show_base(work, base_net, team)
    run_unet(base_net, team)
    _restore_base(base_net.output, work, team)
    _show_band(guide, work, attention_net, team)
    run_unet(attention_net, team)
    _attend(attention_net.output, work, fields, team)


@inlined
def _binomial(first: Any, second: Any, middle: Any, fourth: Any, fifth: Any) -> Any:
    return (first + fifth) * (1 / 16) + (second + fourth) * (4 / 16) + middle * (6 / 16)


@inlined
def _reflected(index: int, length: int) -> int:
    return min(abs(index), max(2 * length - 2 - index, 0))


@inlined
def _mean(red: Any, green: Any, blue: Any) -> Any:
    return (red + green + blue) * (1 / 3)


@inlined
def _colours(planes: Floats, first: int, y: int, x: int, count: int) -> Any:
    return (
        load(planes, (first, y, x), count),
        load(planes, (first + 1, y, x), count),
        load(planes, (first + 2, y, x), count),
    )


@part
def _reduce(guide: Floats, work: _Workspace, team: Team) -> None:
    _, height, width = guide.shape
    planes, lines = work.planes, work.lines
    for y in shared_range(team, work.base_height):
        above, _, down = row_taps(y, height, work.base_height)
        rows = (
            _reflected(above - 2, height),
            _reflected(above - 1, height),
            above,
            _reflected(above + 1, height),
            _reflected(above + 2, height),
            _reflected(above + 3, height),
        )
        tall, blurred = lines[2 * y], lines[2 * y + 1]
        for plane in range(3):
            for x in range(0, width, LANES):
                a = load(guide, (plane, rows[0], x), width - x)
                b = load(guide, (plane, rows[1], x), width - x)
                c = load(guide, (plane, rows[2], x), width - x)
                d = load(guide, (plane, rows[3], x), width - x)
                e = load(guide, (plane, rows[4], x), width - x)
                f = load(guide, (plane, rows[5], x), width - x)
                both = lerp(_binomial(a, b, c, d, e), _binomial(b, c, d, e, f), down)
                store(tall, LANES + x, both)
            for beyond in (1, 2):
                tall[LANES - beyond] = tall[LANES + beyond]
                tall[LANES + width - 1 + beyond] = tall[LANES + width - 1 - beyond]
            for x in range(LANES, LANES + width, LANES):
                a, b, c = load(tall, x - 2), load(tall, x - 1), load(tall, x)
                d, e = load(tall, x + 1), load(tall, x + 2)
                store(blurred, x - LANES, _binomial(a, b, c, d, e))
            for x in range(0, work.base_width, LANES):
                column = taps_at(work.guide_to_base, x)
                store(planes, (plane, y, x), halved_row(lines, 2 * y + 1, column))
        for x in range(0, work.base_width, LANES):
            red, green, blue = _colours(planes, 0, y, x, LANES)
            grey = _mean(red, green, blue)
            store(planes, (_GREY, y, x), grey)
            store(planes, (_EXPOSURE, y, x), log(maximum(0, grey) + 0.01))


@part
def _halve_tones(work: _Workspace, team: Team) -> None:
    coarse = work.coarse
    for y in shared_range(team, coarse.shape[1]):
        above, below, down = row_taps(y, work.base_height, coarse.shape[1])
        for x in range(0, work.coarse_width, LANES):
            column = taps_at(work.base_to_coarse, x)
            for plane in range(4):
                rows = work.planes[plane]
                upper, lower = (
                    halved_row(rows, above, column),
                    halved_row(rows, below, column),
                )
                store(coarse, (plane, y, x), lerp(upper, lower, down))


@inlined
def _texture(detail: Any) -> Any:
    return 80 * detail / (1 + 40 * maximum(detail, 0 - detail))


@part
def _show_base(work: _Workspace, net: Plan, team: Team) -> None:
    planes, coarse = work.planes, work.coarse
    for y in shared_range(team, work.base_height):
        row = row_taps(y, coarse.shape[1], work.base_height)
        for x in range(0, work.base_width, LANES):
            column = taps_at(work.coarse_to_base, x)
            red, green, blue = _colours(planes, 0, y, x, LANES)
            exposure = load(planes, (_EXPOSURE, y, x))
            edges = exposure - enlarged(coarse, _EXPOSURE, row, column)
            store(planes, (_EDGES, y, x), edges)
            seen = (
                4 * red - 2,
                4 * green - 2,
                4 * blue - 2,
                4 * minimum(red, minimum(green, blue)) - 2,
                _texture(red - enlarged(coarse, 0, row, column)),
                _texture(green - enlarged(coarse, 1, row, column)),
                _texture(blue - enlarged(coarse, 2, row, column)),
                exposure + 1,
            )
            write_input(net, y, x, interleaved(seen))


@inlined
def _at_most_two(logits: Any) -> Any:
    return 2 / (1 + exp(minimum(6, logits)))


@part
def _restore_base(fields: Floats, work: _Workspace, team: Team) -> None:
    planes = work.planes
    for y in shared_range(team, work.base_height):
        row = row_taps(y, fields.shape[1], work.base_height)
        for x in range(0, work.base_width, LANES):
            column = taps_at(work.coarse_to_base, x)
            edges = load(planes, (_EDGES, y, x))
            haze_slope = enlarged(fields, 7, row, column) * edges
            dimming_slope = enlarged(fields, 8, row, column) * edges
            through = _at_most_two(enlarged(fields, 0, row, column) + haze_slope)
            mean_transmission = restored_grey = 0 * edges
            for colour in range(3):
                airlight = enlarged(fields, 1 + colour, row, column)
                dimming = enlarged(fields, 4 + colour, row, column)
                transmission = through * _at_most_two(dimming + dimming_slope)
                veil = (USUAL_AIRLIGHT + 0.25 * airlight) * (1 - through)
                restored = (load(planes, (colour, y, x)) - veil) / transmission
                store(planes, (_RESTORED + colour, y, x), restored)
                restored_grey = restored_grey + restored * (1 / 3)
                mean_transmission = mean_transmission + transmission * (1 / 3)
            store(planes, (_RESTORED_GREY, y, x), restored_grey)
            store(planes, (_LOG_GAIN, y, x), 0 - log(mean_transmission))


@part
def _show_band(guide: Floats, work: _Workspace, net: Plan, team: Team) -> None:
    _, height, width = guide.shape
    for y in shared_range(team, height):
        row = row_taps(y, work.base_height, height)
        for x in range(0, width, LANES):
            column = taps_at(work.base_to_guide, x)
            red, green, blue = _colours(guide, 0, y, x, width - x)
            before = enlarged(work.planes, _GREY, row, column)
            after = enlarged(work.planes, _RESTORED_GREY, row, column)
            band = sigmoid(32 * (_mean(red, green, blue) - before)) - 0.5
            store(work.band, (y, x), band)
            seen = 4 * band, 4 * before - 2, 4 * after - 2
            write_input(net, y, x, interleaved(seen))


@part
def _attend(opinion: Floats, work: _Workspace, fields: Floats, team: Team) -> None:
    _, height, width = fields.shape
    planes = work.planes
    for y in shared_range(team, height):
        row = row_taps(y, work.base_height, height)
        coarse_row = row_taps(y, opinion.shape[1], height)
        for x in range(0, width, LANES):
            column = taps_at(work.base_to_guide, x)
            coarse_column = taps_at(work.coarse_to_guide, x)
            level = enlarged(opinion, 0, coarse_row, coarse_column)
            slope = enlarged(opinion, 1, coarse_row, coarse_column)
            share = 2 * sigmoid(level + slope * load(work.band, (y, x)))
            gain = exp(enlarged(planes, _LOG_GAIN, row, column) * share)
            store(fields, (0, y, x), gain, width - x)
            for colour in range(3):
                before = enlarged(planes, colour, row, column)
                after = enlarged(planes, _RESTORED + colour, row, column)
                store(fields, (1 + colour, y, x), after - gain * before, width - x)
