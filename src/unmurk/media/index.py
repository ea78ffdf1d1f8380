"""Which packet holds each frame, and from which keyframe it can be decoded."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import accumulate, chain, islice, pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

from unmurk.errors import UnmurkError
from unmurk.media.clock import Clock
from unmurk.media.damage import find_truncation
from unmurk.media.source import Packet, VideoSource, is_mov

_PROBED_FRAMES = 6
# Above this in FFmpeg's field orders, each field may have a packet of its own.
_PROGRESSIVE = 1
# An MPEG-4 packet this small may be a placeholder that gives no frame.
_PLACEHOLDER_BYTES = 20


class Entry(NamedTuple):
    """A frame that is shown: its packet's number, and its times in stream ticks."""

    number: int
    pts: int
    duration: int


class _Stamped(NamedTuple):
    number: int
    stamp: int | None
    duration: int


@dataclass
class Group:
    """A keyframe and the packets up to the next one."""

    number: int
    position: int | None
    size: int
    stamp: int | None
    count: int = 0
    # In the order shown. None until the packets have been read.
    entries: list[Entry] | None = None
    stamps: list[_Stamped] = field(default_factory=list)


class FrameIndex:
    """The frames of a video, found in the cheapest way that is exact.

    An MP4's sample table gives the groups, whose packets are read when needed. Other
    files are scanned without decoding. Where packets do not predict frames, the whole
    video is decoded once. For one thread at a time.
    """

    def __init__(self, path: Path, *, verify: bool = True) -> None:
        """Without `verify` nothing is decoded, and the count is a close estimate."""
        self.path = path
        self._is_doubtful = False
        #: The seconds added to the timestamps of each recording that was joined on.
        self.restarts: list[Fraction] = []
        self._source = VideoSource(path)
        self._reorders = self._source.stream.codec_context.has_b_frames
        self._is_mov = is_mov(self._source.container)
        self.time_base = self._source.time_base
        with ExitStack() as on_failure:
            source = on_failure.enter_context(self._source)
            self._adopt(self._read_table())
            if not self._table_is_whole():
                self._adopt(self._scan())
                self._arrange()
            if verify and not self._is_predictable():
                self._decode_all()
            self._count()
            #: If the file breaks off, a line that says how much of it is left.
            self.truncation = find_truncation(source, len(self), self._end_seconds())
            self.has_lost_packets = source.failures > 0
            # It stays open for later groups, because opening decodes a keyframe.
            on_failure.pop_all()

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Entry:
        place = self.group_of(index)
        entries = self._entries(place)
        if len(entries) < self._groups[place].count:
            raise UnmurkError(f"{self.path}: frame {index} can no longer be read")
        return entries[index - self._starts[place]]

    def __iter__(self) -> Iterator[Entry]:
        return chain.from_iterable(map(self._entries, range(len(self._groups))))

    def close(self) -> None:
        """Let go of the file until it is next needed."""
        self._source.close()

    def group_of(self, index: int) -> int:
        return bisect_right(self._starts, index) - 1

    def first_frame(self, place: int) -> int:
        """Return the first frame that is right when decoding starts at this group."""
        if place == 0:
            return 0
        numbers = [entry.number for entry in self._entries(place)]
        key = self._groups[place].number
        # In an open GOP, frames shown before the keyframe need the group before.
        return self._starts[place] + (numbers.index(key) if key in numbers else 0)

    def start_for(self, index: int) -> int:
        """Return the last group from which this frame can be decoded."""
        place = self.group_of(index)
        return place if index >= self.first_frame(place) else place - 1

    def span(self, numbers: range) -> tuple[Fraction, Fraction]:
        """Return when a run of frames starts and ends, on the file's own clock."""
        last = self[numbers[-1]]
        end = last.pts + (last.duration or self._source.usual_duration)
        if numbers.stop < len(self):
            end = self[numbers.stop].pts
        return self[numbers.start].pts * self.time_base, end * self.time_base

    def rate(self) -> Fraction:
        """Return the nominal frame rate if the frames keep to it, or else the mean."""
        nominal, steps = self._source.rate, len(self) - 1
        span = (self[steps].pts - self[0].pts) * self.time_base if steps > 0 else 0
        slack = min(max(self.time_base, Fraction(1, 500)), 1 / (2 * nominal))
        if not span or abs(span - steps / nominal) <= slack:
            return nominal
        return Fraction(steps / span).limit_denominator(1001) or nominal

    def is_steady(self) -> bool:
        """Say whether the frames come at a constant rate, to within a tick or 1%."""
        if self._table_steps:
            steps = self._table_steps
        else:
            times = [entry.pts for entry in self]
            steps = {b - a for a, b in pairwise(times)} or {1}
        shortest = min(steps)
        return max(steps) - shortest <= (1 if shortest > 3 else 0) + shortest / 100

    def packets_from(self, source: VideoSource, place: int) -> Iterator[Packet]:
        """Move a source to a group, and return the packets from there on."""
        target = self._groups[place]
        # Demuxers land near the place asked for, so see where, and go back if need be.
        for back in (0, 1, 2, 4, 16):
            if place - back <= 0:
                break
            for packet in (packets := self._land(source, self._groups[place - back])):
                if packet.number == target.number:
                    return chain([packet], packets)
                if packet.number > target.number:
                    break
        return islice(source.packets(), target.number, None)

    def _land(self, source: VideoSource, group: Group) -> Iterator[Packet]:
        if not source.seek(group.position, group.stamp):
            return
        packets = source.demux()
        for packet in packets:
            identity = self._identity(packet.pos, packet.size, packet.dts)
            if (number := self._numbers.get(identity)) is not None:
                for numbered in enumerate(chain([packet], packets), number):
                    yield Packet(*numbered)

    def _identity(
        self, position: int | None, size: int, dts: int | None
    ) -> tuple[int | None, int | None]:
        # An edit list can play the same bytes twice.
        return position, dts if self._is_mov else size

    def _adopt(self, groups: list[Group]) -> None:
        self._groups = groups
        self._numbers = {
            self._identity(group.position, group.size, group.stamp): group.number
            for group in groups
            if group.position is not None
        }
        self._count()

    def _count(self) -> None:
        self._starts = [0, *accumulate(group.count for group in self._groups)]

    def _read_table(self) -> list[Group]:
        groups: list[Group] = []
        self._table_steps: set[int] = set()
        if not self._is_mov or not self._source.stream.frames:
            return groups
        stream = self._source.stream
        self._starts_cleanly = (
            self._source.codec in ("h264", "hevc")
            and stream.codec_context.field_order <= _PROGRESSIVE
            and any(sample.is_keyframe for sample in stream.index_entries[:1])
        )
        file_size, previous = self.path.stat().st_size, None
        for number, sample in enumerate(stream.index_entries):
            size, stamp = sample.size, sample.timestamp
            if not size or sample.pos + size > file_size or self._is_placeholder(size):
                return []
            if sample.is_keyframe or not groups:
                groups.append(Group(number, sample.pos, size, stamp))
            groups[-1].count += not sample.is_discard
            if previous is not None:
                self._table_steps.add(stamp - previous)
            previous = stamp
        return groups

    def _table_is_whole(self) -> bool:
        # Fragments can follow the samples that the table lists.
        counts = [group.count for group in self._groups[-1:]]
        return bool(counts) and len(self._entries(len(self._groups) - 1)) == counts[0]

    def _entries(self, place: int) -> list[Entry]:
        group = self._groups[place]
        if group.entries is None:
            packets = self.packets_from(self._source, place)
            for after in self._groups[place + 1 : place + 2]:
                packets = islice(packets, after.number - group.number)
            stamps = [
                self._stamp(packet) for packet in packets if self._is_shown(packet)
            ]
            group.entries = _timed(self._in_shown_order(stamps), self._source.clock())
        return group.entries

    def _scan(self) -> list[Group]:
        groups: list[Group] = []
        self._table_steps = set()
        for packet in self._source.packets():
            data = packet.data
            is_placeholder = self._is_placeholder(data.size)
            if (data.is_keyframe and not is_placeholder) or not groups:
                stamp = data.dts if self._is_mov or data.pts is None else data.pts
                groups.append(Group(packet.number, data.pos, data.size, stamp))
            if self._is_shown(packet):
                groups[-1].stamps.append(self._stamp(packet))
            self._is_doubtful |= is_placeholder
        return groups

    def _stamp(self, packet: Packet) -> _Stamped:
        data = packet.data
        stamp = data.dts if data.pts is None and not self._reorders else data.pts
        return _Stamped(packet.number, stamp, data.duration or 0)

    def _is_shown(self, packet: Packet) -> bool:
        # VP8 gives its hidden reference frames packets of their own.
        if self._source.codec == "vp8" and not memoryview(packet.data)[0] & 0x10:
            return False
        return not packet.data.is_discard

    def _is_placeholder(self, size: int) -> bool:
        return self._source.codec == "mpeg4" and size < _PLACEHOLDER_BYTES

    def _in_shown_order(self, stamps: list[_Stamped]) -> list[_Stamped]:
        known = {stamped.stamp for stamped in stamps} - {None}
        if len(known) < len(stamps):
            self._is_doubtful |= self._reorders
            return stamps
        shown = sorted(stamps, key=lambda stamped: stamped.stamp or 0)
        self._is_doubtful |= not self._reorders and shown != stamps
        return shown

    def _arrange(self) -> None:
        self._fill([self._in_shown_order(group.stamps) for group in self._groups])

    def _fill(self, shown: list[list[_Stamped]]) -> None:
        clock = self._source.clock()
        for group, stamps in zip(self._groups, shown, strict=True):
            group.entries, group.count = _timed(stamps, clock), len(stamps)
            group.stamps = []
        self.restarts = clock.restarts
        self._count()

    def _is_predictable(self) -> bool:
        return not self._is_doubtful and (
            self._is_plain() or self._agrees_with_decoder()
        )

    def _is_plain(self) -> bool:
        """Say whether this is ordinary MP4 video, in which every packet is a frame."""
        if not self._table_steps or not self._groups[0].count:
            return False
        numbers = [entry.number for entry in self._entries(0)]
        # A muxer that was not told of B-frames gives them times in the wrong order.
        is_ordered = not self._reorders or numbers != sorted(numbers)
        return self._starts_cleanly and numbers[0] == 0 and is_ordered

    def _agrees_with_decoder(self) -> bool:
        """Compare the first frames with the forecast, dropping an undecodable start."""
        with VideoSource(self.path) as source:
            pictures = islice(source.decode(source.packets()), _PROBED_FRAMES)
            numbers = [decoded.number for decoded in pictures]
        if not numbers:
            return False
        forecast = (entry.number for entry in self)
        lost = sum(1 for _ in takewhile(lambda number: number != numbers[0], forecast))
        if numbers[1:] != list(islice(forecast, _PROBED_FRAMES - 1)):
            return False
        for place, group in enumerate(self._groups):
            if lost:
                group.entries = self._entries(place)[lost:]
                lost -= group.count - len(group.entries)
                group.count = len(group.entries)
        return True

    def _decode_all(self) -> None:
        self._table_steps = set()
        keys = [group.number for group in self._groups]
        shown: list[list[_Stamped]] = [[] for _ in keys]
        place = 0
        with VideoSource(self.path) as source:
            for number, stamp, duration, _ in source.decode(source.packets()):
                place = max(place, bisect_right(keys, number) - 1)
                shown[place].append(_Stamped(number, stamp, duration))
        self._fill(shown)

    def _end_seconds(self) -> float:
        if not len(self):
            return 0.0
        return float(self.span(range(len(self)))[1] - self._source.start)


def _timed(stamps: list[_Stamped], clock: Clock) -> list[Entry]:
    return [
        Entry(number, clock.tick(stamp, duration), duration)
        for number, stamp, duration in stamps
    ]
