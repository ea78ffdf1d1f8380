"""How the pyramid dehazer is trained."""

import torch
from torch import Tensor

from unmurk.correction.resample import Size, guide_size, shrink, size_of
from unmurk.models.pyramid import PyramidNet
from unmurk.training.data import as_batch
from unmurk.training.examples import example
from unmurk.training.held_out import held_out_scores
from unmurk.training.loop import Course, Schedule
from unmurk.training.losses import blemishes, charbonnier, tucker_penalty
from unmurk.training.scenes import Random

# Height, width and batch size. The sides halve to odd and even lengths in many ways,
# or the networks would misjudge the borders of pictures with other sizes.
_GUIDES = [
    (160, 192, 8),
    (150, 202, 8),
    (138, 228, 8),
    (204, 154, 8),
    (166, 182, 8),
    (148, 210, 8),
    (216, 344, 4),
    (250, 300, 4),
]


def random_sizes(rng: Random) -> tuple[Size, Size, int]:
    """Return a picture size, its guide's and a batch size.

    Small pictures teach more for their cost. Some have the size met in use.
    """
    height, width, count = _GUIDES[rng.integers(len(_GUIDES))]
    return (height * 3 // 2, width * 3 // 2), (height, width), count


class PyramidCourse(Course[PyramidNet]):
    tucker_weight = 0.05

    def loss(self, schedule: Schedule, step: int) -> Tensor:
        rng = schedule.random(step)
        size, small, count = random_sizes(rng)
        tasks = ["clean" if n < 0.14 else "haze" for n in rng.random(count)]
        pairs = [example(rng, self.library, task, size) for task in tasks]
        hazy, clean = (as_batch(side, self.device) for side in zip(*pairs, strict=True))
        guide = shrink(hazy, small)
        with self.autocast():
            branches = self.model.forward(guide)
        # The loss is taken above the guide's size, through the correction that ships.
        # Otherwise K would learn to paint single pixels, which goes wrong at 4K.
        result = branches.correction.apply(hazy)
        loss = charbonnier(result, clean) + blemishes(result, clean)
        # A decomposition costs as much as a picture does, so few get one.
        if self.tucker_weight and rng.random() < 0.25:
            change = branches.restored_base[-1] - branches.base[-1]
            attention = shrink(branches.attention[-1].log(), size_of(change))
            field = torch.cat([change, attention / 4])
            loss = loss + self.tucker_weight * tucker_penalty(field)
        return loss

    def scores(self, model: PyramidNet) -> dict[str, float]:
        def dehaze(batch: Tensor, _task: str) -> Tensor:
            guide = shrink(batch, guide_size(*size_of(batch)))
            return model.forward(guide).correction.apply(batch)

        return held_out_scores(dehaze, self.library, ["haze", "clean"], self.device)
