import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real media and evaluation sets, too large for the repository."""
    if not os.environ.get("UNMURK_DATA"):
        pytest.skip("UNMURK_DATA is not set")
    return Path(os.environ["UNMURK_DATA"])
