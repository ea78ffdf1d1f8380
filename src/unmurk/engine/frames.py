"""Correcting a stream of video frames, on all cores and in order."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from unmurk.correction.field import Correction
from unmurk.correction.motion import Sketch, sketch
from unmurk.correction.steady import Steadiness, effect_of, nudged
from unmurk.correction.surfaces import FrameSurface
from unmurk.correction.workers import in_order, worker_count
from unmurk.engine.arrays import Device
from unmurk.engine.dehazing import Corrector, haze_corrector
from unmurk.engine.devices import choose_device
from unmurk.engine.fallback import until_gpu_fails
from unmurk.engine.gpu_frames import dehaze_in_lanes
from unmurk.engine.loading import AnyPath, loaded
from unmurk.engine.recording import suits_lanes
from unmurk.frames import Frame
from unmurk.models.pyramid import PyramidNet

_BYTES_AHEAD = 128 * 2**20


A = TypeVar("A")
Finish = Callable[[], Frame]


class Haze(NamedTuple):
    """What the pyramid network would do to a frame alone."""

    correction: Correction
    effect: Sketch

    @classmethod
    def of(cls, guide: Tensor, corrector: Corrector) -> "Haze":
        correction = corrector(guide)
        return cls(correction, effect_of(correction, guide))


def correct_frames(
    frames: Iterable[Frame],
    analyse: Callable[[FrameSurface], A],
    direct: Callable[[A], Finish],
    device: Device,
) -> Iterator[Frame]:
    """Analyse frames in parallel, `direct` them in order, finish them in parallel."""
    chosen = choose_device(device)
    process = partial(_correct_on, analyse=analyse, direct=direct)
    if chosen.type == "cpu":
        return process(frames, chosen)
    return until_gpu_fails(
        partial(process, chosen=chosen),
        partial(process, chosen=torch.device("cpu")),
        frames,
    )


def _correct_on(
    frames: Iterable[Frame],
    chosen: torch.device,
    analyse: Callable[[FrameSurface], A],
    direct: Callable[[A], Finish],
) -> Iterator[Frame]:
    def analysed(frame: Frame) -> A:
        return analyse(FrameSurface(frame, chosen))

    if chosen.type == "mps":
        # Torch cannot use Apple's GPUs from two threads at once.
        yield from (direct(analysed(frame))() for frame in frames)
        return
    frames = iter(frames)
    first = next(frames, None)
    if first is None:
        return
    frame_bytes = sum(plane.nbytes for plane in first.planes)
    ahead = max(1, min(worker_count(), _BYTES_AHEAD // frame_bytes))
    analyses = in_order(analysed, chain([first], frames), ahead)
    yield from in_order(lambda finish: finish(), map(direct, analyses), ahead)


def dehaze_frames(
    frames: Iterable[Frame],
    *,
    strength: float = 1.0,
    device: Device = "auto",
    weights: AnyPath | None = None,
) -> Iterator[Frame]:
    """Dehaze the frames of a video, steadily."""

    def analyse(surface: FrameSurface) -> tuple[FrameSurface, Sketch, Haze]:
        return surface, sketch(surface.guide), Haze.of(surface.guide, corrector)

    def plainly(frames: Iterable[Frame]) -> Iterator[Frame]:
        steadiness = Steadiness()

        def direct(analysis: tuple[FrameSurface, Sketch, Haze]) -> Finish:
            surface, picture, (correction, effect) = analysis
            nudge = steadiness.follow(picture, effect, surface.frame.seconds)
            return lambda: surface.corrected(
                nudged(correction, surface.guide, nudge).scaled(strength)
            )

        return correct_frames(frames, analyse, direct, chosen)

    def fastest(frames: Iterator[Frame]) -> Iterator[Frame]:
        first = next(frames, None)
        if first is None:
            return iter(())
        frames = chain([first], frames)
        if not suits_lanes(chosen, first.planes[0]):
            return plainly(frames)
        model = loaded(PyramidNet, weights, chosen)
        return dehaze_in_lanes(frames, model, strength, chosen)

    chosen = choose_device(device)
    if not strength:
        return iter(frames)
    corrector = haze_corrector(weights, chosen)
    if chosen.type == "cuda":
        return until_gpu_fails(fastest, plainly, frames)
    return plainly(frames)
