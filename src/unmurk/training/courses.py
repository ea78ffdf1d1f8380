"""Setting up each model's course from the weights that it starts with."""

from pathlib import Path
from typing import Any

import torch

from unmurk.errors import UnmurkError
from unmurk.models.classifier import Classifier
from unmurk.models.drmir.estimator import Estimator
from unmurk.models.drmir.network import Drmir
from unmurk.models.pyramid import PyramidNet
from unmurk.models.weights import M, load_model
from unmurk.training.classifier_course import ClassifierCourse, adopt_resnet18
from unmurk.training.data import Library
from unmurk.training.drmir_course import EstimatorCourse, UnfoldingCourse
from unmurk.training.loop import Course
from unmurk.training.pyramid_course import PyramidCourse


def prepare_course(
    name: str,
    library: Library,
    device: torch.device,
    *,
    start: Path | None = None,
    scratch: bool = False,
    backbone: Path | None = None,
    seed: int = 0,
) -> Course[Any]:
    """Return a model's course, from `start`, from scratch or from the shipped weights.

    A `backbone` is a trained part that the model is built around: pyramid weights for
    the estimator, an estimator for DRM-IR, ResNet-18 for the classifier.
    """
    if scratch and start:
        raise UnmurkError("start from scratch or from a weights file, not both")
    if scratch and backbone is None and name in (Drmir.name, Classifier.name):
        raise UnmurkError(
            f"{name} from scratch needs a backbone, which it keeps frozen"
        )
    torch.manual_seed(seed)

    def starting(kind: type[M]) -> M:
        return kind(kind.config_type()) if scratch else load_model(kind, start)

    if name == Estimator.name:
        from_shipped = not (scratch or start)
        estimator = load_model(Drmir).estimator if from_shipped else starting(Estimator)
        if backbone:
            dehazer = load_model(PyramidNet, backbone).base_net
            estimator.net.load_state_dict(dehazer.state_dict(), strict=False)
        return EstimatorCourse(estimator, library, device)
    if name == Drmir.name:
        drmir = starting(Drmir)
        if backbone:
            drmir.estimator.load_state_dict(
                load_model(Estimator, backbone).state_dict()
            )
        return UnfoldingCourse(drmir, library, device)
    if name == Classifier.name:
        classifier = starting(Classifier)
        if backbone:
            adopt_resnet18(classifier, backbone)
        return ClassifierCourse(classifier, library, device)
    if backbone:
        raise UnmurkError("the pyramid network has no backbone")
    return PyramidCourse(starting(PyramidNet), library, device)
