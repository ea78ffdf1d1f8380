"""Muon for the hidden convolutions and AdamW for the rest."""

from typing import Any

import torch
from torch import Tensor, nn

_KERNEL_DECAY = 0.05


class Optimiser:
    """Orthogonalised updates get a small network much further in the same steps.

    A step never waits for its device, and reads its rate from there, so that a CUDA
    graph can hold it.
    """

    def __init__(self, trainable: list[nn.Parameter]) -> None:
        self._trainable = trainable
        self._kernels = [p for p in self._trainable if _is_hidden_kernel(p)]
        self.rate = self._trainable[0].new_zeros(())
        self._adam = torch.optim.AdamW(
            [p for p in self._trainable if not _is_hidden_kernel(p)],
            self.rate,
            betas=(0.9, 0.99),
            weight_decay=1e-4,
            fused=True,
            capturable=self.rate.is_cuda,
        )
        # Muon takes only matrices, and its rate only from the host. With a rate and a
        # decay of 1, it overwrites these with the bare updates.
        self._updates = [torch.zeros_like(_as_matrix(p)) for p in self._kernels]
        self._muon = torch.optim.Muon(
            [{"params": self._updates}], 1.0, 1.0, adjust_lr_fn="match_rms_adamw"
        )

    def step(self, loss: Tensor) -> None:
        for parameter in self._trainable:
            parameter.grad = None
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(self._trainable, 1.0)
        with torch.no_grad():
            for parameter in self._trainable:
                if parameter.grad is not None:
                    parameter.grad.nan_to_num_(0, 0, 0)
            for kernel, update in zip(self._kernels, self._updates, strict=True):
                update.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
            self._adam.step()
            self._muon.step()  # type: ignore[no-untyped-call]
            for kernel, update in zip(self._kernels, self._updates, strict=True):
                if update.grad is not None:
                    matrix = _as_matrix(kernel)
                    matrix.addcmul_(update.sub(matrix, alpha=_KERNEL_DECAY), self.rate)

    def state(self) -> list[dict[str, Any]]:
        return [self._adam.state_dict(), self._muon.state_dict()]

    def restore(self, state: list[dict[str, Any]]) -> None:
        for part, saved in zip((self._adam, self._muon), state, strict=False):
            # The groups hold this run's rate, and settings that depend on the device.
            part.load_state_dict(part.state_dict() | {"state": saved["state"]})
        self._adam.param_groups[0]["lr"] = self.rate


def _is_hidden_kernel(parameter: Tensor) -> bool:
    return parameter.ndim == 4 and min(parameter.shape[:2]) >= 16


def _as_matrix(kernel: Tensor) -> Tensor:
    """View a channels-last kernel as a matrix with a row per output channel."""
    return kernel.detach().permute(0, 2, 3, 1).view(len(kernel), -1)
