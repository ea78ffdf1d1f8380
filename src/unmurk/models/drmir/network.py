"""The unfolding: six steps with shared weights (the paper's Algorithm 1)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from unmurk.correction.resample import resize, size_of
from unmurk.models.blocks import UNet, planar, zeroed
from unmurk.models.drmir.estimator import Estimator, EstimatorConfig
from unmurk.models.drmir.finish import Finisher, without_grain
from unmurk.models.drmir.reference import SIGNATURE_LENGTH, Reference
from unmurk.models.drmir.transmitter import CNRC, Transmitter
from unmurk.models.drmir.updates import invert, penalty, update_p, update_q, update_z
from unmurk.models.weights import Model


@dataclass(frozen=True)
class DrmirConfig:
    """The defaults are a small compact configuration. A recipe sets the shipped one.

    Files from before a setting existed get its default, so defaults never change.
    """

    steps: int = 6
    estimator_widths: tuple[int, ...] = EstimatorConfig.widths
    fine_widths: tuple[int, ...] = EstimatorConfig.fine_widths
    resnet_widths: tuple[int, ...] = EstimatorConfig.resnet_widths
    prior_widths: tuple[int, ...] = (32, 48, 64)
    matrix_prior_widths: tuple[int, ...] = (16, 16)
    transmitter_widths: tuple[int, ...] = (16, 16, 32)
    reference_side: int = 32
    # How many times smaller than the picture the image prior and the DPT work.
    prior_stride: int = 2
    matrix_stride: int = 8
    decoder_depth: int = 1
    groups: int = 0
    # Start from equation 30 and scale gamma by T squared. Otherwise a step moves a
    # dark picture only 2% of the way, which a small prior cannot make up for.
    compact: bool = True
    # End the last step with a filter, and with a network this wide, at full size.
    grain_filter: bool = False
    finisher_width: int = 0

    @property
    def estimator(self) -> EstimatorConfig:
        return EstimatorConfig(
            self.estimator_widths,
            self.compact,
            self.groups,
            self.fine_widths,
            self.resnet_widths,
        )


PAPER = DrmirConfig(
    estimator_widths=(16, 32, 64, 128, 128),
    prior_widths=(32, 64, 128, 256, 256),
    matrix_prior_widths=(16, 32, 64, 128, 128),
    transmitter_widths=(32, 64, 128, 128),
    reference_side=256,
    prior_stride=1,
    matrix_stride=1,
    decoder_depth=3,
    groups=4,
    compact=False,
)


class Lesson(NamedTuple):
    """What one step drew from the reference."""

    tokens: Tensor
    # The reference's clean picture, degraded again with its T^ and D^.
    redegraded: Tensor


class Step(NamedTuple):
    """B after one step, the T and D that it used, and the lesson that gave them."""

    clean: Tensor
    transmission: Tensor
    degradation: Tensor
    lesson: Lesson | None


class Drmir(Model):
    name = "drm-ir"
    config_type = DrmirConfig

    def __init__(self, config: DrmirConfig) -> None:
        super().__init__(config)
        groups, depth = config.groups, config.decoder_depth
        self.estimator = Estimator(config.estimator)
        self.image_prior = UNet(
            8,
            3 * config.prior_stride**2,
            config.prior_widths,
            stride=config.prior_stride,
            decoder_depth=depth,
            groups=groups,
        )
        self.first_memory = nn.Linear(SIGNATURE_LENGTH, config.prior_widths[0])
        if config.grain_filter:
            # Slopes and levels of its strength, for brightness and for colour.
            self.grain = nn.Parameter(torch.tensor([[1.0, 1.0], [-3.0, -3.0]]))
        if config.finisher_width:
            self.finisher = Finisher(
                config.finisher_width, config.prior_widths[0], config.prior_stride
            )
        self.bridge = CNRC(6, config.matrix_prior_widths[0], 6, groups)
        zeroed(self.bridge.last)
        self.matrix_prior = UNet(
            6,
            6,
            config.matrix_prior_widths,
            stride=config.prior_stride,
            depth=1 if config.compact else 2,
            decoder_depth=depth,
            groups=groups,
        )
        self.transmitter = Transmitter(
            config.transmitter_widths, 16 // config.matrix_stride, groups
        )

    def forward(self, degraded: Tensor, reference: Reference) -> list[Step]:
        """Restore whole small pictures, (N, 3, H, W), and return every step."""
        size = size_of(degraded)
        transmission, degradation = (
            resize(matrix, size)
            for matrix in self.estimator.forward(degraded, reference.signature)
        )
        return list(self.unfold(degraded, transmission, degradation, reference))

    def unfold(
        self,
        degraded: Tensor,
        transmission: Tensor,
        degradation: Tensor,
        reference: Reference,
        lessons: Sequence[Lesson] | None = None,
        steps: int | None = None,
        finish_each: bool = False,
    ) -> Iterator[Step]:
        """Yield the steps, starting from a T and D of the picture's size.

        Given the `lessons` of a run on the whole picture, all that is left is local, so
        parts of the picture can be unfolded apart and still agree. Finishing is slow,
        so only the last step has it unless you ask.
        """
        compact, steps = self.config.compact, steps or self.config.steps
        first = invert(degraded, transmission, degradation) if compact else degraded
        clean = first
        memory = hint = self.first_memory(reference.signature)[:, :, None, None]
        small = self._reduced(transmission, degradation)
        splits = resize(small, size_of(reference.clean))
        lesson = None
        for step in range(steps):
            if step:
                if lessons is None:
                    lesson, splits = self._learn(reference, small, splits, step - 1)
                else:
                    lesson = lessons[step - 1]
                change = self.transmitter(lesson.tokens, self._reduced(clean), small)
                # T changes by a factor, and D in proportion to T: both then move B by
                # about as much in the dark as in the light.
                factor = 2 * torch.sigmoid(0.2 * change[:, :3])
                shift = 0.05 * change[:, 3:] * small[:, :3]
                small = torch.cat([small[:, :3] * factor, small[:, 3:] + shift], dim=1)
                transmission = transmission * resize(factor, size_of(clean))
                degradation = degradation + resize(shift, size_of(clean))
            gamma = penalty(step) * transmission.square() if compact else penalty(step)
            z = update_z(degraded, transmission, degradation, clean, gamma)
            clean, memory = self._apply_prior(
                z, clean, transmission, degradation, memory
            )
            memory = memory + hint
            result = clean
            if finish_each or step == steps - 1:
                result = self._finished(clean, first, transmission, memory)
            yield Step(result, transmission, degradation, lesson)

    def _finished(
        self, clean: Tensor, first: Tensor, transmission: Tensor, memory: Tensor
    ) -> Tensor:
        if self.config.grain_filter:
            clean = without_grain(clean, transmission, self.grain)
        if self.config.finisher_width:
            clean = self.finisher(clean, first, transmission, memory)
        return clean

    def _apply_prior(
        self,
        z: Tensor,
        previous: Tensor,
        transmission: Tensor,
        degradation: Tensor,
        memory: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Equation 23. T tells the prior how much the noise has been amplified."""
        noise = transmission[:, 1:2].detach().log()
        veil = degradation[:, 1:2].detach()
        seen = [4 * z.clamp(-0.5, 2) - 2, 8 * (previous - z), noise, 2 * veil]
        features = self.image_prior.features(torch.cat(seen, dim=1), added=[memory])
        change = functional.pixel_shuffle(
            planar(self.image_prior.head(features)), self.config.prior_stride
        )
        height, width = size_of(z)
        return z.add(change[:, :, :height, :width], alpha=0.25), 0.5 * features

    def _learn(
        self, reference: Reference, matrices: Tensor, splits: Tensor, step: int
    ) -> tuple[Lesson, Tensor]:
        """Equations 24 to 26: fit T^ and D^ to the reference. `splits` is [P, Q]."""
        degraded, clean, _ = reference
        matrices = resize(matrices, size_of(clean))
        bridged = matrices + planar(self.bridge(matrices))
        (transmission, degradation), (p, q) = bridged.chunk(2, 1), splits.chunk(2, 1)
        updated = [
            update_p(degraded, clean, transmission, q, penalty(step)),
            update_q(degraded, clean, degradation, p, penalty(step)),
        ]
        splits = torch.cat(updated, dim=1)
        fitted = splits + resize(self.matrix_prior(splits), size_of(clean))
        redegraded = fitted[:, :3] * clean + fitted[:, 3:]
        return Lesson(self.transmitter.encode(fitted), redegraded), splits

    def _reduced(self, *batches: Tensor) -> Tensor:
        joined = torch.cat(batches, dim=1)
        return functional.avg_pool2d(joined, self.config.matrix_stride, ceil_mode=True)
