import pytest
import torch

from unmurk.models.pyramid import PyramidNet
from unmurk.models.weights import load_model, save_model

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    """Two worker processes on loopback, each restarted if it dies."""
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=tmp_path_factory.mktemp("workers"),
        memory_limit=0,
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


@pytest.fixture
def own_weights(tmp_path):
    """A dehazer that differs from the one that ships."""
    model = load_model(PyramidNet)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.mul_(0.8)
    save_model(model, tmp_path / "own.safetensors")
    return tmp_path / "own.safetensors"
