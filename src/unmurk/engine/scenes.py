"""Which task each frame of a video gets."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unmurk.correction.motion import Sketch
from unmurk.tasks import Condition

_CHANGEOVER_SECONDS = 0.4
# The relative change of brightness in a second that makes a fade.
_FADE_RATE = 0.3
_DIM = 0.1


@dataclass(frozen=True)
class Scene:
    """A shot, for as long as its light stays about the same. It has one task."""

    condition: Condition
    light: Sketch

    @classmethod
    def of(cls, condition: Condition, picture: Sketch) -> "Scene":
        return cls(condition, _light(picture))

    def has_ended(self, picture: Sketch) -> bool:
        """A fade from black, or a flight into fog, changes the scene with no cut."""
        return bool(np.abs(np.log(_light(picture) / self.light)).max() > math.log(2))


def _light(picture: Sketch) -> Sketch:
    return np.array([picture.mean(), picture.std()], np.float32) + np.float32(0.01)


class TaskFollower:
    """Switches tasks at a cut. Within a shot, one fades out and the next fades in."""

    def __init__(self) -> None:
        self._scene: Scene | None = None
        self._task: Condition = "clean"
        self._weight = 1.0
        self._brightness: float | None = None
        self._seconds = 0.0
        self._follows_blank = False

    def pass_blank(self) -> None:
        """Take a blank frame, which ends the scene."""
        self._scene, self._task, self._follows_blank = None, "clean", True

    def follow(
        self,
        picture: Sketch,
        seconds: float,
        is_cut: bool,
        detect: Callable[[], Condition],
    ) -> tuple[Condition, float]:
        """Take the next frame, and return its task and how much of it to apply."""
        earlier, brightness = self._brightness, float(picture.mean())
        elapsed = max(seconds - self._seconds, 1 / 240)
        self._brightness, self._seconds = brightness, seconds
        follows_blank, self._follows_blank = self._follows_blank, False
        if follows_blank and brightness < _DIM:
            # Night, or the start of a fade from black? The next frames will tell.
            return "clean", 1.0
        if follows_blank or is_cut or earlier is None:
            self._scene = Scene.of(detect(), picture)
            self._task, self._weight = self._scene.condition, 1.0
        elif abs(brightness - earlier) <= _FADE_RATE * elapsed * brightness and (
            self._scene is None or self._scene.has_ended(picture)
        ):
            self._scene = Scene.of(detect(), picture)

        wanted = self._scene.condition if self._scene else "clean"
        step = elapsed / _CHANGEOVER_SECONDS
        if wanted == self._task:
            self._weight = min(1, self._weight + step)
        elif self._task == "clean" or self._weight <= step:
            self._task, self._weight = wanted, 0.0
        else:
            self._weight -= step
        return self._task, self._weight
