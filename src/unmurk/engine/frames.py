"""Correcting a stream of video frames, on all cores and in order."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

from torch import Tensor

from unmurk.correction.field import Correction
from unmurk.correction.motion import Sketch, Tracker, sketch
from unmurk.correction.steady import Steadier, effect_of, nudged
from unmurk.correction.surfaces import FrameSurface
from unmurk.correction.workers import in_order, worker_count
from unmurk.engine.arrays import Device
from unmurk.engine.dehazing import haze_correction
from unmurk.engine.devices import choose_device
from unmurk.engine.loading import AnyPath
from unmurk.frames import Frame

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

    def analyse(frame: Frame) -> Analysis:
        surface = FrameSurface(frame, chosen)
        guide = surface.guide
        correction = haze_correction(guide, weights)
        return Analysis(
            surface, correction, sketch(guide), effect_of(correction, guide)
        )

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


class Steadiness:
    """What dehazing a video remembers from one frame to the next."""

    def __init__(self) -> None:
        self._tracker, self._steadier = Tracker(), Steadier()

    def nudge(self, guide: Tensor, correction: Correction, seconds: float) -> Sketch:
        motion = self._tracker.track(sketch(guide))
        return self._steadier.nudge(effect_of(correction, guide), motion, seconds)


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
            guide, seconds = each.surface.guide, each.surface.frame.seconds
            nudge = steadiness.nudge(guide, each.correction, seconds)
            yield partial(finish, each.surface, each.correction, nudge, strength)

    return correct_frames(frames, plan, device, weights) if strength else iter(frames)
