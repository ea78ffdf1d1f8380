"""Taking a model from the weights that it starts with through a recipe's stages."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from unmurk.errors import UnmurkError
from unmurk.models.classifier import Classifier
from unmurk.models.drmir.estimator import Estimator
from unmurk.models.drmir.network import Drmir
from unmurk.models.pyramid import PyramidNet
from unmurk.models.weights import Model, checksum_of, load_model, save_model
from unmurk.training.backbones import adopt_resnet18, adopt_shipped_resnet
from unmurk.training.classifier_course import ClassifierCourse
from unmurk.training.course import Course
from unmurk.training.data import Library
from unmurk.training.drmir_course import EstimatorCourse, UnfoldingCourse
from unmurk.training.loop import Report, train
from unmurk.training.pyramid_course import FootageCourse, PyramidCourse
from unmurk.training.recipes import MODELS, Recipe

COURSES: dict[str, type[Course[Any]]] = {
    "pyramid": PyramidCourse,
    "footage": FootageCourse,
    "estimator": EstimatorCourse,
    "unfolding": UnfoldingCourse,
    "classifier": ClassifierCourse,
}


def starting_model(
    recipe: Recipe,
    *,
    start: Path | None = None,
    scratch: bool = False,
    backbone: Path | None = None,
) -> Model:
    """Return the model from `start`, from scratch or from the shipped weights.

    A `backbone` is a trained part that the model is built around: pyramid weights for
    the estimator, an estimator for DRM-IR, ResNet-18 for the classifier.
    """
    if scratch and start:
        raise UnmurkError("start from scratch or from a weights file, not both")
    kind = MODELS[recipe.model]
    torch.manual_seed(next(iter(recipe.stages.values())).seed)
    if scratch:
        model = kind(kind.config_type(**recipe.config))
        for part in model.modules():
            if isinstance(part, Classifier | Estimator) and hasattr(part, "stem"):
                adopt_shipped_resnet(part)
    elif kind is Estimator and not start:
        model = load_model(Drmir).estimator
    else:
        model = load_model(kind, start)
    if isinstance(model, Drmir):
        model = _with_finisher(model, recipe.config.get("finisher_width", 0))
    if backbone:
        _build_around(model, backbone)
    return model


def _with_finisher(model: Drmir, width: int) -> Drmir:
    """Add a finisher, which starts idle, to weights that have none."""
    if model.config.finisher_width or not width:
        return model
    grown = Drmir(replace(model.config, finisher_width=width))
    grown.load_state_dict(model.state_dict(), strict=False)
    return grown.eval()


def _build_around(model: Model, backbone: Path) -> None:
    if isinstance(model, Classifier):
        adopt_resnet18(model, backbone)
    elif isinstance(model, Drmir):
        model.estimator = load_model(Estimator, backbone)
        config = model.estimator.config
        model.config = replace(
            model.config,
            estimator_widths=config.widths,
            fine_widths=config.fine_widths,
            resnet_widths=config.resnet_widths,
        )
    elif isinstance(model, Estimator):
        own = model.net.state_dict()
        theirs = load_model(PyramidNet, backbone).base_net.state_dict()
        fitting = {k: v for k, v in theirs.items() if v.shape == own.get(k, v).shape}
        model.net.load_state_dict(fitting, strict=False)
    else:
        raise UnmurkError("the pyramid network has no backbone")


def course_of(
    stage: str, model: Model, library: Library, device: torch.device
) -> Course[Any]:
    is_a_part = stage == "estimator" and isinstance(model, Drmir)
    return COURSES[stage](model.estimator if is_a_part else model, library, device)


@torch.no_grad()
def scores_of(
    recipe: Recipe, model: Model, library: Library, device: torch.device
) -> dict[str, float]:
    """Judge the whole model on the pictures that were held out."""
    return course_of(list(recipe.stages)[-1], model, library, device).scores(model)


def checkpoints_of(recipe: Recipe, output: Path) -> dict[str, Path]:
    *early, last = recipe.stages
    endings = {stage: f".{stage}.resume" for stage in early} | {last: ".resume"}
    return {k: output.with_name(output.name + ending) for k, ending in endings.items()}


def follow(
    recipe: Recipe,
    model: Model,
    library: Library,
    device: torch.device,
    output: Path,
    report: Callable[[str, Report], None] = lambda _stage, _report: None,
) -> None:
    """Train the model in place, stage by stage, and write it to `output`."""
    checkpoints = checkpoints_of(recipe, output)
    # Other pictures are split anew, so some that were learnt from would be held out.
    origins = {
        "pictures": library.checksum(),
        "starting weights": checksum_of(model.state_dict()),
    }
    for stage, schedule in recipe.stages.items():
        course = course_of(stage, model, library, device)
        train(course, schedule, checkpoints[stage], partial(report, stage), origins)
    save_model(model, output, overwrite=True)
    for checkpoint in checkpoints.values():
        checkpoint.unlink(missing_ok=True)
