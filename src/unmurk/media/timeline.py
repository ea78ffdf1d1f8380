"""When the frames of a live source happened, and when each is due."""

from fractions import Fraction
from typing import NamedTuple

from unmurk.media.clock import Clock

TIME_BASE = Fraction(1, 90_000)
# Two of Matroska's ticks.
_SHORTEST_STEP = 0.002
# A stream's clock that gains this much on ours in one frame has been set, not run.
_LEAP_SECONDS = 5.0
# Frames that come in a burst are due at this fraction of their spacing. Below 1, it
# lets no delay last.
_CATCHING_UP = 0.75
# The first frames meet cold caches and an encoder that is starting.
_START_SECONDS = 0.5


class Moment(NamedTuple):
    """A frame's time from the first frame, and when it is due by `time.monotonic`."""

    seconds: float
    due: float


class Timeline:
    """One rising clock for all connections, on which a break takes its true time."""

    def __init__(self) -> None:
        self._last: Moment | None = None
        self._origin = self._arrived = 0.0

    def seconds_at(self, instant: float) -> float:
        """Return the time that a frame would get if it arrived after a break."""
        return instant - self._origin

    def connect(
        self,
        time_base: Fraction | None,
        rate: Fraction,
        now: float,
        *,
        is_paced: bool = False,
    ) -> None:
        """Start on a new stream. Without a time base, frames are timed as they come."""
        self._time_base, self._interval = time_base, float(1 / rate)
        self._clock = None
        if time_base:
            self._clock = Clock(time_base, max(1, round(1 / rate / time_base)))
        self._connected, self._is_paced = now, is_paced
        self._stamped: float | None = None

    def place(self, stamp: int | None, arrived: float) -> Moment:
        """Take the next frame's timestamp and time of arrival."""
        stamped, has_restarted = arrived, False
        if self._clock and self._time_base:
            stamped = float(self._clock.tick(stamp, None) * self._time_base)
            has_restarted = bool(self._clock.restarts)
            self._clock.restarts.clear()
        if self._last is None or self._stamped is None:
            moment = self._first(arrived)
        else:
            step, waited = stamped - self._stamped, arrived - self._arrived
            if has_restarted or step > waited + self._interval + _LEAP_SECONDS:
                # Over UDP a sender can stop and start again with no new connection.
                step = self._interval if self._is_paced else max(waited, self._interval)
            if not self._clock:
                step = max(step, _SHORTEST_STEP)
            spacing = step if self._is_paced else _CATCHING_UP * step
            due = max(arrived, self._last.due + spacing)
            moment = Moment(self._last.seconds + step, due)
        self._last, self._stamped, self._arrived = moment, stamped, arrived
        return moment

    def _first(self, arrived: float) -> Moment:
        due = max(arrived, self._connected) + (0 if self._is_paced else _START_SECONDS)
        if self._last is None:
            self._origin = arrived
            return Moment(0.0, due)
        earliest = self._last.seconds + self._interval
        return Moment(max(self.seconds_at(arrived), earliest), due)
