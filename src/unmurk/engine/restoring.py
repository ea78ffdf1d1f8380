"""Restoring pictures with DRM-IR."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unmurk.correction.surfaces import FrameSurface, PictureSurface
from unmurk.engine.arrays import Device, Job, map_pictures
from unmurk.engine.detection import condition_of, is_blank
from unmurk.engine.loading import AnyPath, loaded
from unmurk.engine.references import ReferencePair, built_in_pair, prepared, read_pair
from unmurk.engine.unfolding import Survey, restore_tiles
from unmurk.errors import UnmurkError
from unmurk.models.drmir.network import Drmir
from unmurk.models.pyramid import PyramidNet
from unmurk.settings import check_choice, check_strength
from unmurk.tasks import TASKS, Condition, Task


@dataclass(frozen=True, kw_only=True)
class Restoration(Job):
    """DRM-IR's settings, checked."""

    task: Task | None
    reference: ReferencePair | None
    strength: float
    steps: int
    weights: AnyPath | None
    # Held from first use: the file may be retrained or deleted during a long video.
    _models: dict[torch.device, Drmir] = field(
        default_factory=dict, compare=False, repr=False
    )

    def __getstate__(self) -> dict[str, Any]:
        """Send only the settings to a Dask worker."""
        return vars(self) | {"_models": {}}

    @classmethod
    def of(
        cls,
        task: str = "auto",
        reference: Any = None,
        *,
        strength: float = 1.0,
        steps: int | None = None,
        device: Device = "auto",
        weights: AnyPath | None = None,
    ) -> "Restoration":
        check_choice("task", task, ["auto", *TASKS])
        most = loaded(Drmir, weights, torch.device("cpu")).config.steps
        steps = most if steps is None else steps
        if not (isinstance(steps, int | np.integer) and 1 <= steps <= most):
            raise UnmurkError(f"steps must be from 1 to {most}, not {steps!r}")
        return cls(
            task=next((known for known in TASKS if known == task), None),
            reference=None if reference is None else read_pair(reference),
            strength=check_strength(strength),
            steps=int(steps),
            device=device,
            weights=weights,
        )

    def condition(self, surface: PictureSurface | FrameSurface) -> Condition:
        return (
            "clean" if is_blank(surface.guide) else self.task or condition_of(surface)
        )

    def survey(self, guide: Tensor, task: Task) -> Survey:
        if guide.device not in self._models:
            self._models[guide.device] = loaded(Drmir, self.weights, guide.device)
        model = self._models[guide.device]
        pair = self.reference or built_in_pair(task)
        reference = prepared(pair, model.config.reference_side, guide.device)
        # A second opinion would undo half of what users taught their own weights.
        is_asked = task == "haze" and self.weights is None
        dehazer = loaded(PyramidNet, None, guide.device) if is_asked else None
        # Haze and light look the same at another size, but streaks do not.
        scale = 1 if task == "rain" else 0.75
        return Survey.of(model, guide, reference, self.steps, dehazer, scale)

    def run(self, surface: PictureSurface, out: Any) -> None:
        condition = self.condition(surface) if self.strength else "clean"
        if condition == "clean":
            out[...] = surface.samples
        else:
            restore_tiles(
                self.survey(surface.guide, condition), surface, out, self.strength
            )


def restore(
    image: Any,
    task: str = "auto",
    reference: Any = None,
    *,
    strength: float = 1.0,
    steps: int | None = None,
    device: Device = "auto",
    weights: AnyPath | None = None,
    white_level: float | None = None,
) -> Any:
    """Clear haze, rain or darkness from a picture, or from each picture of a stack.

    Parameters
    ----------
    task
        "haze", "rain" or "low-light". "auto" asks `detect`, and leaves a clean picture
        untouched.
    reference
        A (degraded, clean) pair of another scene, as arrays or files of any one size.
        It shows the model what to undo, in place of the task's built-in pair.
    steps
        Unfolding steps, from 1 to 6. Fewer are faster.

    The other parameters, and the result, are as in `dehaze`.
    """
    job = Restoration.of(
        task, reference, strength=strength, steps=steps, device=device, weights=weights
    )
    return map_pictures(job, image, white_level)
