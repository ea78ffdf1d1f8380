"""Meta tensors have no values, so work that runs on them asks nothing of the host."""

from unittest import mock

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from unmurk.correction import hdr
from unmurk.correction.steady import effect_field, nudged
from unmurk.correction.surfaces import FrameSurface, PictureSurface
from unmurk.engine.dehazing import haze_correction
from unmurk.engine.recording import replayed
from unmurk.engine.restoring import Restoration
from unmurk.frames import Coding, Frame, Orientation

WHOLE = slice(0, 40), slice(0, 60)


class NoUploads(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and result.is_meta:
            assert function.__name__ not in ("tensor", "new_tensor")
            assert not any(each.is_cpu for each in args if torch.is_tensor(each))
        return result


def assert_recordable(work):
    # Autocast refuses the meta device, even to be switched off.
    with mock.patch("torch.autocast", mock.MagicMock()):
        work()
        with NoUploads():
            assert work().is_meta


def empty(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="meta")


def test_a_picture_can_be_recorded():
    def work():
        surface, out = PictureSurface(empty(40, 60, 4), 1, WHOLE), empty(40, 60, 4)
        surface.correct(haze_correction(surface.guide).scaled(0.5), out)
        return out

    assert_recordable(work)


def test_a_frame_can_be_recorded():
    planes = [empty(40 // step, 60 // step, dtype=torch.uint16) for step in (1, 2, 2)]
    frame = Frame(tuple(planes), Coding(10, transfer="hlg"), Orientation(1, True))

    def work():
        surface = FrameSurface(frame, torch.device("meta"), WHOLE)
        correction = haze_correction(surface.guide)
        nudge = effect_field(correction, surface.guide)[0].permute(1, 2, 0)
        return surface.corrected_planes(nudged(correction, surface.guide, nudge))[0]

    assert_recordable(work)


def test_a_survey_can_be_recorded():
    job = Restoration.of(steps=2)

    assert_recordable(lambda: job.survey(empty(1, 3, 40, 60), "haze").after)


@pytest.mark.parametrize("transfer", ["hlg", "pq"])
def test_hdr_curves_are_followed_as_numpy_does(transfer):
    light, codes = hdr._light(transfer), np.linspace(0, 1, 1024)
    values = np.linspace(-0.1, 8, 999) ** 3
    found = hdr.interpolate(*(torch.tensor(x).float() for x in (values, light, codes)))

    np.testing.assert_allclose(found, np.interp(values, light, codes), atol=1e-5)


def test_replays_run_no_python_and_keep_earlier_results(cuda):
    calls = []

    def doubled(values):
        calls.append(None)
        return [2 * values, None]

    inputs = torch.arange(9.0, device=cuda)
    results = [replayed("doubled", doubled, each)[0] for each in inputs]

    assert torch.equal(torch.stack(results), 2 * inputs)
    assert len(calls) == 3


def test_work_that_cannot_be_recorded_is_still_done(gpu):
    inputs = torch.arange(4.0, device=gpu)
    results = [replayed("asks", lambda x: x * x.item(), each) for each in inputs]

    assert torch.equal(torch.stack(results), inputs**2)
    assert torch.rand(3, device=gpu).max() < 1
