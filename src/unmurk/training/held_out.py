"""Scores on the pictures that training never sees."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from unmurk.training.camera import as_floats
from unmurk.training.data import Library, Pair, as_batch
from unmurk.training.examples import synthetic_pair
from unmurk.training.metrics import psnr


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
    for real in library.sets(task) if task != "clean" else []:
        if real.held_out:
            sets[real.name] = [(as_floats(a), as_floats(b)) for a, b in real.held_out]
    return sets


def held_out_scores(
    restore: Callable[[Tensor, str], Tensor],
    library: Library,
    tasks: Sequence[str],
    device: torch.device,
) -> dict[str, float]:
    """Return the mean PSNR of `restore(batch, task)` on each set of these tasks."""

    def score(pair: Pair, task: str) -> float:
        result = restore(as_batch([pair[0]], device), task).clamp(0, 1)
        return psnr(result[0].permute(1, 2, 0).cpu().numpy(), pair[1])

    return {
        name: float(np.mean([score(pair, task) for pair in pairs]))
        for task in tasks
        for name, pairs in held_out_pairs(library, task).items()
    }
