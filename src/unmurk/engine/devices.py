"""Where the models run."""

from functools import cache

import torch

from unmurk.errors import UnmurkError


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """Return the named device. "auto" is CUDA, then Apple's MPS, then the CPU."""
    if name == "auto":
        if torch.cuda.is_available():
            return choose_device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise UnmurkError(
            f"unknown device {name!r}: use auto, cpu, cuda, cuda:N or mps"
        ) from None
    present = {
        "cpu": True,
        "cuda": (device.index or 0) < torch.cuda.device_count(),
        "mps": torch.backends.mps.is_available(),
    }
    if not present.get(device.type, False):
        raise UnmurkError(f"device {device} is not available on this computer")
    if device.type == "cuda" and device.index is None:
        # Each thread has its own current GPU, and tensors always name theirs.
        return torch.device("cuda", torch.cuda.current_device())
    return device


def fast_precision(device: torch.device) -> torch.autocast:
    """Run convolutions in bfloat16, where that is faster."""
    return torch.autocast(device.type, torch.bfloat16, _has_fast_bfloat16(device))


def half_precision(device: torch.device) -> torch.autocast:
    """As `fast_precision`, for inference: older GPUs can then use their float16."""
    if _has_only_fast_float16(device):
        return torch.autocast(device.type, torch.float16)
    return fast_precision(device)


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether a GPU is full. The driver, its libraries and MPS each say so."""
    phrases = "out of memory", "_ALLOC_FAILED", "ALLOCATION_FAILED"
    return isinstance(error, torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(each in str(error) for each in phrases)
    )


@cache
def memory_of(device: torch.device) -> int:
    """Return all the bytes that a GPU has, in use or not."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return torch.mps.recommended_max_memory() if device.type == "mps" else 0


@cache
def _has_only_fast_float16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] == 7


@cache
def _has_fast_bfloat16(device: torch.device) -> bool:
    """Tell whether bfloat16 is native here. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())
