"""Correcting a stream of video frames, on all cores and in order."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import torch

from unmurk.correction.field import Correction
from unmurk.correction.motion import Sketch, sketch
from unmurk.correction.steady import Steadiness, effect_of, nudged
from unmurk.correction.surfaces import FrameSurface
from unmurk.correction.workers import in_order, worker_count
from unmurk.engine.arrays import Device
from unmurk.engine.dehazing import haze_correction
from unmurk.engine.devices import choose_device
from unmurk.engine.gpu_frames import dehaze_in_lanes, until_memory_runs_out
from unmurk.engine.loading import AnyPath, loaded
from unmurk.engine.recording import suits_lanes
from unmurk.frames import Frame
from unmurk.models.pyramid import PyramidNet

_BYTES_AHEAD = 128 * 2**20


@dataclass(frozen=True)
class Analysis:
    """A frame, and what the pyramid network would do to it alone."""

    surface: FrameSurface
    correction: Correction
    picture: Sketch
    effect: Sketch


Finish = Callable[[], Frame]
Plan = Callable[[Iterator[Analysis]], Iterator[Finish]]


def correct_frames(
    frames: Iterable[Frame], plan: Plan, device: Device, weights: AnyPath | None
) -> Iterator[Frame]:
    """Analyse frames in parallel, let `plan` see them in order, finish in parallel."""
    chosen = choose_device(device)
    process = partial(_correct_on, plan=plan, weights=weights)
    if chosen.type == "cpu":
        return process(frames, chosen)
    return until_memory_runs_out(
        partial(process, chosen=chosen),
        partial(process, chosen=torch.device("cpu")),
        frames,
    )


def _correct_on(
    frames: Iterable[Frame], chosen: torch.device, plan: Plan, weights: AnyPath | None
) -> Iterator[Frame]:
    def analyse(frame: Frame) -> Analysis:
        surface = FrameSurface(frame, chosen)
        guide = surface.guide
        correction = haze_correction(guide, weights)
        return Analysis(
            surface, correction, sketch(guide), effect_of(correction, guide)
        )

    if chosen.type == "mps":
        # Torch cannot use Apple's GPUs from two threads at once.
        yield from (finish() for finish in plan(map(analyse, frames)))
        return
    frames = iter(frames)
    first = next(frames, None)
    if first is None:
        return
    frame_bytes = sum(plane.nbytes for plane in first.planes)
    ahead = max(1, min(worker_count(), _BYTES_AHEAD // frame_bytes))
    analyses = in_order(analyse, chain([first], frames), ahead)
    yield from in_order(lambda finish: finish(), plan(analyses), ahead)


def finish(
    surface: FrameSurface, correction: Correction, nudge: Sketch, strength: float
) -> Frame:
    return surface.corrected(nudged(correction, surface.guide, nudge).scaled(strength))


def dehaze_frames(
    frames: Iterable[Frame],
    *,
    strength: float = 1.0,
    device: Device = "auto",
    weights: AnyPath | None = None,
) -> Iterator[Frame]:
    """Dehaze the frames of a video, steadily."""

    def plan(analyses: Iterator[Analysis]) -> Iterator[Finish]:
        steadiness = Steadiness()
        for each in analyses:
            seconds = each.surface.frame.seconds
            nudge = steadiness.follow(each.picture, each.effect, seconds)
            yield partial(finish, each.surface, each.correction, nudge, strength)

    def plainly(frames: Iterable[Frame]) -> Iterator[Frame]:
        return correct_frames(frames, plan, chosen, weights)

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
    if chosen.type == "cuda":
        return until_memory_runs_out(fastest, plainly, frames)
    return plainly(frames)
