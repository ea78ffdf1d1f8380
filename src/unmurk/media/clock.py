"""Rising timestamps for streams whose own are missing, repeated or restarted."""

from collections.abc import Iterable
from fractions import Fraction

# A step back longer than this is a new recording joined on, not jitter.
_RESTART_SECONDS = Fraction(1, 2)


class Clock:
    """Passes good timestamps through untouched, and mends the others.

    `restarts` lists the seconds added from each jump back on. Giving the picture's
    list to the sound's clock keeps the two in sync.
    """

    def __init__(
        self, time_base: Fraction, usual_duration: int, follow: Iterable[Fraction] = ()
    ) -> None:
        self.restarts: list[Fraction] = []
        self._time_base, self._follow = time_base, iter(follow)
        self._usual_duration = usual_duration
        self._restart = _RESTART_SECONDS / time_base
        self._offset = 0
        self._first_stamp: int | None = None
        self._last: int | None = None
        self._last_duration = usual_duration

    def tick(self, stamp: int | None, duration: int | None) -> int:
        """Return the time of the next frame, in the stream's ticks."""
        if self._last is None:
            self._first_stamp = stamp
            time = stamp or 0
        else:
            time = self._after(self._last, stamp)
        self._last, self._last_duration = time, duration or self._usual_duration
        return time

    def _after(self, last: int, stamp: int | None) -> int:
        due = last + self._last_duration
        # Some files give every frame the same time.
        if stamp is None or stamp == self._first_stamp:
            return due
        self._first_stamp = None
        time = stamp + self._offset
        if last - time > self._restart:
            self.restarts.append(next(self._follow, (due - stamp) * self._time_base))
            self._offset = round(self.restarts[-1] / self._time_base)
            time = stamp + self._offset
        return time if time > last else last + max(1, self._last_duration // 8)
