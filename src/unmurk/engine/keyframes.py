"""Restoring video with DRM-IR: carried from keyframes, or on every frame."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch

from unmurk.correction.field import Correction
from unmurk.correction.motion import Motion, Sketch, Tracker, sketch
from unmurk.correction.resample import resize, shrink, size_of
from unmurk.correction.samples import empty_like, to_device, to_numpy
from unmurk.correction.steady import Steadier, nudged
from unmurk.correction.steering import Steering
from unmurk.correction.surfaces import FrameSurface, PictureSurface
from unmurk.correction.workers import pool
from unmurk.engine.dehazing import haze_correction
from unmurk.engine.detection import condition_of, is_blank
from unmurk.engine.frames import Finish, Haze, correct_frames
from unmurk.engine.restoring import Restoration
from unmurk.engine.scenes import TaskFollower
from unmurk.engine.unfolding import Survey, restore_tiles
from unmurk.frames import Frame
from unmurk.media.rgb import to_rgb, with_rgb
from unmurk.tasks import Condition, Task

# The codec's keyframes are its sharpest, but all-intra video has nothing else, and some
# cameras write one a minute.
MIN_SPACING_SECONDS = 0.4
MAX_SPACING_SECONDS = 0.8
# Keyframes of one shot disagree a little, which faster blending would show as a pulse.
_BLEND_SECONDS = 1.2

# Called once, with the task and the seconds per frame, if DRM-IR takes every frame.
SlowNotice = Callable[[Task, float], None]


def restore_frames(
    frames: Iterable[Frame],
    job: Restoration,
    *,
    every_frame: bool = False,
    on_slow: SlowNotice = lambda _task, _seconds: None,
) -> Iterator[Frame]:
    """Restore the frames of a video, steadily."""
    if not job.strength:
        return iter(frames)
    director = _Director(job, every_frame, on_slow)
    return director.restore(frames)


def frame_restorer(
    job: Restoration, *, every_frame: bool = False
) -> Callable[[Frame], Frame]:
    """Return `restore_frames` for frames that come one at a time, as in a player."""
    director = _Director(job, every_frame, lambda _task, _seconds: None)
    return lambda frame: next(director.restore([frame]))


class _Analysis(NamedTuple):
    surface: FrameSurface
    picture: Sketch
    is_blank: bool
    haze: Haze | None


class _Director:
    """Decides, frame by frame and in order, what is done to each."""

    def __init__(
        self, job: Restoration, every_frame: bool, on_slow: SlowNotice
    ) -> None:
        self._job, self._every_frame = job, every_frame
        self._on_slow: SlowNotice | None = on_slow
        self._tracker, self._steadier = Tracker(), Steadier()
        self._tasks = TaskFollower()
        self._last_task: Condition = "clean"
        self._steering: tuple[Steering, Steering] | None = None
        self._last_seconds = self._keyframe_seconds = 0.0

    def restore(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        return correct_frames(frames, self._analyse, self._direct, self._job.device)

    def _analyse(self, surface: FrameSurface) -> _Analysis:
        """This runs a few frames ahead, so it can only guess at the task."""
        guide, likely = surface.guide, self._job.task or self._last_task
        is_wanted = likely == "haze" and not self._every_frame
        haze = Haze.of(guide, haze_correction) if is_wanted else None
        return _Analysis(surface, sketch(guide), is_blank(guide), haze)

    def _direct(self, analysis: _Analysis) -> Finish:
        surface, picture = analysis.surface, analysis.picture
        motion = self._tracker.track(picture)
        task: Condition
        task, weight = self._job.task or "clean", 1.0
        if analysis.is_blank:
            task = "clean"
            self._tasks.pass_blank()
        elif self._job.task is None:
            detect = partial(condition_of, surface)
            seconds, is_cut = surface.frame.seconds, motion is None
            task, weight = self._tasks.follow(picture, seconds, is_cut, detect)
        if task != self._last_task:
            motion, self._last_task = None, task
        strength = weight * self._job.strength
        if task == "clean":
            return lambda: surface.frame
        if self._every_frame or task == "rain":
            restored = self._restore_whole(surface, task, motion, strength)
            return lambda: restored
        return self._steered(analysis, task, motion, strength)

    def _steered(
        self, analysis: _Analysis, task: Task, motion: Motion | None, strength: float
    ) -> Finish:
        surface, frame = analysis.surface, analysis.surface.frame
        guide = surface.guide
        # The dehazer has never seen the night, and its errors would be amplified.
        dehazing: Callable[[], Correction] | None = None
        if task == "haze":
            correction, effect = analysis.haze or Haze.of(guide, haze_correction)
            nudge = self._steadier.nudge(effect, motion, frame.seconds)
            dehazing = partial(nudged, correction, guide, nudge)

        def fit() -> Steering:
            survey = self._job.survey(guide, task)
            plain = dehazing().apply(guide) if dehazing else guide
            plain = shrink(plain, size_of(survey.after))
            floor = 0.002 + 0.3 * float(survey.before.mean())
            return Steering.fit(plain, survey.after, floor)

        def fitted() -> Steering:
            self._keyframe_seconds = frame.seconds
            # Torch's own threads would spin, waiting for cores that the codecs hold.
            return pool().submit(fit).result() if guide.is_cpu else fit()

        if motion is None or self._steering is None:
            steering = goal = fitted()
        else:
            steering, goal = (each.moved(motion) for each in self._steering)
            spacing = MIN_SPACING_SECONDS if frame.is_keyframe else MAX_SPACING_SECONDS
            if frame.seconds - self._keyframe_seconds >= spacing:
                goal = fitted()
            elapsed = max(frame.seconds - self._last_seconds, 0)
            steering = steering.towards(goal, -math.expm1(-elapsed / _BLEND_SECONDS))
        self._steering, self._last_seconds = (steering, goal), frame.seconds

        def finish() -> Frame:
            steered = steering.steer(dehazing() if dehazing else None, guide)
            return surface.corrected(steered.scaled(strength))

        return finish

    def _restore_whole(
        self, surface: FrameSurface, task: Task, motion: Motion | None, strength: float
    ) -> Frame:
        survey = self._steadied(
            self._job.survey(surface.guide, task), motion, surface.frame
        )
        started = perf_counter()
        frame = surface.frame
        samples = to_rgb(frame)[..., :3]
        white = np.iinfo(samples.dtype).max
        picture = PictureSurface(to_device(samples, surface.guide.device), white)
        out = empty_like(picture.samples)
        restore_tiles(survey, picture, out, strength, frame.coding.transfer)
        restored = with_rgb(frame, to_numpy(out))
        if self._on_slow:
            self._on_slow(task, perf_counter() - started)
            self._on_slow = None
        return restored

    def _steadied(self, survey: Survey, motion: Motion | None, frame: Frame) -> Survey:
        effect = sketch(survey.after - survey.before)
        nudge = self._steadier.nudge(effect, motion, frame.seconds)
        planes = torch.from_numpy(nudge).permute(2, 0, 1)[None].to(survey.before)
        shift = survey.transmission * resize(planes, size_of(survey.before))
        return replace(survey, degradation=survey.degradation - shift)
