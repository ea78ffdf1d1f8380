"""What `dehaze` and `restore` do to a picture and to a video."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import unmurk
from unmurk.cli.bars import Report
from unmurk.errors import UnmurkError
from unmurk.frames import Frame
from unmurk.media.containers import CODECS, PRESETS
from unmurk.media.output import check_input
from unmurk.media.stills import Still
from unmurk.pixels import Pixels
from unmurk.settings import check_choice, check_strength
from unmurk.tasks import TASKS

if TYPE_CHECKING:
    from unmurk.media.encoders import Settings

Notify = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class Treatment(ABC):
    """A command's settings. Making one checks them, without loading torch."""

    strength: float
    device: str
    weights: Path | None
    white_level: float | None
    codec: str | None
    crf: int | None
    preset: str | None
    frame_range: range | None
    overwrite: bool

    def __post_init__(self) -> None:
        check_strength(self.strength)
        for path in self.side_inputs():
            check_input(path)
        if self.white_level is not None and not 0 < self.white_level < math.inf:
            raise UnmurkError(
                f"the white level must be above 0, not {self.white_level}"
            )
        if self.codec is not None:
            check_choice("codec", self.codec, CODECS)
        if self.preset is not None:
            check_choice("preset", self.preset, PRESETS)
        if (run := self.frame_range) is not None and not 0 <= run.start < run.stop:
            raise UnmurkError(
                f"--frame-range needs 0 <= START < STOP, not {run.start} {run.stop}"
            )

    def side_inputs(self) -> list[Path]:
        """Return the files that are read besides INPUT."""
        return [] if self.weights is None else [self.weights]

    def relocated(self, places: Mapping[Path, Path]) -> Self:
        """Return the same treatment, with its side inputs read from other paths."""
        return replace(self, weights=self.weights and places[self.weights])

    def encoding(self) -> "Settings":
        from unmurk.media.encoders import Settings  # Pictures need no PyAV.

        return Settings(self.codec, self.crf, self.preset)

    def rehearse(self) -> None:
        """Let a bad device or weights file fail once, not again for every file."""
        self.picture(Still(np.zeros((8, 8, 3), np.uint8)), lambda _: None)

    @abstractmethod
    def frame_by_frame(self) -> Callable[[Frame], Frame]:
        """Return a function for one video's frames that never waits for the next."""

    @abstractmethod
    def picture(self, still: Still, notify: Notify) -> Pixels: ...

    @abstractmethod
    def video(
        self, source: Path, destination: Path, progress: Report, notify: Notify
    ) -> int: ...

    def _model_settings(self) -> dict[str, Any]:
        return {
            "strength": self.strength,
            "device": self.device,
            "weights": self.weights,
        }

    def _video_settings(self) -> dict[str, Any]:
        return self._model_settings() | {
            "codec": self.codec,
            "crf": self.crf,
            "preset": self.preset,
            "frame_range": self.frame_range,
            "overwrite": self.overwrite,
        }


class Dehaze(Treatment):
    def frame_by_frame(self) -> Callable[[Frame], Frame]:
        return unmurk.Dehazer(**self._model_settings())

    def picture(self, still: Still, notify: Notify) -> Pixels:
        clear: Pixels = unmurk.dehaze(
            still.pixels, white_level=still.white_level, **self._model_settings()
        )
        return clear

    def video(
        self, source: Path, destination: Path, progress: Report, notify: Notify
    ) -> int:
        return unmurk.dehaze_video(
            source, destination, progress=progress, **self._video_settings()
        )


@dataclass(frozen=True, kw_only=True)
class Restore(Treatment):
    task: str
    reference: tuple[Path, Path] | None
    steps: int | None
    frames: str

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("task", self.task, ("auto", *TASKS))
        check_choice("frames setting", self.frames, ("keyframes", "all"))
        if self.steps is not None and self.steps < 1:
            raise UnmurkError(f"steps must be at least 1, not {self.steps}")

    def side_inputs(self) -> list[Path]:
        return [*super().side_inputs(), *(self.reference or ())]

    def relocated(self, places: Mapping[Path, Path]) -> Self:
        pair = self.reference and (places[self.reference[0]], places[self.reference[1]])
        weights = self.weights and places[self.weights]
        return replace(self, weights=weights, reference=pair)

    def frame_by_frame(self) -> Callable[[Frame], Frame]:
        from unmurk.engine.keyframes import frame_restorer
        from unmurk.engine.restoring import Restoration

        job = Restoration.of(**self._task_settings(), **self._model_settings())
        if not job.strength:
            return lambda frame: frame
        return frame_restorer(job, every_frame=self.frames == "all")

    def picture(self, still: Still, notify: Notify) -> Pixels:
        restored: Pixels = unmurk.restore(
            still.pixels,
            white_level=still.white_level,
            **self._task_settings(),
            **self._model_settings(),
        )
        if self.task == "auto":
            condition = unmurk.detect(
                still.pixels, device=self.device, white_level=still.white_level
            )
            notify(f"detected: {condition}")
        return restored

    def video(
        self, source: Path, destination: Path, progress: Report, notify: Notify
    ) -> int:
        return unmurk.restore_video(
            source,
            destination,
            frames=self.frames,
            progress=progress,
            notify=notify,
            **self._task_settings(),
            **self._video_settings(),
        )

    def _task_settings(self) -> dict[str, Any]:
        return {"task": self.task, "reference": self.reference, "steps": self.steps}
