import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import unmurk
from unmurk.models.classifier import Classifier
from unmurk.models.drmir.network import Drmir
from unmurk.models.drmir.reference import Reference
from unmurk.models.pyramid import PyramidConfig, PyramidNet
from unmurk.models.weights import SHIPPED, load_model, save_model, shipped_weights

RELEASED = Path(__file__).with_name("released")
GOOD = shipped_weights(PyramidNet).read_bytes()


def test_weights_carry_their_configuration(tmp_path):
    model = PyramidNet(PyramidConfig(base_widths=(8, 24)))
    save_model(model, tmp_path / "w.safetensors")

    again = load_model(PyramidNet, tmp_path / "w.safetensors")

    assert again.config == model.config
    torch.testing.assert_close(
        again.state_dict(), model.state_dict(), atol=1e-3, rtol=0
    )


def test_all_shipped_weights_fit_in_25_mb():
    assert 0 < sum(path.stat().st_size for path in SHIPPED.iterdir()) < 25e6


def described(**changes):
    description = {"format": 1, "model": "pyramid", "config": {}} | changes
    metadata = {"unmurk": json.dumps(description)}
    return lambda path: save_file({"a": torch.zeros(1)}, path, metadata)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: path.write_bytes(GOOD[:-1000]), "damaged"),
        (lambda path: path.write_bytes(GOOD[:-1000] + b"\xff" * 1000), "damaged"),
        (lambda path: path.write_bytes(GOOD[:-1000] + bytes(1000)), "damaged"),
        (lambda path: torch.save({"a": torch.zeros(1)}, path), "damaged"),
        (lambda path: save_file({"a": torch.zeros(1)}, path), "not made by unmurk"),
        (
            lambda path: path.write_bytes(shipped_weights(Classifier).read_bytes()),
            "classifier",
        ),
        (described(format=99), "newer release"),
        (described(config={"base_widths": [10**6, 10**6]}), "damaged"),
        (described(config={"colour": "red"}), "damaged"),
    ],
)
def test_bad_weights_get_one_line_that_names_the_cause(tmp_path, hazy, write, cause):
    path = tmp_path / "w.safetensors"
    write(path)

    with pytest.raises(
        unmurk.UnmurkError, match=rf"^[^\n]*w.safetensors: .*{cause}[^\n]*$"
    ):
        unmurk.dehaze(hazy, weights=path)


def test_released_weights_files_give_the_results_that_they_gave():
    """The files hold tiny random networks, and were written by past releases."""
    then = load_file(RELEASED / "results.safetensors")
    picture = then["degraded"]
    pyramid = load_model(PyramidNet, RELEASED / "pyramid-format-1.safetensors")
    reference = Reference.of(picture, then["clean"], 32)

    dehazed = pyramid(picture).correction.apply(picture)

    torch.testing.assert_close(dehazed, then["pyramid"], atol=1e-4, rtol=0)
    for version, key in ((1, "drm-ir"), (2, "drm-ir-2")):
        drmir = load_model(Drmir, RELEASED / f"drm-ir-format-{version}.safetensors")
        restored = drmir(picture, reference)[-1].clean
        torch.testing.assert_close(restored, then[key], atol=1e-4, rtol=0)


def test_a_checkpoint_is_not_called_damaged(tmp_path, hazy):
    torch.save({"step": 1}, tmp_path / "w.safetensors.resume")
    with pytest.raises(unmurk.UnmurkError, match="unfinished training"):
        unmurk.dehaze(hazy, weights=tmp_path / "w.safetensors.resume")
