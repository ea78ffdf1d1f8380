import pytest
import torch

from unmurk.training import metrics
from unmurk.training.camera import as_floats
from unmurk.training.losses import (
    blemishes,
    charbonnier,
    gloom,
    halos,
    over_steps,
    ssim_loss,
    tucker_penalty,
)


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


def test_gain_is_penalised_only_where_there_is_no_detail():
    torch.manual_seed(0)
    gain = torch.full((1, 1, 16, 16), 4.0)
    sky, leaves = torch.full((1, 3, 64, 64), 0.8), torch.rand(1, 3, 64, 64)

    assert blemishes(sky, sky, gain) > 5 * blemishes(leaves, leaves, gain)
    assert blemishes(sky, sky, gain / 4) == 0


def test_gloom_is_a_dull_picture_made_much_darker():
    dull, bright, night = (
        torch.full((1, 3, 8, 8), level) for level in (0.35, 0.8, 0.05)
    )

    assert gloom(dull / 2, dull) > 0.05
    over_a_dashboard = torch.cat([bright, night, night], dim=2)
    assert gloom(over_a_dashboard / 2, over_a_dashboard, shadow=0.25) == 0
    assert gloom(bright / 2, bright) == gloom(night, night) == 0


def test_a_halo_is_an_error_in_the_sky_beside_what_changed():
    hazy = torch.full((1, 3, 64, 64), 0.8)
    target = hazy.clone()
    target[:, :, 32:] = 0.3

    def with_a_line_at(row):
        result = target.clone()
        result[:, :, row] += 0.1
        return halos(result, target, hazy)

    assert with_a_line_at(30) > 0
    assert with_a_line_at(5) == with_a_line_at(34) == 0
