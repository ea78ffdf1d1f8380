"""One task for each shot, in a stack whose pictures are visited in any order."""

import math
import threading
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache

from unmurk.correction.motion import Sketch, Tracker, sketch
from unmurk.correction.samples import to_device
from unmurk.correction.surfaces import FrameSurface, PictureSurface
from unmurk.engine.arrays import Device
from unmurk.engine.detection import chances_of
from unmurk.engine.devices import choose_device
from unmurk.engine.scenes import Scene
from unmurk.plugin.replay import Replay
from unmurk.plugin.sources import VideoStack
from unmurk.plugin.stack import Place, Stack
from unmurk.tasks import CONDITIONS, Condition

_REMEMBERED_SKETCHES = 256
_LARGEST_PICTURE = 50_000_000
_PLAUSIBLE, _SURE = 0.1, 0.8


class _Guess(NamedTuple):
    scene: Scene
    is_sure: bool


class Shots:
    """Remembers each picture's condition, and hands it on within a shot.

    An export asks the classifier once, where a shot begins. A viewer may land in the
    middle of a shot, so it takes the answer of the nearest picture that it has seen, if
    that is of the same shot by the export's own test. Where that leaves doubt, and
    there is time, it goes back to the start of the shot.
    """

    def __init__(self) -> None:
        self._guesses: dict[Place, _Guess] = {}
        self._seen: LRUCache[Place, Sketch] = LRUCache(_REMEMBERED_SKETCHES)
        self._opening: Scene | None = None
        self._replay = Replay()
        self._lock = threading.RLock()

    def condition(
        self, source: Stack, place: Place, device: Device, *, in_haste: bool = False
    ) -> Condition:
        scene, is_sure = self._guess(source, place, device)
        if is_sure or in_haste or not isinstance(source, VideoStack):
            return scene.condition
        found = self._replay.condition(source, place[0], choose_device(device))
        scene = replace(scene, condition=found or scene.condition)
        with self._lock:
            self._guesses[place] = _Guess(scene, is_sure=False)
        return scene.condition

    def _guess(self, source: Stack, place: Place, device: Device) -> _Guess:
        with self._lock:
            if place not in self._guesses:
                first = (0,) * len(place)
                if place != first:
                    self._guess(source, first, device)
                surface = _surface(source, place, device)
                picture = sketch(surface.guide)
                guess = self._continued(place, picture) or self._begun(surface, picture)
                self._opening = self._opening or guess.scene
                self._seen[place], self._guesses[place] = picture, guess
            return self._guesses[place]

    def _continued(self, place: Place, picture: Sketch) -> _Guess | None:
        if not self._seen:
            return None
        nearest = min(self._seen, key=lambda each: math.dist(each, place))
        tracker, guess = Tracker(), self._guesses[nearest]
        tracker.track(self._seen[nearest])
        is_cut = tracker.track(picture) is None
        return None if is_cut or guess.scene.has_ended(picture) else guess

    def _begun(self, surface: PictureSurface | FrameSurface, picture: Sketch) -> _Guess:
        chances, opening = chances_of(surface), self._opening
        scene = Scene.of(CONDITIONS[int(chances.argmax())], picture)
        if opening is None or isinstance(surface, PictureSurface):
            return _Guess(scene, is_sure=True)
        # Most videos are one shot, however far the camera has moved since it began.
        chance = float(chances[CONDITIONS.index(opening.condition)])
        is_like_opening = chance > _PLAUSIBLE and not opening.has_ended(picture)
        return _Guess(opening if is_like_opening else scene, chance > _SURE)


_shots: WeakKeyDictionary[Stack, Shots] = WeakKeyDictionary()


def shots_of(source: Stack) -> Shots:
    """Return what is known of a source's shots, which outlasts a change of settings."""
    return _shots.setdefault(source, Shots())


def _surface(
    source: Stack, place: Place, device: Device
) -> PictureSurface | FrameSurface:
    chosen = choose_device(device)
    if isinstance(source, VideoStack):
        return FrameSurface(source.frame(place), chosen)
    picture = source.picture(place, source.shrink_for(_LARGEST_PICTURE))
    return PictureSurface(to_device(np.atleast_3d(picture), chosen), source.white_level)
