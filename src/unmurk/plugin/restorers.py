"""Recipes carried out by the engine. Importing this module imports torch."""

import threading
from collections.abc import Callable
from dataclasses import replace

import torch

from unmurk.engine.arrays import map_pictures
from unmurk.engine.dehazing import dehaze
from unmurk.engine.frames import dehaze_frames
from unmurk.engine.keyframes import frame_restorer
from unmurk.engine.loading import loaded
from unmurk.engine.restoring import Restoration
from unmurk.frames import Frame
from unmurk.media.rgb import to_rgb
from unmurk.models.drmir.network import Drmir
from unmurk.models.pyramid import PyramidNet
from unmurk.models.weights import Model
from unmurk.pixels import Pixels
from unmurk.plugin.recipes import Recipe, Restore
from unmurk.plugin.shots import shots_of
from unmurk.plugin.sources import VideoStack
from unmurk.plugin.stack import Place, Stack
from unmurk.tasks import Condition

# A player that is late skips frames. Further than this is a jump.
_LONGEST_SKIP = 15


class DehazeRestorer:
    def __init__(self, source: Stack, recipe: Recipe) -> None:
        self._source, self._settings = source, recipe.settings()

    def picture(self, place: Place, shrink: int) -> Pixels:
        source = self._source
        if isinstance(source, VideoStack):
            frames = dehaze_frames([source.frame(place, shrink)], **self._settings)
            return to_rgb(next(frames))
        picture, white = source.picture(place, shrink), source.white_level
        result: Pixels = dehaze(picture, white_level=white, **self._settings)
        return result


class DrmirRestorer:
    def __init__(self, source: Stack, recipe: Restore) -> None:
        settings = recipe.settings()
        self._every_frame = settings.pop("frames") == "all"
        self._source, self._job = source, Restoration.of(**settings)
        self._playing = threading.Lock()
        self._run: tuple[int, Condition, Callable[[Frame], Frame]] | None = None

    def condition(self, place: Place, in_haste: bool = False) -> Condition:
        source, job = self._source, self._job
        return job.task or shots_of(source).condition(
            source, place, job.device, in_haste=in_haste
        )

    def picture(self, place: Place, shrink: int) -> Pixels:
        source = self._source
        condition = self.condition(place, shrink > 1) if self._job.strength else "clean"
        if condition == "clean":
            return source.picture(place, shrink)
        job = replace(self._job, task=condition)
        if not isinstance(source, VideoStack):
            picture = source.picture(place, shrink)
            result: Pixels = map_pictures(job, picture, source.white_level)
            return result
        frame = source.frame(place, shrink)
        restore = frame_restorer(job, every_frame=self._every_frame)
        if shrink == 1:
            return to_rgb(restore(frame))
        # Previews in a row go on from one another, as in an export, so that DRM-IR
        # runs on keyframes only and playback keeps up.
        with self._playing:
            if self._run:
                last, last_condition, running = self._run
                if 0 < place[0] - last <= _LONGEST_SKIP and condition == last_condition:
                    restore = running
            self._run = place[0], condition, restore
            return to_rgb(restore(frame))


Restorer = DehazeRestorer | DrmirRestorer


def model_of(recipe: Recipe) -> Model:
    kind: type[Model] = Drmir if isinstance(recipe, Restore) else PyramidNet
    return loaded(kind, recipe.weights, torch.device("cpu"))


def restorer_for(source: Stack, recipe: Recipe) -> Restorer:
    if isinstance(recipe, Restore):
        return DrmirRestorer(source, recipe)
    return DehazeRestorer(source, recipe)
