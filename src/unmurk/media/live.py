"""The frames of a camera or a stream: never stale, and carrying on after a break."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from fractions import Fraction
from typing import Literal

import av

from unmurk.errors import UnmurkError
from unmurk.frames import Frame
from unmurk.media.address import Address
from unmurk.media.backlog import Backlog
from unmurk.media.connection import Connection, unlogged
from unmurk.media.describe import Describer, orientation_of
from unmurk.media.encoding import StreamInfo
from unmurk.media.live_sound import MOST_WAITING, Sound, SoundDecoder, channels_of
from unmurk.media.timeline import TIME_BASE, Timeline

State = Literal["connecting", "live", "reconnecting", "ended", "stopped"]

# A frame that has waited this long past its time gives way to the next.
_LATE_SECONDS = 0.1
# A decoder that is this far behind cannot keep up, and goes on from a keyframe.
_HOPELESS_SECONDS = 1.0
_FIRST_PICTURE_SECONDS = 30.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 1.0
_USUAL_RATE = Fraction(25)
# On Windows only a wait with a timeout can be interrupted by Ctrl-C.
_POLL_SECONDS = 0.2
_CLOSING_SECONDS = 1.0


class LiveSource:
    """Decodes on a thread, from the first request for a frame until `stop`.

    If the first connection fails, so does the iteration. After a later break it tries
    for `reconnect` seconds, and then ends. It also ends after `duration` seconds.
    """

    def __init__(
        self,
        address: Address,
        reconnect: float,
        duration: float,
        notify: Callable[[str], None],
    ) -> None:
        self.address, self._notify = address, notify
        self._reconnect, self._duration = reconnect, duration
        self.state: State = "connecting"
        self.dropped = self.breaks = 0
        self.is_file = False
        self.channels = 0
        self._sound: deque[Sound] = deque(maxlen=MOST_WAITING)
        self.info: StreamInfo | None = None
        self._timeline = Timeline()
        self._changed = threading.Condition()
        self._next: Frame | None = None
        self._deadline = 0.0
        self._failure: BaseException | None = None
        self._backlog: Backlog | None = None
        self._thread = threading.Thread(
            target=self._run, name="unmurk-live", daemon=True
        )

    def __iter__(self) -> Iterator[Frame]:
        with self._changed:
            if self._thread.ident is None:
                self._thread.start()
        while frame := self._take():
            yield frame
        if self._failure:
            raise self._failure

    def sound(self) -> list[Sound]:
        """Return the sound that has come since the last call."""
        return [self._sound.popleft() for _ in range(len(self._sound))]

    def stop(self) -> None:
        """End the iteration at once. Any thread may call this."""
        with self._changed:
            self._enter("stopped")
            self._next = None

    def close(self) -> None:
        """Stop, and wait a moment for the source to be let go."""
        self.stop()
        if backlog := self._backlog:
            backlog.close()
        if self._thread.is_alive():
            self._thread.join(_CLOSING_SECONDS)

    def _is_over(self) -> bool:
        return self.state in ("ended", "stopped")

    def _enter(self, state: State) -> None:
        with self._changed:
            if not self._is_over():
                self.state = state
            self._changed.notify_all()

    def _take(self) -> Frame | None:
        with self._changed:
            while self._next is None and not self._is_over():
                self._changed.wait(_POLL_SECONDS)
            frame, self._next = self._next, None
            self._changed.notify_all()
            return frame

    def _offer(self, frame: Frame, due: float, is_paced: bool) -> None:
        with self._changed:
            if is_paced:
                self._changed.wait_for(self._is_over, due - time.monotonic())
            self._changed.wait_for(
                lambda: self._next is None or self._is_over(),
                None if self.is_file else self._deadline - time.monotonic(),
            )
            if self._is_over():
                return
            self.dropped += self._next is not None
            self._next, self._deadline = frame, due + _LATE_SECONDS
            is_back = self.state == "reconnecting"
            self.breaks += is_back
            self._enter("live")
        if is_back:
            self._notify(f"{self.address.name}: connected again")

    def _run(self) -> None:
        try:
            with unlogged():
                self._play()
                if self.state == "connecting":
                    raise self._no_pictures()
                while self.state == "live" and not self.is_file:
                    self._recover()
        except BaseException as error:
            if not self._is_over():
                self._failure = error
        finally:
            self._enter("ended")

    def _recover(self) -> None:
        """Play the first connection that gives a picture, if one does in time."""
        now, pause, cause = time.monotonic(), _FIRST_PAUSE, ""
        left = self._duration - self._timeline.seconds_at(now)
        give_up = now + min(self._reconnect, left)
        self._enter("reconnecting")
        if not self._reconnect:
            return
        self._notify(f"{self.address.name}: the video has stopped; trying to reconnect")
        while self.state == "reconnecting" and time.monotonic() + pause < give_up:
            with self._changed:
                if self._changed.wait_for(self._is_over, pause):
                    return
            pause = min(2 * pause, _LONGEST_PAUSE)
            try:
                self._play()
            except UnmurkError as error:
                cause = f" ({str(error).removeprefix(f'{self.address.name}: ')})"
        if self.state == "reconnecting":
            self._notify(f"{self.address.name}: it has not come back{cause}")

    def _play(self) -> None:
        connection = Connection(self.address)
        self._backlog = backlog = Backlog(connection)
        with closing(backlog):
            if self._is_over():
                return
            if self.state == "connecting":
                self.is_file = connection.is_file
                self.channels = channels_of(connection.sound)
            rate = connection.rate or backlog.measure_rate() or _USUAL_RATE
            self.info = self.info or StreamInfo(
                TIME_BASE, rate, is_steady=False, pixel_aspect=connection.pixel_aspect
            )
            self._timeline.connect(
                connection.time_base if connection.is_timed else None,
                rate,
                time.monotonic(),
                is_paced=connection.needs_pacing,
            )
            self._decode(connection, backlog, max(1, round(1 / rate / TIME_BASE)))
        if self.is_file and connection.is_broken and not self._is_over():
            raise UnmurkError(f"{self.address.name}: the file broke off before its end")

    def _decode(self, connection: Connection, backlog: Backlog, ticks: int) -> None:
        describe: Describer | None = None
        listener = SoundDecoder(self.channels)
        give_up = time.monotonic() + _FIRST_PICTURE_SECONDS
        for pictures, arrived in _pictures(connection, backlog):
            if self._is_over() or (not pictures and arrived > give_up):
                return
            for picture in pictures:
                give_up = math.inf
                describe = describe or Describer(
                    self.address.name, TIME_BASE, Fraction(0), orientation_of(picture)
                )
                stamp = picture.dts if picture.pts is None else picture.pts
                seconds, due = self._timeline.place(stamp, arrived)
                frame = describe(picture, round(seconds / TIME_BASE), ticks)
                if frame.seconds >= self._duration:
                    self._enter("ended")
                if stamp is not None:
                    listener.align(float(stamp * connection.time_base), seconds)
                self._offer(frame, due, connection.needs_pacing)
            self._sound.extend(listener.decode(backlog.sound()))
            is_behind = time.monotonic() > self._deadline + _HOPELESS_SECONDS
            if pictures and is_behind and not self.is_file:
                self.dropped += backlog.skip_to_keyframe()

    def _no_pictures(self) -> UnmurkError:
        return UnmurkError(f"{self.address.name}: it sent no frame that can be decoded")


def _pictures(
    connection: Connection, backlog: Backlog
) -> Iterator[tuple[list[av.VideoFrame], float]]:
    """Yield what each packet decodes to, and when it arrived."""

    def decoded(packet: "av.Packet[av.VideoStream] | None") -> list[av.VideoFrame]:
        try:
            return connection.decoder.decode(packet)
        except av.FFmpegError:
            return []  # A stream is joined between keyframes, and loses packets.

    arrived = time.monotonic()
    for packet, arrived in backlog:
        yield decoded(packet), arrived
    yield decoded(None), arrived
