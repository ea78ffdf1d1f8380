"""Muon for the hidden convolutions and AdamW for the rest."""

from typing import Any

import torch
from torch import Tensor, nn


class Optimiser:
    """Orthogonalised updates get a small network much further in a CPU's hour."""

    def __init__(self, model: nn.Module) -> None:
        trainable = [p for p in model.parameters() if p.requires_grad]
        self._trainable = trainable
        self._kernels = [p for p in trainable if _is_hidden_kernel(p)]
        # Muon takes only matrices. These are views, so its steps change the model.
        self._matrices = [_as_matrix(kernel.detach()) for kernel in self._kernels]
        rest = [p for p in trainable if not _is_hidden_kernel(p)]
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=1e-4, fused=True)
        ]
        if self._matrices:
            muon = torch.optim.Muon(
                self._matrices, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"
            )
            self._parts.append(muon)

    def step(self, loss: Tensor, learning_rate: float) -> None:
        for parameter in self._trainable:
            parameter.grad = None
        torch.autograd.backward(loss)
        if not nn.utils.clip_grad_norm_(self._trainable, 1.0).isfinite():
            return
        for kernel, matrix in zip(self._kernels, self._matrices, strict=True):
            gradient = kernel.grad
            matrix.grad = None if gradient is None else _as_matrix(gradient)
        for part in self._parts:
            part.param_groups[0]["lr"] = learning_rate
            part.step()

    def state(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def restore(self, state: list[dict[str, Any]]) -> None:
        for part, saved in zip(self._parts, state, strict=True):
            part.load_state_dict(saved)


def _is_hidden_kernel(parameter: Tensor) -> bool:
    return parameter.ndim == 4 and min(parameter.shape[:2]) >= 16


def _as_matrix(kernel: Tensor) -> Tensor:
    """View a channels-last kernel as a matrix with a row per output channel."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
