"""Dehazing a camera or a stream as it plays."""

import logging
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Self

import numpy as np

from unmurk.engine.dehazer import Dehazer
from unmurk.frames import Frame
from unmurk.media.address import Address
from unmurk.media.encoders import Settings
from unmurk.media.live import LiveSource, State
from unmurk.media.pipe_writer import PipeWriter
from unmurk.media.recording import Recording
from unmurk.media.rgb import to_rgb
from unmurk.pixels import Pixels
from unmurk.settings import RECONNECT_SECONDS, check_live_times


class LiveVideo:
    """A camera or a stream, dehazed. Iterate it for upright RGB pictures.

    It connects when the first frame is asked for. Frames that the loop is too slow for
    are dropped and counted. Use it in a `with` block, or call `close`.

    Parameters
    ----------
    source
        A URL, "camera:" with a number or a name, or a camera's number.
    treat
        What is done to each `Frame`: by default `Dehazer()`. It stays an attribute, and
        may be changed between frames.
    reconnect
        For how many seconds to try again after a break. Then the iteration ends.
    duration
        The seconds after which it ends by itself.
    notify
        Is told of breaks, on another thread. By default the "unmurk" logger is.
    """

    def __init__(
        self,
        source: str | int | Address,
        treat: Callable[[Frame], Frame] | None = None,
        *,
        reconnect: float = RECONNECT_SECONDS,
        duration: float | None = None,
        notify: Callable[[str], None] | None = None,
    ) -> None:
        try:
            address = Address.of(source)
        finally:
            del source  # Some tracebacks show each frame's variables.
        check_live_times(reconnect, duration)
        notify = notify or logging.getLogger("unmurk").warning
        self._source = LiveSource(address, reconnect, duration or math.inf, notify)
        self.treat = treat or Dehazer()
        self.original: Frame | None = None
        self.delivered = 0
        self._outlet: Recording | PipeWriter | None = None
        self._writing = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Pixels]:
        return map(to_rgb, self.frames())

    @property
    def name(self) -> str:
        """The source without its login, keys and tokens."""
        return self._source.address.name

    @property
    def state(self) -> State:
        """One of "connecting", "live", "reconnecting", "ended" and "stopped"."""
        return self._source.state

    @property
    def dropped(self) -> int:
        """How many frames arrived, but too late to be treated."""
        return self._source.dropped

    @property
    def breaks(self) -> int:
        """How many times the connection was lost and made again."""
        return self._source.breaks

    @property
    def fps(self) -> float | None:
        """The source's frame rate, once it is connected."""
        return float(info.rate) if (info := self._source.info) else None

    @property
    def pixel_aspect(self) -> float:
        """A stored pixel's width over its height: 1 until it is connected."""
        return float(info.pixel_aspect) if (info := self._source.info) else 1.0

    def frames(self) -> Iterator[Frame]:
        """Yield treated frames as planes. `original` is the latest, untreated.

        Their `seconds` count from the first frame, through drops and breaks.
        """
        if self.state == "connecting" and isinstance(self.treat, Dehazer):
            _warm_up(self.treat)
        for original in self._source:
            frame = self.treat(original)
            self._write(frame)
            self.original, self.delivered = original, self.delivered + 1
            yield frame
        self.stop_recording()

    def run(self) -> None:
        """Treat and record the frames until they end, and close."""
        with self:
            for _ in self.frames():
                pass

    def record(
        self,
        destination: str | os.PathLike[str] | IO[bytes],
        *,
        codec: str | None = None,
        crf: int | None = None,
        preset: str | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write each frame from now on, as the iteration reaches it.

        A file gets the sound too, and is playable at every moment. "-", for standard
        output, and an open binary file get YUV4MPEG. Any thread may call this; an
        earlier recording is completed.
        """
        outlet: Recording | PipeWriter
        if destination == "-":
            outlet = PipeWriter(sys.stdout.buffer, "standard output")
        elif isinstance(destination, str | os.PathLike):
            settings = Settings(codec, crf, preset)
            outlet = Recording(
                Path(destination), settings, overwrite=overwrite, is_live=True
            )
        else:
            outlet = PipeWriter(destination, str(getattr(destination, "name", "pipe")))
        self.send_to(outlet)

    def send_to(self, outlet: Recording | PipeWriter) -> None:
        """Do as `record` does, with an outlet that is already checked."""
        with self._writing:
            self.stop_recording()
            self._outlet = outlet

    def stop_recording(self) -> int:
        """Complete any recording, and return its frames. Any thread may call this."""
        with self._writing:
            self._pass_on_sound()
            outlet, self._outlet = self._outlet, None
            if outlet is None:
                return 0
            outlet.close()
            return outlet.count

    def stop(self) -> None:
        """End the iteration, which completes any recording. It never waits."""
        self._source.stop()

    def close(self) -> None:
        """Stop, complete any recording, and let go of the source."""
        self.stop()
        try:
            self.stop_recording()
        finally:
            self._source.close()

    def _write(self, frame: Frame) -> None:
        with self._writing:
            outlet, info = self._outlet, self._source.info
            if isinstance(outlet, Recording):
                outlet.channels = self._source.channels
            if outlet and info:
                outlet.write(frame, info)
            self._pass_on_sound()

    def _pass_on_sound(self) -> None:
        sound = self._source.sound()
        if isinstance(self._outlet, Recording):
            self._outlet.add_sound(sound)


def _warm_up(dehazer: Dehazer) -> None:
    """Load and compile now, or the first seconds of video would be dropped."""
    ramp = np.tile(np.linspace(60, 200, 320).astype(np.uint8), (180, 1))
    chroma = np.full((90, 160), 128, np.uint8)
    for seconds in (0, 0.04):
        dehazer(Frame((ramp, chroma, chroma), seconds=seconds))
    dehazer.reset()
