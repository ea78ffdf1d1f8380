"""How the classifier is trained: a head on frozen ImageNet features."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unmurk.correction.resample import guide_size, shrink, size_of
from unmurk.models.classifier import CLASSIFIER_PIXELS, Classifier
from unmurk.tasks import CONDITIONS, TASKS
from unmurk.training.camera import as_floats, record
from unmurk.training.course import Batch, Course, Exercise
from unmurk.training.data import Library
from unmurk.training.examples import example
from unmurk.training.held_out import held_out_pairs
from unmurk.training.scenes import Picture, Random
from unmurk.training.views import Framing, as_batch, packed, unpacked

_PICTURES = Framing((320, 432), unresized_share=0.25)


class ClassifierCourse(Course[Classifier]):
    @staticmethod
    def batch(library: Library, rng: Random, count: int) -> Batch:
        labels = rng.integers(len(CONDITIONS), size=count)
        pictures = [_picture(rng, library, CONDITIONS[label]) for label in labels]
        return packed(pictures), torch.from_numpy(labels)

    def prepare(self, batch: Batch) -> Batch:
        with self.autocast():
            parts = [
                self.model.describe(unpacked(each))
                for each in torch.split(batch[0], 16)
            ]
        return torch.cat(parts), batch[1]

    def exercise(self, batch: Batch, rng: Random, is_late: bool) -> Exercise:
        statistics, labels = batch
        # Noise keeps the head from leaning on the quirks of synthetic weather.
        noise = torch.from_numpy(rng.standard_normal(statistics.shape, np.float32))
        return Exercise([statistics + 0.15 * noise.to(self.device), labels])

    def loss(self, tensors: Batch, *settings: Any) -> Tensor:
        scores = self.model.head(tensors[0])
        return functional.cross_entropy(scores, tensors[1], label_smoothing=0.05)

    def scores(self, model: Classifier) -> dict[str, float]:
        def verdict(picture: Picture) -> str:
            batch = as_batch(picture, self.device)
            small = shrink(batch, guide_size(*size_of(batch), CLASSIFIER_PIXELS))
            return CONDITIONS[int(model(small).argmax())]

        return {
            name: 100
            * float(np.mean([verdict(pair[0]) == condition for pair in pairs]))
            for condition in CONDITIONS
            for name, pairs in held_out_pairs(self.library, condition).items()
        }


def _picture(rng: Random, library: Library, condition: str) -> Picture:
    task = TASKS[rng.integers(len(TASKS))]
    if condition == "clean" and library.sets(task) and rng.random() < 0.1:
        # Or the scenes of the paired sets would give their task away.
        return as_floats(_PICTURES.of_pair(rng, library.real_pair(rng, task).pixels)[1])
    degraded, clean = example(rng, library, condition, _PICTURES)
    if condition == "rain" and rng.random() < 0.5:
        # Real rain is fainter than the data sets'.
        return record(rng, clean + rng.uniform(0.35, 0.8) * (degraded - clean))
    return record(rng, clean) if condition == "clean" else degraded
