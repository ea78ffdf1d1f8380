"""The papers' losses, and their Tucker regulariser."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import tensorly
import torch
from tensorly.decomposition import tucker
from torch import Tensor
from torch.nn import functional

from unmurk.correction.resample import blur, halved, resize, shrink, size_of

# SSIM hardly sees a wrong brightness. At equal weights, results drift darker.
_NORM_WEIGHT = 3
_UNSEEN_NOISE = 0.004


def charbonnier(result: Tensor, target: Tensor, epsilon: float = 1e-3) -> Tensor:
    """Return the mean of `sqrt(difference**2 + epsilon**2)`."""
    difference = (result - target).flatten()
    # Its gradient is written out: autograd's takes five more passes over the pixels.
    with torch.no_grad():
        inverse = difference.square().add_(epsilon**2).rsqrt_()
        floor = epsilon**2 * inverse.sum()
        slope = inverse.mul_(difference)
    return (torch.dot(difference, slope) + floor) / len(difference)


def blemishes(
    result: Tensor, target: Tensor, gain: Tensor | None = None, tint_weight: float = 1
) -> Tensor:
    """Weigh what the eye minds more than PSNR does: false tints, and blotchy skies.

    Where the target is smooth, a `gain` on detail has only noise and compression blocks
    to amplify, in a picture of full size if not in this one.
    """
    fine = halved(halved(size_of(target)))
    error = functional.avg_pool2d(result - target, 4, ceil_mode=True)
    broad = functional.avg_pool2d(error, 8, ceil_mode=True)
    grey = shrink(target, fine).mean(1, keepdim=True)
    smoothness = torch.exp(-blur((grey - blur(grey)).abs()) / 0.004)
    blotches = smoothness * (error - resize(broad, fine))
    tints = error - error.mean(1, True)
    loss = 8 * blotches.abs().mean() + tint_weight * tints.abs().mean()
    if gain is None:
        return loss
    return loss + _UNSEEN_NOISE * (smoothness * (resize(gain, fine) - 1).relu()).mean()


def halos(result: Tensor, target: Tensor, hazy: Tensor) -> Tensor:
    """Return the error where nothing should change, beside places where much should."""
    size = size_of(target)
    change = (target[:, 1:2] - hazy[:, 1:2]).abs()
    nearby = resize(blur(shrink(change, halved(halved(size)))), size)
    rim = (10 * (nearby - 4 * change)).clamp(0, 0.3)
    return (rim * (result[:, 1:2] - target[:, 1:2]).abs()).mean()


def gloom(result: Tensor, hazy: Tensor, shadow: float = 0) -> Tensor:
    """Return how far dehazed pictures are darker than anyone would want.

    Taking a veil away only darkens, and a bare, dull wall can pass for all veil. What
    is darker than `shadow` to begin with does not count.
    """
    counted = (hazy >= shadow).float()
    counted /= counted.sum((1, 2, 3), keepdim=True).clamp_min(1)
    before, after = ((counted * each).sum((1, 2, 3)) for each in (hazy, result))
    return (torch.minimum(0.85 * before, 0.24 + 0.1 * before) - after).relu().mean()


def detail(batch: Tensor) -> Tensor:
    """Return what a picture has that its copy at half the size lacks."""
    size = size_of(batch)
    return batch - resize(resize(batch, halved(size)), size)


def ssim_loss(result: Tensor, target: Tensor) -> Tensor:
    """Return 1 - SSIM, with the Gaussian window set down at every third pixel."""
    rows, columns = (_windows(side, result.device) for side in size_of(result))

    def mean(values: Tensor) -> Tensor:
        return (values @ columns.T).transpose(2, 3) @ rows.T

    result_mean, target_mean = mean(result), mean(target)
    bias = (result_mean - target_mean).square()
    power = result_mean.square() + target_mean.square()
    error = mean((result - target).square()) - bias
    variance = mean(result.square() + target.square()) - power
    return 1 - ((1 - bias / (power + 1e-4)) * (1 - error / (variance + 9e-4))).mean()


@cache
def _windows(side: int, device: torch.device) -> Tensor:
    centres = torch.arange(min(1, side - 1), side, 3)
    weights = torch.exp(-((torch.arange(side) - centres[:, None]) ** 2) / (2 * 1.5**2))
    weights[weights < 1e-3] = 0
    return (weights / weights.sum(1, keepdim=True)).to(device)


def supervised(result: Tensor, target: Tensor) -> Tensor:
    """DRM-IR's loss (equation 33): SSIM, and Charbonnier on each picture's norm."""
    norms = functional.mse_loss(result, target, reduction="none").mean((1, 2, 3))
    return ssim_loss(result, target) + _NORM_WEIGHT * (norms + 1e-6).sqrt().mean()


def over_steps(results: Sequence[Tensor], target: Tensor) -> Tensor:
    """Weigh each step's loss twice as much as the one before (equations 34 and 35)."""
    total = sum(2**k for k in range(len(results)))
    losses = [2**k / total * supervised(each, target) for k, each in enumerate(results)]
    return torch.stack(losses).sum()


def tucker_penalty(field: Tensor, rank_share: float = 0.4) -> Tensor:
    """Return how far a (C, H, W) field lies from its low-rank Tucker reconstruction.

    Noise and isolated spikes are what a low rank cannot express. The reconstruction is
    a fixed target: gradients through an SVD are slow and unstable.
    """
    channels, height, width = field.shape
    ranks = [channels, *(max(1, round(rank_share * side)) for side in (height, width))]
    with tensorly.backend_context("numpy", local_threadsafe=True):
        values = field.detach().cpu().numpy().astype(np.float64)
        if not values.any():
            return field.sum() * 0
        factors = tucker(values, ranks, n_iter_max=1, random_state=1)
        smooth = tensorly.tucker_to_tensor(factors)
    return charbonnier(field, torch.from_numpy(smooth).to(field))
