"""A video file being written, which appears under its name only when complete."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import av
from av.container import OutputContainer
from av.stream import Stream

from unmurk.errors import UnmurkError, UnmurkWarning
from unmurk.frames import Frame
from unmurk.media.containers import CONTAINERS
from unmurk.media.encoders import Encoder
from unmurk.media.encoding import StreamInfo, VideoTrack
from unmurk.media.output import complete_file

# We feed the streams in order. Waiting longer for a sparse one only fills memory.
_MUXER_OPTIONS = {"max_interleave_delta": "1000000", "mpegts_copyts": "1"}


class OtherStreams(Protocol):
    """What goes into a file beside the video."""

    def attach(
        self,
        output: OutputContainer,
        add_video: Callable[[], Stream],
        note: Callable[[str], None],
    ) -> None: ...

    def write_until(self, seconds: float) -> None: ...

    def finish(self) -> None: ...


class Sink:
    """Writes frames, and the source's other streams in step with them."""

    def __init__(
        self, path: Path, output: OutputContainer, companions: OtherStreams | None
    ) -> None:
        self._path, self._output, self._companions = path, output, companions
        self._notes: list[str] = []
        self._announced = 0

    def start(self, encoder: Encoder, first: Frame, info: StreamInfo) -> None:
        def add_video() -> av.VideoStream:
            self._video = VideoTrack(self._output, encoder, first, info, self._note)
            return self._video.stream

        if self._companions:
            self._companions.attach(self._output, add_video, self._note)
        else:
            add_video()
        self._output.start_encoding()
        self.announce()

    def write(self, frame: Frame) -> None:
        self._mux(self._video.encode(frame))

    def finish(self) -> None:
        self._mux(self._video.flush())
        if self._companions:
            self._companions.finish()
        self.announce()

    def announce(self) -> None:
        """Warn of what has been lost since the last call, in the caller's thread."""
        for note in self._notes[self._announced :]:
            self._announced += 1
            warnings.warn(f"{self._path}: {note}", UnmurkWarning, stacklevel=2)

    def _note(self, note: str) -> None:
        if note not in self._notes:
            self._notes.append(note)

    def _mux(self, packets: list["av.Packet[Any]"]) -> None:
        for packet in packets:
            if self._companions:
                self._companions.write_until(
                    float((packet.dts or 0) * packet.time_base)
                )
            self._output.mux(packet)


@contextmanager
def open_sink(
    path: Path,
    *,
    overwrite: bool,
    source: Path | None = None,
    companions: OtherStreams | None = None,
) -> Iterator[Sink]:
    """Yield a sink to start and write to. The file is kept if the block succeeds."""
    with complete_file(path, source=source, overwrite=overwrite) as partial:
        output = av.open(
            f"file:{partial}",
            "w",
            format=CONTAINERS[path.suffix.lower()].muxer,
            container_options=dict(_MUXER_OPTIONS),
            metadata_errors="surrogateescape",
        )
        try:
            sink = Sink(path, output, companions)
            yield sink
            sink.finish()
            output.close()
        except av.FFmpegError as error:
            raise UnmurkError(f"{path}: cannot write: {error.strerror}") from error
        finally:
            with suppress(av.FFmpegError):
                output.close()
