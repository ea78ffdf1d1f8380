"""Where the models run."""

import torch

from unmurk.errors import UnmurkError


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """Return the named device. "auto" is CUDA, then Apple's MPS, then the CPU."""
    if name == "auto":
        if torch.cuda.is_available():
            return torch.device("cuda")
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
    return device


def fast_precision(device: torch.device) -> torch.autocast:
    """Run convolutions in bfloat16, where that is faster."""
    return torch.autocast(device.type, torch.bfloat16, _has_fast_bfloat16(device))


def _has_fast_bfloat16(device: torch.device) -> bool:
    """Tell whether bfloat16 is native here. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())
