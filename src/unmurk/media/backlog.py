"""Packets that have arrived from a live source and wait to be decoded."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import av

from unmurk.media.connection import Connection, unlogged

_MAX_BYTES = 64 * 2**20
_MAX_SOUND_PACKETS = 200_000
_MEASURING_SECONDS = 0.6
# Packets closer than this were waiting in a buffer.
_BURST_SECONDS = 0.002
_CLOSING_SECONDS = 0.5


class Arrival(NamedTuple):
    packet: "av.Packet[Any]"
    at: float


class Backlog:
    """Reads a connection on a thread, so that the times of arrival are true."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._waiting: deque[Arrival] = deque()
        # Each with the number of pictures' packets that came before it.
        self._sound: deque[tuple[int, av.Packet[Any]]] = deque(
            maxlen=_MAX_SOUND_PACKETS
        )
        self._bytes = self._taken = 0
        self._changed = threading.Condition()
        self._has_ended = False
        self._reader = threading.Thread(
            target=self._read, name="unmurk-receive", daemon=True
        )
        self._reader.start()

    def __iter__(self) -> Iterator[Arrival]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._has_ended)
                if not self._waiting:
                    return
                arrival = self._take()
            yield arrival

    def sound(self) -> Iterator["av.Packet[Any]"]:
        """Yield the sound that came ahead of the next picture."""
        while self._sound and self._sound[0][0] <= self._taken:
            yield self._sound.popleft()[1]

    def skip_to_keyframe(self) -> int:
        """Discard all before the next keyframe, if it is here. Return how many."""
        with self._changed:
            starts = (
                n for n, each in enumerate(self._waiting) if each.packet.is_keyframe
            )
            count = next(starts, 0)
            for _ in range(count):
                self._take()
            return count

    def measure_rate(self) -> Fraction | None:
        """Time the first packets of a source that does not state its frame rate."""

        def spaced() -> list[float]:
            times = [each.at for each in self._waiting]
            burst = sum(at - times[0] < _BURST_SECONDS * len(times) for at in times)
            return times[max(burst - 1, 0) :]

        def is_enough() -> bool:
            times = spaced()
            return len(times) > 2 and times[-1] - times[0] > _MEASURING_SECONDS

        with self._changed:
            self._changed.wait_for(
                lambda: self._has_ended or self._bytes >= _MAX_BYTES or is_enough()
            )
            if len(times := spaced()) < 2:
                return None
            interval = (times[-1] - times[0]) / (len(times) - 1)
            # Those that waited while the source was probed were sent at this rate too.
            held = len(self._waiting) - len(times)
            for number in range(held):
                sent = times[0] - (held - number) * interval
                self._waiting[number] = self._waiting[number]._replace(at=sent)
        rate = 1 / interval
        return Fraction(round(rate)) if rate > 1 else Fraction(1, round(interval))

    def close(self) -> None:
        """End the iteration. A read that hangs closes the source when it times out."""
        with self._changed:
            self._has_ended = True
            self._waiting.clear()
            self._changed.notify_all()
        self._reader.join(_CLOSING_SECONDS)

    def _take(self) -> Arrival:
        arrival = self._waiting.popleft()
        self._bytes -= arrival.packet.size
        self._taken += 1
        self._changed.notify_all()
        return arrival

    def _read(self) -> None:
        with unlogged():
            try:
                for packet in self._connection.packets():
                    if not self._add(Arrival(packet, time.monotonic())):
                        break
            finally:
                self._connection.close()
                with self._changed:
                    self._has_ended = True
                    self._changed.notify_all()

    def _add(self, arrival: Arrival) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._bytes < _MAX_BYTES or self._has_ended)
            if arrival.packet.stream is self._connection.sound:
                self._sound.append((self._taken + len(self._waiting), arrival.packet))
            elif not self._has_ended:
                self._waiting.append(arrival)
                self._bytes += arrival.packet.size
                self._changed.notify_all()
            return not self._has_ended
