"""Loading the engine on a worker, while the window goes on drawing."""

import importlib
import sys
import threading
from functools import cache

from unmurk.errors import UnmurkError

_loading = threading.Lock()


def load_engine() -> None:
    with _loading:
        _load()


@cache
def _load() -> None:
    # Drawing lets go of the interpreter at each of its hundreds of OpenGL calls, and
    # would wait a whole interval to get it back from an import.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(0.0002)
    try:
        importlib.import_module("unmurk.plugin.restorers")
    except OSError as error:
        raise UnmurkError(
            f"PyTorch did not load: {error}. If it loads in plain Python, start napari "
            'with: python -c "import torch, napari; napari.Viewer(); napari.run()"'
        ) from error
    finally:
        sys.setswitchinterval(interval)


def device_name(device: str) -> str:
    """Name the device that this setting picks. It loads the engine."""
    load_engine()
    import torch

    from unmurk.engine.devices import choose_device

    chosen = choose_device(device)
    if chosen.type == "cuda":
        return torch.cuda.get_device_name(chosen)
    return "Apple GPU" if chosen.type == "mps" else "CPU"
