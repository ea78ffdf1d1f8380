"""A live source's sound, kept in step with the picture through drops and breaks."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple, cast

import av
import numpy as np
from av.container import OutputContainer
from av.stream import Stream
from numpy.typing import NDArray

_RATE = 48_000
_LAYOUTS = {1: "mono", 2: "stereo"}
_BITS_PER_CHANNEL = 96_000
# Timestamps jitter by less than this, and mending that would be heard.
_SLACK = _RATE // 20
# A longer gap is left empty: encoding its silence would hold up the picture.
_LONGEST_SILENCE = 60 * _RATE
# Sound further than this from its picture belongs to a clock that has since been set.
_FURTHEST_SECONDS = 10
MOST_WAITING = 2000


class Sound(NamedTuple):
    """Floats, a row for each channel, and the second at which they start."""

    seconds: float
    samples: NDArray[Any]


def channels_of(stream: av.AudioStream | None) -> int:
    """Return how many channels to record: none, one, or a mix down to two."""
    return 0 if stream is None else 1 if stream.channels == 1 else 2


class SoundDecoder:
    """Decodes one connection's sound, and times it by the pictures."""

    def __init__(self, channels: int) -> None:
        self._channels = channels
        # One for each format, as a stream may change it.
        self._resamplers: dict[object, av.AudioResampler] = defaultdict(
            lambda: av.AudioResampler("fltp", _LAYOUTS[channels], _RATE)
        )
        self._waiting: deque[Sound] = deque(maxlen=MOST_WAITING)
        self._picture: tuple[float, float] | None = None

    def align(self, stamped: float, seconds: float) -> None:
        """Take a picture's own time, and the time that it was given."""
        self._picture = stamped, seconds

    def decode(self, packets: Iterable["av.Packet[Any]"]) -> Iterator[Sound]:
        """Yield the sound so far, once there is a picture to time it by."""
        for packet in packets:
            if self._channels:
                self._add(packet)
        while self._waiting and self._picture:
            sound, (stamped, seconds) = self._waiting.popleft(), self._picture
            if abs(sound.seconds - stamped) < _FURTHEST_SECONDS:
                yield sound._replace(seconds=sound.seconds - stamped + seconds)

    def _add(self, packet: "av.Packet[Any]") -> None:
        with suppress(av.FFmpegError):
            for heard in packet.decode():
                kind = heard.format.name, heard.layout.name, heard.sample_rate
                resampler = self._resamplers[kind]
                self._waiting.extend(
                    Sound(each.time, each.to_ndarray())
                    for each in resampler.resample(heard)
                    if each.time is not None
                )


class SoundTrack:
    """A recording's sound. One thread adds to `waiting`, and the sink's encodes it."""

    def __init__(self, channels: int, start: float) -> None:
        self.waiting: deque[Sound] = deque()
        self._channels, self._start = channels, start
        self._unsent = np.zeros((channels, 0), np.float32)
        self._sent = 0

    def attach(
        self,
        output: OutputContainer,
        add_video: Callable[[], Stream],
        note: Callable[[str], None],
    ) -> None:
        add_video()
        codec = "libopus" if output.format.name == "webm" else "aac"
        stream = output.add_stream(codec, _RATE, layout=_LAYOUTS[self._channels])
        self._output, self._stream = output, cast(av.AudioStream, stream)
        self._stream.bit_rate = _BITS_PER_CHANNEL * self._channels

    def write_until(self, seconds: float) -> None:
        while self.waiting and self.waiting[0].seconds - self._start <= seconds:
            sound = self.waiting.popleft()
            due = round((sound.seconds - self._start) * _RATE)
            gap = due - self._sent - self._unsent.shape[1]
            if abs(gap) <= _SLACK and (self._sent or self._unsent.size):
                gap = 0
            if gap > _LONGEST_SILENCE:
                self._sent, gap = self._sent + gap, 0
            silence = np.zeros((self._channels, max(gap, 0)), np.float32)
            self._encode(silence, sound.samples[:, max(-gap, 0) :])

    def finish(self) -> None:
        self.write_until(np.inf)
        rest = -self._unsent.shape[1] % self._stream.frame_size
        self._encode(np.zeros((self._channels, rest), np.float32))
        self._output.mux(self._stream.encode(None))

    def _encode(self, *parts: NDArray[Any]) -> None:
        samples, size = np.hstack([self._unsent, *parts]), self._stream.frame_size
        whole = samples.shape[1] // size * size
        for start in range(0, whole, size):
            block = np.ascontiguousarray(samples[:, start : start + size])
            frame = av.AudioFrame.from_ndarray(block, "fltp", _LAYOUTS[self._channels])
            frame.sample_rate, frame.time_base = _RATE, Fraction(1, _RATE)
            frame.pts = self._sent + start
            self._output.mux(self._stream.encode(frame))
        self._unsent, self._sent = samples[:, whole:], self._sent + whole
