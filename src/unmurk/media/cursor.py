"""Decode forward from any frame of an indexed video."""

from collections.abc import Iterator

from unmurk.errors import UnmurkError
from unmurk.frames import Frame
from unmurk.media.describe import Describer, origin_of
from unmurk.media.index import FrameIndex
from unmurk.media.source import Decoded, VideoSource

# No codec shows a frame more than this many packets out of turn.
_MAX_REORDERING = 32
# A seek empties the decoder, which costs about as much as decoding this many frames.
_SEEK_COST = 4


class Cursor:
    """A decoder that stays where it stopped. For one thread at a time."""

    def __init__(self, index: FrameIndex, describe: Describer) -> None:
        self._index = index
        self._describe = describe
        self._source: VideoSource | None = None
        self._pictures: Iterator[Decoded] = iter(())
        self._next: int | None = None

    def close(self) -> None:
        self._pictures, self._next = iter(()), None
        if self._source:
            self._source.close()
            self._source = None

    def frame(self, wanted: int) -> Frame:
        return next(frame for at, frame in self.walk_to(wanted) if at == wanted)

    def walk_to(self, wanted: int) -> Iterator[tuple[int, Frame]]:
        """Yield the numbered frames decoded on the way, then the one wanted."""
        place = self._index.start_for(wanted)
        first = self._index.first_frame(place)
        if self._next is None or not first - _SEEK_COST <= self._next <= wanted:
            self._restart(place)
        # Some keyframes only begin a gradual refresh, and need a longer run-up.
        for earlier in (place - 1, place - 3, None):
            for number, frame in self._advance(wanted):
                if number == wanted and (earlier is None or not is_damaged(frame)):
                    yield number, frame
                    return
                if number < wanted and not is_damaged(frame):
                    yield number, frame
            if earlier is not None:
                self._restart(max(earlier, 0))
        raise UnmurkError(
            f"{self._index.path}: frame {wanted} is damaged and cannot be decoded"
        )

    def _restart(self, place: int) -> None:
        self._next = None
        self._source = self._source or VideoSource(self._index.path)
        packets = self._index.packets_from(self._source, place)
        self._pictures = self._source.decode(packets)
        self._next = self._index.first_frame(place)

    def _advance(self, wanted: int) -> Iterator[tuple[int, Frame]]:
        while self._next is not None and self._next <= wanted:
            # An interruption in the decoder must not leave a stale position behind.
            start, self._next = self._next, None
            decoded = next(self._pictures, None)
            if decoded is None:
                return
            number = self._find(decoded.number, start)
            self._next = start if number is None else number + 1
            if number is not None:
                entry = self._index[number]
                yield number, self._describe(decoded.picture, entry.pts, entry.duration)

    def _find(self, packet_number: int, start: int) -> int | None:
        for number in range(start, len(self._index)):
            expected = self._index[number].number
            if expected == packet_number:
                return number
            if expected > packet_number + _MAX_REORDERING:
                break
        return None


def is_damaged(frame: Frame) -> bool:
    """Say whether the decoder had to make up part of the picture."""
    picture = origin_of(frame).picture
    return picture is not None and picture.is_corrupt
