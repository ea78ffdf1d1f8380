"""Finding out whether the fused GPU kernels can run."""

import logging
from functools import cache
from typing import Protocol

import torch
from torch import Tensor

from unmurk.correction.field import Correction
from unmurk.correction.resample import Size


class Kernels(Protocol):
    def shrink(self, samples: Tensor, size: Size) -> Tensor: ...

    def correct(
        self,
        samples: Tensor,
        correction: Correction,
        black: float,
        white: float,
        out: Tensor,
    ) -> None: ...


@cache
def fused_kernels(device: torch.device, dtype: torch.dtype) -> Kernels | None:
    """Return the kernels for such samples, or None if the torch form must serve."""
    if device.type != "cuda":
        return None
    samples = torch.empty((2, 2, 1), dtype=dtype, device=device)
    field = torch.ones((1, 1, 1, 1), device=device)
    try:
        from unmurk.correction import triton_kernels

        triton_kernels.shrink(samples, (1, 1))
        triton_kernels.correct(samples, Correction(field, field), 0, 1, samples)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        # Triton, a C compiler, Python's headers, a writable cache or a recent enough
        # GPU may be missing, and each is reported in its own way.
        logging.getLogger("unmurk").info("no fused GPU kernels: %r", error)
        return None
    return triton_kernels
