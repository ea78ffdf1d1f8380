"""Treating video that comes from a pipe, a camera or a URL, or goes to a pipe."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stdout, suppress
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from typing import IO, TextIO, cast

import unmurk
from unmurk.cli.bars import status_line
from unmurk.cli.files import speed_report
from unmurk.cli.terminal import complain, counted, say
from unmurk.cli.treatments import Treatment
from unmurk.errors import UnmurkError
from unmurk.frames import Frame
from unmurk.media.address import Address
from unmurk.media.encoders import Settings
from unmurk.media.encoding import StreamInfo
from unmurk.media.output import check_output
from unmurk.media.pipe_writer import PipeWriter
from unmurk.media.reading import open_run
from unmurk.media.recording import Recording
from unmurk.media.source import VideoSource
from unmurk.media.stages import read_ahead
from unmurk.media.suffixes import is_still
from unmurk.media.y4m import Y4mReader
from unmurk.settings import RECONNECT_SECONDS, check_live_times

_STDIN, _STDOUT = "standard input", "standard output"


def treat_live(
    treatment: Treatment,
    source: str,
    output: str,
    duration: float | None,
    reconnect: float | None,
) -> None:
    """Record until the source ends or the user stops it, which is no failure."""
    address = Address.of(source)
    reconnect = RECONNECT_SECONDS if reconnect is None else reconnect
    check_live_times(reconnect, duration)
    if treatment.frame_range is not None:
        raise UnmurkError("a live source has no --frame-range: use --duration")
    with _opened(treatment, output, is_live=True) as outlet:
        live = unmurk.LiveVideo(
            address,
            treatment.frame_by_frame(),
            reconnect=reconnect,
            duration=duration,
            notify=lambda line: complain("warning", line),
        )

        def counts() -> str:
            breaks = f", {counted(live.breaks, 'break')}" if live.breaks else ""
            return f"{counted(outlet.count, 'frame')}, {live.dropped} dropped{breaks}"

        live.send_to(outlet)
        try:
            with status_line(lambda: f"{live.name}: {live.state}, {counts()}"):
                live.run()
        except KeyboardInterrupt:
            if not outlet.count:
                raise
        say(f"wrote {outlet.name}: {counts()}")


def treat_piped(treatment: Treatment, source: str, output: str) -> None:
    """Treat every frame in turn, however slowly either end goes."""
    with ExitStack() as stack:
        outlet = stack.enter_context(_opened(treatment, output, is_live=False))
        if source == "-":
            frames, info = _from_standard_input(treatment.frame_range, outlet)
        else:
            frames, info = _from_file(Path(source), treatment.frame_range, stack)
        treat, started = treatment.frame_by_frame(), time.perf_counter()
        if isinstance(outlet, PipeWriter):
            # The programs on either side have the terminal.
            for frame in frames:
                outlet.write(treat(frame), info)
            return
        with status_line(lambda: f"{outlet.name}: {counted(outlet.count, 'frame')}"):
            for frame in frames:
                outlet.write(treat(frame), info)
    seconds = time.perf_counter() - started
    say(f"wrote {outlet.name}: {speed_report(outlet.count, seconds)}")


@contextmanager
def _opened(
    treatment: Treatment, output: str, *, is_live: bool
) -> Iterator[Recording | PipeWriter]:
    """Yield where the frames go. If the block fails, say what is kept."""
    if output == "-":
        if treatment.encoding() != Settings():
            raise UnmurkError(
                f"{_STDOUT} gets raw frames: --codec, --crf and --preset need a file"
            )
        with _video_only_output() as pipe:
            yield PipeWriter(pipe, _STDOUT)
        return
    path, overwrite = Path(output), treatment.overwrite
    for side_input in treatment.side_inputs():
        check_output(path, source=side_input, overwrite=overwrite)
    recording = Recording(
        path, treatment.encoding(), overwrite=overwrite, is_live=is_live
    )
    with closing(recording):
        try:
            yield recording
        except (UnmurkError, KeyboardInterrupt) as error:
            recording.close()
            if recording.count and not str(error).startswith(recording.name):
                error.add_note(f"{path} holds {counted(recording.count, 'frame')}")
            raise


@contextmanager
def _video_only_output() -> Iterator[IO[bytes]]:
    """Send all text to standard error, and end quietly when the reader has gone."""
    pipe = _binary(sys.stdout, _STDOUT)
    _widen(pipe)
    try:
        with redirect_stdout(sys.stderr):
            yield pipe
    except BrokenPipeError:
        # Python would try again on exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), pipe.fileno())
    except KeyboardInterrupt as stop:
        stop.add_note("the video ends here")
        raise


def _from_standard_input(
    frame_range: range | None, outlet: Recording | PipeWriter
) -> tuple[Iterator[Frame], StreamInfo]:
    pipe = _binary(sys.stdin, _STDIN)
    if pipe.isatty():
        raise UnmurkError(
            f"{_STDIN}: this is a terminal; pipe video to it, "
            "as in ffmpeg -i INPUT -f yuv4mpegpipe - |"
        )
    _widen(pipe)
    reader = Y4mReader(cast(BufferedIOBase, pipe), _STDIN)
    if isinstance(outlet, PipeWriter):
        outlet.header = reader.header

    def chosen(run: range) -> Iterator[Frame]:
        yield from islice(reader, run.start, run.stop)
        if not outlet.count:
            raise UnmurkError(f"{_STDIN}: the video ends before frame {run.start}")

    return chosen(frame_range) if frame_range else iter(reader), reader.header.info


def _from_file(
    path: Path, frame_range: range | None, stack: ExitStack
) -> tuple[Iterator[Frame], StreamInfo]:
    if is_still(path):
        raise UnmurkError(f"{path}: only a video can go to {_STDOUT}")
    video = stack.enter_context(VideoSource(path))
    run = stack.enter_context(open_run(video, frame_range))
    if not run.info.is_steady:
        complain(
            "warning",
            f"{path}: its frame rate varies, and YUV4MPEG has one: "
            "the frames are spaced evenly",
        )
    return stack.enter_context(read_ahead(run.frames)), run.info


def _binary(stream: TextIO | None, name: str) -> IO[bytes]:
    if stream is None:
        raise UnmurkError(f"{name}: it is closed")
    return stream.buffer


def _widen(pipe: IO[bytes]) -> None:
    """Let a frame through in a few steps, where a pipe's usual 64 kB takes fifty."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe.fileno(), fcntl.F_SETPIPE_SZ, 2**20)
