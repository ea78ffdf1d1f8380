"""Loading the engine on a worker, while the window goes on drawing."""

import ctypes
import gc
import importlib.util
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np

import unmurk
from unmurk.errors import UnmurkError

_loading = threading.Lock()


def load_engine() -> None:
    with _loading:
        _load()


@cache
def _load() -> None:
    with _sharing_the_interpreter():
        try:
            _preload_torch()
            importlib.import_module("unmurk.plugin.restorers")
        except OSError as error:
            raise UnmurkError(
                f"PyTorch did not load: {error}. If it loads in plain Python, start "
                'with: python -c "import torch, napari; napari.Viewer(); napari.run()"'
            ) from error
        # The first picture compiles the kernels.
        unmurk.dehaze(np.full((32, 32, 3), 128, np.uint8), device="cpu")


@contextmanager
def _sharing_the_interpreter() -> Iterator[None]:
    # Drawing lets go of the interpreter at each of its hundreds of OpenGL calls, and
    # would wait a whole interval to get it back from an import.
    interval, was_collecting = sys.getswitchinterval(), gc.isenabled()
    sys.setswitchinterval(0.0002)
    # So many new objects would set off full collections, which stop every thread.
    gc.disable()
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        if not gc.get_freeze_count():
            # Together these file the objects as old, without looking at them.
            gc.freeze()
            gc.unfreeze()
        if was_collecting:
            gc.enable()


def _preload_torch() -> None:
    """Load torch's largest library with the interpreter free, as `import` does not.

    If it fails here, the import does the work.
    """
    spec = importlib.util.find_spec("torch")
    if sys.platform == "linux" and spec and spec.origin:
        library = Path(spec.origin).with_name("lib") / "libtorch_cpu.so"
        ctypes.CDLL(None).dlopen(os.fsencode(library), os.RTLD_NOW)


def device_name(device: str) -> str:
    """Name the device that this setting picks. It loads the engine."""
    load_engine()
    import torch

    from unmurk.engine.devices import choose_device

    chosen = choose_device(device)
    if chosen.type == "cuda":
        return torch.cuda.get_device_name(chosen)
    return "Apple GPU" if chosen.type == "mps" else "CPU"
