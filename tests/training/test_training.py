import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

import unmurk
from unmurk.cli.app import app
from unmurk.media.stills import Still, read_still, write_still
from unmurk.tasks import TASKS
from unmurk.training import loop, metrics
from unmurk.training.camera import as_floats
from unmurk.training.courses import prepare_course
from unmurk.training.data import Library
from unmurk.training.examples import synthetic_pair
from unmurk.training.folders import paired_sets
from unmurk.training.losses import charbonnier, over_steps, ssim_loss, tucker_penalty
from unmurk.training.scenes import Photo


def save(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_still(path, Still(np.ascontiguousarray(picture)))


@pytest.fixture
def data(tmp_path, clean, hazy):
    for index in range(3):
        part = np.s_[:96, 120 * index : 120 * index + 128]
        save(tmp_path / f"clean/{index}.png", clean[part])
        save(tmp_path / f"haze/own/Hazy/Shot{index}.PNG", hazy[part])
        save(tmp_path / f"haze/own/GT/shot{index}.jpg", clean[part])
    return tmp_path


def course_on(data, name, **start):
    return prepare_course(name, Library(data), torch.device("cpu"), **start)


@pytest.mark.parametrize("name", ["pyramid", "estimator", "drm-ir", "classifier"])
def test_a_stopped_run_ends_with_the_same_weights(data, monkeypatch, name):
    monkeypatch.setattr(loop, "_STEPS_PER_CHECKPOINT", 1)
    schedule = loop.Schedule(steps=2, learning_rate=0.05, seed=3)
    whole, resumed = data / "whole.safetensors", data / "resumed.safetensors"
    start = course_on(data, name).model.state_dict()

    def stop(_report):
        raise KeyboardInterrupt

    loop.train(course_on(data, name), schedule, whole)
    with pytest.raises(KeyboardInterrupt):
        loop.train(course_on(data, name), schedule, resumed, stop)
    assert not resumed.exists()
    steps = []
    loop.train(course_on(data, name), schedule, resumed, lambda r: steps.append(r.step))

    assert steps == [2]
    assert whole.read_bytes() == resumed.read_bytes()
    assert any(
        not torch.equal(v.float(), start[k]) for k, v in load_file(whole).items()
    )


def test_the_command_trains_a_model_that_dehazes(data, hazy, clean, psnr):
    weights = data / "own.safetensors"
    settings = ["--scratch", "--steps", "40", "--learning-rate", "0.005"]

    result = CliRunner().invoke(app, ["train", str(data), str(weights), *settings])

    assert "step 40 of 40, held out: synthetic haze" in result.output
    assert psnr(unmurk.dehaze(hazy, weights=weights), clean) > psnr(hazy, clean) + 0.3


def test_evaluate_scores_what_users_get(data):
    sheet = data / "sheet.jpg"
    result = CliRunner().invoke(
        app, ["evaluate", str(data / "haze"), "--sheet", str(sheet)]
    )

    (pairs,) = paired_sets(data / "haze").values()
    pixels = [[read_still(path).pixels for path in pair] for pair in pairs]
    expected = np.mean(
        [metrics.psnr(unmurk.dehaze(a) / 255, b / 255) for a, b in pixels]
    )
    assert result.output.splitlines()[1].split()[2] == f"{expected:.2f}"
    assert read_still(sheet).pixels.shape == (400, 1680, 3)


def test_an_ambiguous_pair_is_named(data, clean):
    save(data / "haze/own/GT/shot1.png", clean)
    with pytest.raises(unmurk.UnmurkError, match=r"shot1\.jpg and .*shot1\.png"):
        paired_sets(data)


@pytest.mark.parametrize("task", TASKS)
def test_synthesis_is_seeded_varied_and_in_range(clean, task):
    photo = Photo(clean[::2, ::2].copy())

    def made(seed):
        rng = np.random.default_rng(seed)
        return np.stack(
            synthetic_pair(rng, task, as_floats(photo.pixels), photo.layout)
        )

    pairs = np.stack([made(seed) for seed in range(20)])
    change = (pairs[:, 0] - pairs[:, 1]).mean(axis=(1, 2, 3))

    np.testing.assert_array_equal(made(4), pairs[4])
    assert pairs.dtype == np.float32
    assert -0.01 <= pairs.min() < pairs.max() <= 1.01
    assert np.sign(np.median(change)) == (-1 if task == "low-light" else 1)
    assert change.std() > 0.01


def test_charbonnier_and_its_gradient_follow_the_formula():
    result, target = torch.rand(2, 3, 8, 8, requires_grad=True), torch.rand(2, 3, 8, 8)
    losses = charbonnier(result, target), ((result - target) ** 2 + 1e-6).sqrt().mean()

    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(each, result) for each in losses))


def test_the_ssim_loss_agrees_with_the_metric(clean, rainy):
    pictures = [as_floats(each) for each in (rainy, clean)]
    loss = ssim_loss(
        *(torch.from_numpy(each).permute(2, 0, 1)[None] for each in pictures)
    )
    assert 1 - float(loss) == pytest.approx(metrics.ssim(*pictures), abs=0.01)


def test_each_step_weighs_twice_the_last():
    target = torch.zeros(1, 3, 8, 8)
    right = over_steps([target] * 2, target)
    early, late = (
        over_steps(order, target) - right
        for order in ([target + 1, target], [target, target + 1])
    )
    assert float(late / early) == pytest.approx(2, abs=1e-3)


def test_tucker_penalises_noise_and_not_structure():
    torch.manual_seed(0)
    smooth = torch.linspace(0, 1, 30)[:, None] * torch.rand(3, 1, 40)
    assert tucker_penalty(smooth) < 2e-3
    assert tucker_penalty(smooth + 0.05 * torch.randn_like(smooth)) > 0.02
