"""One task for each shot, in a stack whose pictures are visited in any order."""

import math
import threading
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
from unmurk.plugin.sources import VideoStack
from unmurk.plugin.stack import Place, Stack
from unmurk.tasks import CONDITIONS, Condition

_REMEMBERED_SKETCHES = 256
_LARGEST_PICTURE = 50_000_000
_PLAUSIBLE = 0.1


class Shots:
    """Remembers each picture's condition, and hands it on within a shot.

    An export asks the classifier once, where a shot begins. A viewer may land in the
    middle of a shot, so it takes the answer of the nearest picture that it has seen, if
    that is of the same shot by the export's own test.
    """

    def __init__(self) -> None:
        self._conditions: dict[Place, Condition] = {}
        self._seen: LRUCache[Place, tuple[Sketch, Scene]]
        self._seen = LRUCache(_REMEMBERED_SKETCHES)
        self._opening: Scene | None = None
        self._lock = threading.RLock()

    def condition(self, source: Stack, place: Place, device: Device) -> Condition:
        with self._lock:
            if place not in self._conditions:
                first = (0,) * len(place)
                if place != first:
                    self.condition(source, first, device)
                surface = _surface(source, place, device)
                picture = sketch(surface.guide)
                scene = self._continued(place, picture) or self._begun(surface, picture)
                self._opening = self._opening or scene
                self._seen[place] = picture, scene
                self._conditions[place] = scene.condition
            return self._conditions[place]

    def _continued(self, place: Place, picture: Sketch) -> Scene | None:
        if not self._seen:
            return None
        earlier, scene = self._seen[min(self._seen, key=lambda p: math.dist(p, place))]
        tracker = Tracker()
        tracker.track(earlier)
        is_cut = tracker.track(picture) is None
        return None if is_cut or scene.has_ended(picture) else scene

    def _begun(self, surface: PictureSurface | FrameSurface, picture: Sketch) -> Scene:
        chances, opening = chances_of(surface), self._opening
        # Most videos are one shot, however far the camera has moved since it began.
        if (
            opening
            and isinstance(surface, FrameSurface)
            and not opening.has_ended(picture)
            and chances[CONDITIONS.index(opening.condition)] > _PLAUSIBLE
        ):
            return opening
        return Scene.of(CONDITIONS[int(chances.argmax())], picture)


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
