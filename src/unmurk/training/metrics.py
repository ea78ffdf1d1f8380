"""Picture quality against a ground truth, for RGB floats from 0 to 1."""

import numpy as np
from skimage.metrics import mean_squared_error, structural_similarity

from unmurk.training.scenes import Picture

SSIM_WINDOW = 11


def psnr(result: Picture, target: Picture) -> float:
    """Return RGB PSNR in dB, capped at 60 so that one exact match can't rule a mean."""
    return float(-10 * np.log10(max(mean_squared_error(result, target), 1e-6)))


def ssim(result: Picture, target: Picture) -> float:
    """Return SSIM with its authors' window: Gaussian, sigma 1.5, 11 pixels wide."""
    return float(
        structural_similarity(
            result,
            target,
            data_range=1,
            channel_axis=2,
            gaussian_weights=True,
            sigma=1.5,
            use_sample_covariance=False,
        )
    )
