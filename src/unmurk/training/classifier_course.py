"""How the classifier is trained: a head on frozen ImageNet features."""

from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

from unmurk.correction.resample import guide_size, shrink, size_of
from unmurk.errors import UnmurkError
from unmurk.models.classifier import CLASSIFIER_PIXELS, Classifier
from unmurk.tasks import CONDITIONS, TASKS
from unmurk.training.camera import record
from unmurk.training.data import Library, as_batch, view_of_pair
from unmurk.training.examples import example
from unmurk.training.held_out import held_out_pairs
from unmurk.training.loop import Course, Schedule
from unmurk.training.scenes import Picture, Random

_EXAMPLES = 8000
_BATCH = 128


class ClassifierCourse(Course[Classifier]):
    def __init__(
        self, model: Classifier, library: Library, device: torch.device
    ) -> None:
        super().__init__(model, library, device)
        self.model.requires_grad_(False).head.requires_grad_(True)
        self._described: dict[int, Tensor] = {}

    def loss(self, schedule: Schedule, step: int) -> Tensor:
        rng = schedule.random(step, 1)
        numbers = rng.integers(min(_EXAMPLES, 8 * (step + 1)), size=_BATCH)
        statistics = torch.cat([self._describe(schedule, int(n)) for n in numbers])
        # Noise keeps the head from leaning on the quirks of synthetic weather.
        noise = rng.normal(0, 0.15, statistics.shape)
        scores = self.model.head(statistics + statistics.new_tensor(noise))
        labels = torch.from_numpy(numbers % len(CONDITIONS)).to(self.device)
        return functional.cross_entropy(scores, labels, label_smoothing=0.05)

    @torch.no_grad()
    def _describe(self, schedule: Schedule, number: int) -> Tensor:
        if number not in self._described:
            condition = CONDITIONS[number % len(CONDITIONS)]
            picture = self._picture(schedule.random(number), condition)
            with self.autocast():
                batch = as_batch([picture], self.device)
                self._described[number] = self.model.describe(batch)
        return self._described[number]

    def _picture(self, rng: Random, condition: str) -> Picture:
        size = (288, 384)
        task = TASKS[rng.integers(len(TASKS))]
        if condition == "clean" and self.library.sets(task) and rng.random() < 0.15:
            # Or the scenes of the paired sets would give their task away.
            return view_of_pair(rng, self.library.real_pair(rng, task), size)[1]
        degraded, clean = example(rng, self.library, condition, size)
        if condition == "rain" and rng.random() < 0.5:
            # Real rain is fainter than the data sets'.
            return record(rng, clean + rng.uniform(0.35, 0.8) * (degraded - clean))
        return record(rng, clean) if condition == "clean" else degraded

    def scores(self, model: Classifier) -> dict[str, float]:
        def verdict(picture: Picture) -> str:
            batch = as_batch([picture], self.device)
            small = shrink(batch, guide_size(*size_of(batch), CLASSIFIER_PIXELS))
            return CONDITIONS[int(model(small).argmax())]

        return {
            name: 100
            * float(np.mean([verdict(pair[0]) == condition for pair in pairs]))
            for condition in CONDITIONS
            for name, pairs in held_out_pairs(self.library, condition).items()
        }


def adopt_resnet18(model: Classifier, path: Path) -> None:
    """Fill the backbone from ResNet-18 weights with torchvision's or timm's names."""

    def adopt(conv: nn.Module, conv_name: str, norm_name: str) -> None:
        mean, variance, scale, shift = (
            source[f"{norm_name}.{part}"]
            for part in ("running_mean", "running_var", "weight", "bias")
        )
        kernel = source[f"{conv_name}.weight"]
        weight, bias = fuse_conv_bn_weights(
            kernel, None, mean, variance, 1e-5, scale, shift
        )
        conv.load_state_dict({"weight": weight, "bias": bias})

    try:
        source = load_file(path)
        adopt(model.stem, "conv1", "bn1")
        for level, stage in enumerate(model.stages, start=1):
            for index, block in enumerate(stage.children()):
                at = f"layer{level}.{index}"
                parts = dict(block.named_children())
                for n in "12":
                    adopt(parts[f"conv{n}"], f"{at}.conv{n}", f"{at}.bn{n}")
                if isinstance(parts["downsample"], nn.Conv2d):
                    adopt(
                        parts["downsample"], f"{at}.downsample.0", f"{at}.downsample.1"
                    )
    except (SafetensorError, OSError, KeyError, RuntimeError) as error:
        raise UnmurkError(f"{path}: not ResNet-18 weights in safetensors") from error
