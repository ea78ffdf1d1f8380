"""The task that an export gives a frame, found by going through its shot."""

import threading
from functools import partial

import torch

from unmurk.correction.motion import Tracker, sketch
from unmurk.correction.surfaces import FrameSurface
from unmurk.engine.detection import condition_of, is_blank
from unmurk.engine.interrupts import checkpoint
from unmurk.engine.scenes import TaskFollower
from unmurk.plugin.sources import VideoStack
from unmurk.tasks import Condition

# How far back to look for the start of a shot. Either takes a few seconds to decode.
_MOST_FRAMES, _MOST_PIXELS = 1200, 600 * 1920 * 1080
_FIRST_REACH = 32


class Replay:
    def __init__(self) -> None:
        #: None for the frames whose shot began too long before.
        self._found: dict[int, Condition | None] = {}
        self._lock = threading.Lock()
        self._start_at(0)

    def condition(
        self, source: VideoStack, number: int, device: torch.device
    ) -> Condition | None:
        """Return the frame's task, or None if the start of its shot is out of reach."""
        most = min(_MOST_FRAMES, _MOST_PIXELS // (source.height * source.width))
        with self._lock:
            if number in self._found:
                return self._found[number]
            is_near = 0 <= number - self._next <= _FIRST_REACH
            if is_near and (self._has_start or self._next - 1 in self._found):
                self._play_to(number, source, device)
            else:
                for reach in (_FIRST_REACH, most // 4, most):
                    self._start_at(max(0, number - reach))
                    self._play_to(number, source, device)
                    if self._has_start:
                        break
            if not self._has_start:
                # Stepping back must not start the same search again at every frame.
                for each in range(number - _FIRST_REACH, number + 1):
                    self._found.setdefault(each, None)
            return self._found[number]

    def _start_at(self, number: int) -> None:
        self._tracker, self._tasks = Tracker(), TaskFollower()
        self._first = self._next = number
        self._has_start = number == 0

    def _play_to(self, last: int, source: VideoStack, device: torch.device) -> None:
        for number in range(self._next, last + 1):
            checkpoint()
            surface = FrameSurface(source.frame((number,)), device)
            picture = sketch(surface.guide)
            is_cut = self._tracker.track(picture) is None and number > self._first
            self._has_start |= is_cut
            task: Condition = "clean"
            if is_blank(surface.guide):
                self._tasks.pass_blank()
            elif self._has_start:
                detect = partial(condition_of, surface)
                task, _ = self._tasks.follow(
                    picture, surface.frame.seconds, is_cut, detect
                )
            if self._has_start:
                self._found[number] = task
            self._next = number + 1
