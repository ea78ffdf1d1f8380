"""The times of live frames, without waiting for any."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unmurk.media.timeline import Timeline

MILLISECONDS, RATE = Fraction(1, 1000), Fraction(25)


def placed(*connections, time_base=MILLISECONDS):
    timeline, moments = Timeline(), []
    for frames in connections:
        timeline.connect(time_base, RATE, now=0)
        moments += [timeline.place(stamp, arrived) for stamp, arrived in frames]
    return np.array(moments).T


def test_a_break_lasts_as_long_as_it_did():
    seconds, _ = placed([(900, 50.0), (940, 50.07)], [(0, 53.0), (40, 53.01)])
    assert seconds == pytest.approx([0, 0.04, 3, 3.04])


@pytest.mark.parametrize("leap", [3_600_000, -3_600_000])
def test_a_camera_that_sets_its_clock_leaves_no_gap(leap):
    stamps = [0, 40, 80 + leap, 120 + leap]
    seconds, _ = placed([(stamp, n * 0.04) for n, stamp in enumerate(stamps)])
    assert seconds == pytest.approx([0, 0.04, 0.08, 0.12])


def test_a_sender_that_starts_again_unannounced_leaves_its_gap():
    seconds, _ = placed([(9000, 0.0), (9040, 0.04), (0, 3.0), (40, 3.04)])
    assert seconds == pytest.approx([0, 0.04, 3, 3.04])


def test_a_burst_is_not_late_and_leaves_no_lasting_delay():
    arrivals = [max(n * 0.04, 2.0) for n in range(500)]
    _, due = placed([(40 * n, at) for n, at in enumerate(arrivals)])
    assert due[50] > arrivals[50] + 1
    assert due[-1] == arrivals[-1]


@given(
    st.lists(
        st.lists(
            st.tuples(st.none() | st.integers(0, 10**7), st.floats(0, 9)), min_size=1
        ),
        min_size=1,
    ),
    st.sampled_from([None, MILLISECONDS]),
)
def test_time_always_rises(connections, time_base):
    clock = iter(np.cumsum([wait for each in connections for _, wait in each]))
    timed = [[(stamp, next(clock)) for stamp, _ in each] for each in connections]
    seconds, _ = placed(*timed, time_base=time_base)
    assert seconds[0] == 0
    assert (np.diff(seconds) > 0.0009).all()
