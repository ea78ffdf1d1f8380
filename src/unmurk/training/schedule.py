"""How long a stage of training runs, and on which batches."""

from dataclasses import dataclass

import numpy as np

from unmurk.training.scenes import Random

_WARM_UP_STEPS = 60
_BATCHES_BETWEEN_USES = 5


@dataclass(frozen=True)
class Schedule:
    """`batch` is the pictures in a step, and `uses` the steps that share a batch.

    A GPU learns from a picture far sooner than a CPU can make it.
    """

    steps: int
    learning_rate: float
    batch: int = 8
    uses: int = 1
    seed: int = 0
    # The share of the steps, at the end, over which the rate falls to zero.
    falling: float = 0.5
    # The share that the starting weights keep in the result.
    kept: float = 0.0

    def random(self, *place: int) -> Random:
        """Return the random numbers that belong to one place in the run."""
        return np.random.default_rng([self.seed, *place])

    def rate_at(self, step: int) -> float:
        """Warm up, hold, then fall."""
        warm_up = max(_WARM_UP_STEPS, self.batch * 5)
        left = (1 - step / self.steps) / self.falling
        return self.learning_rate * min(1, (step + 1) / warm_up, left)

    def is_late(self, step: int) -> bool:
        return step >= (1 - self.falling) * self.steps

    def batch_at(self, step: int) -> int:
        """Return the number of a step's batch: a new one, or one from a while ago."""
        newest, use = divmod(step, self.uses)
        return newest - use * self._lag % (newest + 1)

    def batches_at_hand(self, step: int) -> range:
        """Return the batches made by this step that may still be used."""
        newest = step // self.uses
        return range(max(0, newest - (self.uses - 1) * self._lag), newest + 1)

    @property
    def _lag(self) -> int:
        return max(1, _BATCHES_BETWEEN_USES - self.uses // 2)
