import os

import pytest
import torch

from unmurk.engine import fallback, gpu_pictures, recording
from unmurk.engine.devices import choose_device

if not torch.cuda.is_available():
    # Where Triton is installed, it can then run its kernels on CPU tensors.
    os.environ.setdefault("TRITON_INTERPRET", "1")


@pytest.fixture
def gpu(caplog):
    """A GPU that must do the work itself: a fallback would pass every comparison."""
    if not torch.accelerator.is_available():
        pytest.skip("needs a GPU")
    recording.free_memory()
    fallback._report.cache_clear()
    yield choose_device()
    assert not [each.message for each in caplog.get_records("call")]


@pytest.fixture
def cuda(gpu, caplog):
    """A CUDA device on which neither the kernels nor a recording may fail either."""
    if gpu.type != "cuda":
        pytest.skip("needs CUDA")
    caplog.set_level("INFO", "unmurk")
    return gpu


@pytest.fixture
def device(monkeypatch, request):
    """The GPU. Without one, the CPU, whose tensors then take the GPU's path."""
    if torch.accelerator.is_available():
        return request.getfixturevalue("cuda" if torch.cuda.is_available() else "gpu")
    monkeypatch.setattr(gpu_pictures, "suits_lanes", lambda *_: True)
    monkeypatch.setattr(fallback, "_report", pytest.fail)
    return torch.device("cpu")
