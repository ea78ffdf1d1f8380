import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from unmurk.models.drmir import updates
from unmurk.models.drmir.finish import without_grain
from unmurk.models.drmir.network import PAPER, Drmir, DrmirConfig
from unmurk.models.drmir.reference import Reference
from unmurk.models.weights import load_model
from unmurk.training.losses import over_steps

ENERGIES = {
    updates.update_z: lambda z, o, t, d, b, w: (
        (o - (t * z + d)) ** 2 + w * (z - b) ** 2
    ),
    updates.update_p: lambda p, o, b, t, q, w: (
        (o - (p * b + q)) ** 2 + w * (p - t) ** 2
    ),
    updates.update_q: lambda q, o, b, d, p, w: (
        (o - (p * b + q)) ** 2 + w * (q - d) ** 2
    ),
}


@pytest.mark.parametrize("update", ENERGIES)
@pytest.mark.parametrize("step", [0, 5])
def test_each_closed_form_minimises_its_energy(update, step):
    torch.manual_seed(step)
    given = (*torch.rand(4, 500, dtype=torch.float64), updates.penalty(step))
    best = update(*given).requires_grad_()

    energy = ENERGIES[update](best, *given)

    assert torch.autograd.grad(energy.sum(), best)[0].abs().max() < 1e-12
    for miss in (-0.01, 0.01):
        assert (ENERGIES[update](best + miss, *given) > energy).all()


def test_penalties_follow_the_papers_schedule():
    assert [updates.penalty(step) for step in (0, 1, 5)] == pytest.approx(
        [0.5, 0.55, 0.75]
    )


def test_the_papers_configuration_costs_what_the_paper_says():
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        picture = torch.rand(1, 3, 256, 256)
        Drmir(PAPER)(picture, Reference(picture, picture, torch.rand(1, 5)))

    assert counter.get_total_flops() / 2e9 == pytest.approx(99.23, rel=0.15)


@pytest.mark.parametrize(
    "config",
    [DrmirConfig(grain_filter=True, finisher_width=8), PAPER],
    ids=["compact", "paper"],
)
def test_every_weight_learns_from_the_picture(config):
    """The reference's own loss is left out: its branch must reach the result."""
    torch.manual_seed(0)
    model = Drmir(config)
    for parameter in model.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    degraded, clean = torch.rand(2, 1, 3, 35, 41)

    steps = model(degraded, Reference.of(degraded, clean, 32))
    over_steps([step.clean for step in steps], clean).backward()

    assert len(steps) == 6
    assert [name for name, p in model.named_parameters() if not p.grad.any()] == []


def test_the_grain_filter_smooths_more_where_more_was_amplified():
    torch.manual_seed(0)
    model, noise = load_model(Drmir), torch.randn(1, 3, 32, 32)
    dark, lit = (
        without_grain(0.5 + noise, torch.full_like(noise, level), model.grain)
        for level in (0.05, 1)
    )

    assert dark.std() < lit.std() < noise.std()
    assert dark.mean().item() == pytest.approx(0.5 + noise.mean().item(), abs=0.01)
