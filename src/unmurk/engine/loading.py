"""Models, loaded once for each process and device."""

import threading
from collections.abc import Hashable
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import cast

import torch

from unmurk.media.output import check_input
from unmurk.models.weights import M, Model, load_model

AnyPath = str | PathLike[str]

_loading = threading.Lock()


def loaded(kind: type[M], weights: AnyPath | None, device: torch.device) -> M:
    """Return the model for inference. A user's changed file is read again."""
    path, changed = None, 0
    if weights is not None:
        path = check_input(weights).resolve()
        changed = path.stat().st_mtime_ns
    with _loading:
        return cast(M, _load(cast(Hashable, kind), path, changed, device))


@lru_cache(maxsize=8)
def _load(
    kind: type[Model], path: Path | None, _changed: int, device: torch.device
) -> Model:
    model = load_model(kind, path).requires_grad_(False)
    return cast(Model, model.to(device, memory_format=torch.channels_last))  # type: ignore[call-overload]
