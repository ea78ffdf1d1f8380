"""A `UNet` without norms or hints, run on the CPU by one kernel.

On a picture as small as the guide, torch spends more time between convolutions than in
them. Here the layers become a list of steps over one block of memory. Features are
channels-last, with a border of zeros, so a convolution reads them where they lie.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import nn

from unmurk.correction.resample import Size
from unmurk.correction.stretching import Floats, aligned_zeros, padded, row_taps
from unmurk.correction.teams import Team, shared_range
from unmurk.correction.vectors import (
    inlined,
    lerp,
    loader,
    maximum,
    part,
    sigmoid,
    store,
)
from unmurk.engine.fused_tiles import (
    PIXELS,
    SLAB,
    packed,
    packed_slabs,
    tile_places,
    tile_sums,
    unpacked,
)
from unmurk.models.blocks import UNet

Memory = NDArray[np.float32] | NDArray[np.uint16]

_load = loader(SLAB)
_LINEAR, _RELU, _RESIDUAL, _HEAD, _POOL, _STEER, _MERGE = range(7)


class Map(NamedTuple):
    """Where features lie in the memory."""

    start: int
    pitch: int
    height: int
    width: int
    channels: int


@dataclass(frozen=True)
class _Filter:
    start: int
    side: int
    stride: int
    outputs: int


class Plan(NamedTuple):
    """What `run_unet` needs, for one size of input and one call at a time."""

    steps: NDArray[np.int64]
    weights: Floats
    memory: Memory
    # (C, h, padded w), as `UNet.forward` gives it.
    output: Floats


class FusedUNet:
    def __init__(self, unet: UNet, in_bfloat16: bool) -> None:
        self._unet, self._in_bfloat16 = unet, in_bfloat16
        self._filters: dict[nn.Module, _Filter] = {}
        self._first: Any = unet.get_submodule("encoder.0.convs.0")
        layers, start = [], 0
        for layer in unet.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                slabs = self._packed(layer)
                side = stride = 1
                if isinstance(layer, nn.Conv2d):
                    side, stride = layer.kernel_size[0], layer.stride[0]
                self._filters[layer] = _Filter(start, side, stride, len(slabs) * SLAB)
                layers.append(slabs.ravel())
                start += slabs.size
        self._weights = np.concatenate(layers, out=aligned_zeros((start,)))

    def _packed(self, layer: nn.Conv2d | nn.Linear) -> Floats:
        """Put weights in reading order, and fill the last slabs with zeros."""
        weight, bias = (each.numpy(force=True) for each in layer.parameters())
        halves = 2 if self._unet.context and layer is self._unet.context.steer else 1
        outputs, inputs = len(weight) // halves, weight.shape[1]
        taps = weight.reshape(halves, outputs, inputs, -1).transpose(0, 1, 3, 2)
        spare_outputs = (0, 0), (0, -outputs % SLAB)
        spare_inputs = 0 if layer is self._first else -inputs % SLAB
        taps = np.pad(taps, (*spare_outputs, (0, 0), (0, spare_inputs)))
        bias = np.pad(bias.reshape(halves, outputs), spare_outputs)
        rows = taps.reshape(bias.size, math.isqrt(taps.shape[2]), -1)
        return packed_slabs(bias.ravel(), rows, self._in_bfloat16)

    def plan(self, size: Size) -> Plan:
        unet, planner = self._unet, _Planner(self._filters)
        features = planner.new(size, self._first.in_channels, self._first.padding[0])
        skips = []
        for block in unet.encoder:
            features = planner.block(block, features)
            skips.append(features)
        features = skips.pop()
        if unet.context is not None:
            means = planner.add(_POOL, features, (1, 1), features.channels)
            summary = planner.convolve(_RELU, unet.context.summarise, means)
            steer = planner.convolve(_LINEAR, unet.context.steer, summary)
            features = planner.combine(_STEER, features, steer)
        for narrow, block in zip(unet.narrow, unet.decoder, strict=True):
            coarse = planner.convolve(_LINEAR, narrow, features)
            features = planner.block(
                block, planner.combine(_MERGE, skips.pop(), coarse)
            )
        planner.convolve(_HEAD, unet.head, features)
        shape = unet.head.out_channels, features.height, padded(features.width)
        return Plan(
            np.array(planner.steps, np.int64),
            self._weights,
            aligned_zeros(
                (planner.used,), np.uint16 if self._in_bfloat16 else np.float32
            ),
            aligned_zeros(shape),
        )


class _Planner:
    """Lists the steps. Each is three rows: its source, its target, and the rest."""

    def __init__(self, filters: dict[nn.Module, _Filter]) -> None:
        self._filters = filters
        self.steps: list[tuple[tuple[int, ...], ...]] = []
        self.used = 0

    def new(self, size: Size, channels: int, border: int = 1) -> Map:
        pitch = (size[1] + 2 * border) * channels
        start = self.used + border * (pitch + channels)
        self.used += (size[0] + 2 * border) * pitch
        self.used += -self.used % SLAB
        return Map(start, pitch, *size, channels)

    def add(
        self, kind: int, source: Map, size: Size, channels: int, rest: Any = (0,) * 5
    ) -> Map:
        target = self.new(size, channels)
        self.steps.append(((kind, 0, 0, 0, 0), source, target, rest))
        return target

    def combine(self, kind: int, features: Map, other: Map) -> Map:
        size = features.height, features.width
        return self.add(kind, features, size, features.channels, other)

    def convolve(self, kind: int, layer: nn.Module, source: Map) -> Map:
        found = self._filters[layer]
        size = -(-source.height // found.stride), -(-source.width // found.stride)
        rest = found.start, found.side, found.stride, 0, 0
        return self.add(kind, source, size, found.outputs, rest)

    def block(self, block: nn.Module, features: Map) -> Map:
        for index, conv in enumerate(block.get_submodule("convs").children()):
            features = self.convolve(_RESIDUAL if index else _RELU, conv, features)
        return features


@inlined
def _map(steps: NDArray[np.int64], step: int, row: int) -> Map:
    found = steps[step, row]
    return Map(found[0], found[1], found[2], found[3], found[4])


@inlined
def _place(features: Map, y: int, x: int) -> int:
    return features.start + y * features.pitch + x * features.channels


@inlined
def _read(memory: Memory, place: int) -> Any:
    return unpacked(_load(memory, place))


@inlined
def _write(memory: Memory, place: int, features: Any) -> None:
    store(memory, place, packed(features, memory))


@inlined
def write_input(plan: Plan, y: int, x: int, pixels: Any) -> None:
    """Write `LANES` interleaved pixels of the input, or those that fit in the row."""
    features = _map(plan.steps, 0, 1)
    count = (features.width - x) * features.channels
    store(plan.memory, _place(features, y, x), packed(pixels, plan.memory), count)


@part
def run_unet(plan: Plan, team: Team) -> None:
    steps, memory = plan.steps, plan.memory
    for step in range(len(steps)):
        kind = steps[step, 0, 0]
        source, target = _map(steps, step, 1), _map(steps, step, 2)
        if kind == _POOL:
            _pool(memory, source, target, team)
        elif kind == _STEER:
            _steer(memory, source, _map(steps, step, 3), target, team)
        elif kind == _MERGE:
            _merge(memory, source, _map(steps, step, 3), target, team)
        else:
            _convolve(plan, kind, source, target, steps[step, 3], team)


@part
def _pool(memory: Memory, source: Map, target: Map, team: Team) -> None:
    for slab in shared_range(team, source.channels // SLAB):
        total = 0 * _read(memory, source.start)
        for y in range(source.height):
            for x in range(source.width):
                total = total + _read(memory, _place(source, y, x) + slab * SLAB)
        mean = total / (source.height * source.width)
        _write(memory, target.start + slab * SLAB, mean)


@part
def _steer(memory: Memory, source: Map, steer: Map, target: Map, team: Team) -> None:
    for slab in shared_range(team, source.channels // SLAB):
        at = slab * SLAB
        scale = 2 * sigmoid(2 * _read(memory, steer.start + at))  # 1 + tanh
        shift = _read(memory, steer.start + source.channels + at)
        for y in range(source.height):
            for x in range(source.width):
                features = _read(memory, _place(source, y, x) + at)
                _write(memory, _place(target, y, x) + at, features * scale + shift)


@part
def _merge(memory: Memory, skip: Map, coarse: Map, target: Map, team: Team) -> None:
    for y in shared_range(team, skip.height):
        above, below, down = row_taps(y, coarse.height, skip.height)
        for x in range(skip.width):
            left, right, across = row_taps(x, coarse.width, skip.width)
            for at in range(0, skip.channels, SLAB):
                upper = lerp(
                    _read(memory, _place(coarse, above, left) + at),
                    _read(memory, _place(coarse, above, right) + at),
                    across,
                )
                lower = lerp(
                    _read(memory, _place(coarse, below, left) + at),
                    _read(memory, _place(coarse, below, right) + at),
                    across,
                )
                total = _read(memory, _place(skip, y, x) + at) + lerp(
                    upper, lower, down
                )
                _write(memory, _place(target, y, x) + at, total)


@part
def _convolve(
    plan: Plan, kind: int, source: Map, target: Map, rest: Any, team: Team
) -> None:
    memory, weights, output = plan.memory, plan.weights, plan.output
    first_weight, side, stride = rest[0], rest[1], rest[2]
    words = -(-side * source.channels * memory.itemsize // 4)
    corner = side // 2 * (source.pitch + source.channels)
    pixels = target.height * target.width
    tiles = -(-pixels // PIXELS)
    reads, writes = tile_places(), tile_places()
    for item in shared_range(team, tiles * (target.channels // SLAB)):
        slab, tile = item // tiles, item % tiles
        y, x = tile * PIXELS // target.width, tile * PIXELS % target.width
        for pixel in range(PIXELS):
            reads[pixel] = _place(source, y * stride, x * stride)
            writes[pixel] = (
                y * output.shape[2] + x if kind == _HEAD else _place(target, y, x)
            )
            # The last tile repeats the last pixel.
            if tile * PIXELS + pixel + 1 < pixels:
                y, x = (y, x + 1) if x + 1 < target.width else (y + 1, 0)
        bias = first_weight + slab * SLAB * (1 + side * words)
        sums = tile_sums(
            memory, -corner, reads, weights, bias, side, source.pitch, words
        )
        at = slab * SLAB
        if kind == _HEAD:
            for pixel in range(PIXELS):
                for channel in range(min(SLAB, len(output) - at)):
                    output[at + channel, 0, writes[pixel]] = sums[
                        pixel * SLAB + channel
                    ]
            continue
        for pixel in range(PIXELS):
            features = _load(sums, pixel * SLAB)
            if kind != _LINEAR:
                features = maximum(0, features)
            if kind == _RESIDUAL:
                features = features + _read(memory, reads[pixel] + at)
            _write(memory, writes[pixel] + at, features)
