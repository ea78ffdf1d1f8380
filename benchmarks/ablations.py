"""The papers' ablations, each trained from scratch on one short, equal budget.

    UNMURK_DATA=data python benchmarks/ablations.py [variant ...]

It trains on `train/` and prints PSNR on `eval/`. "another seed" shows how much of a
difference is chance.
"""

import os
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import torch

from unmurk.correction.resample import GUIDE_PIXELS, guide_size, shrink, size_of
from unmurk.engine.devices import choose_device
from unmurk.media.stills import read_still
from unmurk.models.drmir.network import Drmir
from unmurk.models.drmir.reference import Reference
from unmurk.models.weights import Model
from unmurk.pixels import to_rgb_floats
from unmurk.tasks import TASKS
from unmurk.training import courses, drmir_course, pyramid_course
from unmurk.training.contents import Contents
from unmurk.training.data import Library
from unmurk.training.folders import paired_sets
from unmurk.training.held_out import mean_psnr
from unmurk.training.recipes import Recipe
from unmurk.training.schedule import Schedule

DATA = Path(os.environ["UNMURK_DATA"])
DEVICE = choose_device()
PYRAMID = Recipe("pyramid", {"pyramid": Schedule(600, 1e-3)})
DRMIR = Recipe(
    "drm-ir",
    {
        "estimator": Schedule(300, 1e-3),
        "unfolding": Schedule(300, 1e-3, batch=6, uses=8),
    },
)
# How many times wider than usual the base is, by the terms that makes at 4K.
SCALES = {"4 terms": 2, "6 terms": 0.5}
VARIANTS = {
    **dict.fromkeys(["pyramid", "pyramid, another seed"], PYRAMID),
    **dict.fromkeys(["no Tucker", "no network for K", *SCALES], PYRAMID),
    **dict.fromkeys(["drm-ir", "drm-ir, another seed"], DRMIR),
    **dict.fromkeys(["no reference", "no DPT"], DRMIR),
    "1 step": replace(DRMIR, config={"steps": 1}),
    "3 steps": replace(DRMIR, config={"steps": 3}),
}
# These would all train the same estimator, so they share the first one.
SECOND_STAGE_ONLY = {"drm-ir", "no DPT", "1 step", "3 steps"}
ESTIMATORS = []


def changes(variant: str) -> list:
    """Return the patches that take a part out of training and scoring."""
    if variant == "no Tucker":
        return [patch.object(pyramid_course.PyramidCourse, "tucker_share", 0)]
    if variant == "no reference":
        prepare = Reference.of
        return [patch.object(Reference, "of", lambda *pair: prepare(*pair).blank())]
    if variant not in SCALES:
        return []
    scale = SCALES[variant]
    guides = {
        name: [(round(h * scale), round(w * scale)) for h, w in usual]
        for name, usual in vars(pyramid_course).items()
        if name.endswith("_GUIDES")
    }
    # Pictures grow with a larger guide, and keep their size with a smaller one.
    ratio = pyramid_course._PICTURE_SCALE / min(1, scale)
    return [patch.multiple(pyramid_course, _PICTURE_SCALE=ratio, **guides)]


def trained(variant: str, library: Library) -> Model:
    recipe = VARIANTS[variant]
    if variant.endswith("another seed"):
        stages = {name: replace(each, seed=1) for name, each in recipe.stages.items()}
        recipe = replace(recipe, stages=stages)
    model = courses.starting_model(recipe, scratch=True)
    # These last layers start at zero, so frozen they switch their networks off.
    if variant == "no network for K":
        model.attention_net.requires_grad_(False)
    if variant == "no DPT":
        model.transmitter.merge.requires_grad_(False)
    if variant in SECOND_STAGE_ONLY and ESTIMATORS:
        model.estimator = ESTIMATORS[0]
        recipe = replace(recipe, stages={"unfolding": recipe.stages["unfolding"]})
    with tempfile.TemporaryDirectory() as folder:
        courses.follow(recipe, model, library, DEVICE, Path(folder) / "w.safetensors")
    if variant in SECOND_STAGE_ONLY:
        ESTIMATORS.append(model.estimator)
    return model


@torch.no_grad()
def scores(variant: str, model: Model, library: Library) -> dict[str, float]:
    if isinstance(model, Drmir):
        tasks = TASKS
        restore = drmir_course.UnfoldingCourse(model, library, DEVICE).restorer(model)
    else:
        tasks = ["haze"]
        pixels = round(GUIDE_PIXELS * SCALES.get(variant, 1) ** 2)

        def restore(batch: torch.Tensor, _task: str) -> torch.Tensor:
            guide = shrink(batch, guide_size(*size_of(batch), pixels))
            return model(guide).correction.apply(batch)

    found = {}
    for task in tasks:
        for folder, paths in paired_sets(DATA / "eval" / task).items():
            pairs = [
                tuple(to_rgb_floats(read_still(path).pixels) for path in pair)
                for pair in paths
            ]
            found[folder.name] = mean_psnr(restore, pairs, task, DEVICE)
    return found


def main() -> None:
    torch.set_flush_denormal(True)
    library = Library.read(Contents.of(DATA / "train"), fine_tuning=False)
    hazy = [folder.name for folder in paired_sets(DATA / "eval" / "haze")]
    for variant in sys.argv[1:] or VARIANTS:
        with ExitStack() as patches:
            for change in changes(variant):
                patches.enter_context(change)
            found = scores(variant, trained(variant, library), library)
        found["haze, mean"] = fmean(found[name] for name in hazy)
        listed = ", ".join(f"{name} {score:.2f}" for name, score in found.items())
        print(f"{variant}: {listed}", flush=True)


if __name__ == "__main__":
    main()
