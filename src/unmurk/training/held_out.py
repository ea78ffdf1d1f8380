"""Scores on the pictures that training never sees."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unmurk.training.camera import as_floats
from unmurk.training.data import Library
from unmurk.training.examples import synthetic_pair
from unmurk.training.metrics import psnr
from unmurk.training.scenes import Picture
from unmurk.training.views import Pair, as_batch

# Takes a batch of one picture, and its task.
Restorer = Callable[[Tensor, Any], Tensor]


def held_out_pairs(library: Library, task: str) -> dict[str, list[Pair]]:
    """Return a task's real pairs by set, and synthetic ones that never change."""
    rng = np.random.default_rng(0)
    name = task if task == "clean" else f"synthetic {task}"
    sets = {
        name: [
            synthetic_pair(rng, task, as_floats(photo.pixels), photo.layout)
            for photo in library.held_out_photos
        ]
    }
    for real in library.sets(task):
        if real.held_out:
            sets[real.name] = [
                (as_floats(pair.degraded), as_floats(pair.clean))
                for pair in real.held_out
            ]
    return sets


def held_out_scores(
    restore: Restorer, library: Library, tasks: Sequence[str], device: torch.device
) -> dict[str, float]:
    """Return the mean PSNR on each set of these tasks."""
    return {
        name: mean_psnr(restore, pairs, task, device)
        for task in tasks
        for name, pairs in held_out_pairs(library, task).items()
    }


def mean_psnr(
    restore: Restorer, pairs: Sequence[Pair], task: str, device: torch.device
) -> float:
    def score(degraded: Picture, clean: Picture) -> float:
        result = restore(as_batch(degraded, device), task).clamp(0, 1)
        return psnr(result[0].permute(1, 2, 0).cpu().numpy(), clean)

    return float(np.mean([score(*pair) for pair in pairs]))
