"""Copy a video, changing only its pixels."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path

from unmurk.errors import UnmurkError
from unmurk.frames import Frame
from unmurk.media.companions import Companions
from unmurk.media.containers import CONTAINERS
from unmurk.media.cursor import Cursor, is_damaged
from unmurk.media.damage import damage_report
from unmurk.media.encoders import Settings, choose_encoder
from unmurk.media.encoding import StreamInfo
from unmurk.media.index import FrameIndex
from unmurk.media.output import check_output
from unmurk.media.sink import open_sink
from unmurk.media.source import VideoSource
from unmurk.media.stages import read_ahead, write_behind

Transform = Callable[[Iterator[Frame]], Iterator[Frame]]
Progress = Callable[[int, int | None], None]


def rewrite_video(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    transform: Transform,
    *,
    codec: str | None = None,
    crf: int | None = None,
    preset: str | None = None,
    overwrite: bool = False,
    frame_range: range | None = None,
    progress: Progress | None = None,
) -> int:
    """Write the source's frames through `transform`, and return how many there were.

    `transform` yields each frame in order, as it is or with new planes of the same
    shapes, which it must not reuse. It and `progress(done, total)` run in the calling
    thread; an exception from either stops the work and leaves no file. With
    `frame_range`, the output starts at zero and the other streams are trimmed to match.
    What the destination cannot keep is named in an `UnmurkWarning`.
    """
    destination, settings = Path(destination), Settings(codec, crf, preset)
    report = progress or (lambda done, total: None)
    with ExitStack() as stack:
        video = stack.enter_context(VideoSource(source))
        settings.container_for(destination)
        check_output(destination, source=video.path, overwrite=overwrite)
        index = FrameIndex(video.path, verify=frame_range is not None)
        stack.callback(index.close)
        if frame_range is None:
            if index.truncation:
                raise _cut_short(video)
            frames, total = _all_frames(video), len(index)
            start, end = _whole_start(video, destination), None
        else:
            numbers = _clipped(frame_range, video, index)
            frames, total = _some_frames(video, index, numbers), len(numbers)
            start, end = index.span(numbers)
        info = StreamInfo(
            video.time_base,
            index.rate(),
            index.is_steady(),
            start,
            video.pixel_aspect(),
            video.chroma_location(),
        )
        stack.enter_context(closing(frames))
        first = next(frames)

        encoder = choose_encoder(destination, settings, first, source_codec=video.codec)
        companions = Companions(
            video.path, video.stream.index, start, end, index.restarts
        )
        stack.callback(companions.close)
        sink = stack.enter_context(
            open_sink(
                destination,
                overwrite=overwrite,
                source=video.path,
                companions=companions,
            )
        )
        sink.start(encoder, first, info)
        write = stack.enter_context(write_behind(sink.write))
        decoded = stack.enter_context(read_ahead(chain([first], frames)))
        restored = transform(decoded)
        if isinstance(restored, Generator):
            stack.callback(restored.close)

        done = 0
        report(done, total)
        for done, frame in enumerate(restored, 1):
            write(frame)
            sink.announce()
            report(done, max(done, total))
        if next(decoded, None) is not None:
            raise ValueError(f"the transform stopped early, after {done} frames")
        if done < total:
            report(done, done)
    return done


def _whole_start(video: VideoSource, destination: Path) -> Fraction:
    # A transport stream keeps its running clock. Elsewhere it would be a long blank.
    is_transport = CONTAINERS[destination.suffix.lower()].muxer == "mpegts"
    return Fraction(0) if is_transport else video.start


def _all_frames(video: VideoSource) -> Generator[Frame, None, None]:
    clock, describe = video.clock(), None
    count, end = 0, 0.0
    # A recording that starts between keyframes fails until it reaches the first one.
    failures_at_start = None
    for _, stamp, duration, picture in video.decode(video.packets()):
        describe = describe or video.describer(picture)
        frame = describe(picture, clock.tick(stamp, duration), duration)
        if failures_at_start is None:
            failures_at_start = None if is_damaged(frame) else video.failures
        elif is_damaged(frame) or video.failures > failures_at_start:
            raise _broken(video, "damaged", count, end)
        count, end = count + 1, frame.seconds + float(1 / video.rate)
        yield frame
    if not count:
        raise video.no_frames()
    if failures_at_start is None or video.failures > failures_at_start:
        raise _broken(video, "damaged", count, end)


def _cut_short(video: VideoSource) -> UnmurkError:
    """Count whole frames by decoding the last, as the cut may run through one."""
    with closing(FrameIndex(video.path)) as index:
        count = index.first_frame(index.start_for(len(index) - 1)) if len(index) else 0
        with suppress(UnmurkError):
            for _ in _some_frames(video, index, range(count, len(index))):
                count += 1
        end = index.span(range(count))[1] - video.start if count else 0
    return _broken(video, "cut short", count, float(end))


def _broken(video: VideoSource, fault: str, count: int, end: float) -> UnmurkError:
    remedy = (
        f"; save them with --frame-range 0 {count} "
        f"(frame_range=range({count}) in Python)"
    )
    return UnmurkError(damage_report(video, fault, count, end) + remedy * bool(count))


def _clipped(frame_range: range, video: VideoSource, index: FrameIndex) -> range:
    if not isinstance(frame_range, range):
        raise UnmurkError(f"frame_range must be a range, not {frame_range!r}")
    numbers = range(frame_range.start, min(frame_range.stop, len(index)))
    if frame_range.step != 1 or frame_range.start < 0 or not numbers:
        raise UnmurkError(
            f"{index.path}: {frame_range} is not a run of frames "
            f"in a video of {len(index)}"
        )
    if index.truncation and frame_range.stop > len(index):
        raise _cut_short(video)
    return numbers


def _some_frames(
    video: VideoSource, index: FrameIndex, numbers: range
) -> Generator[Frame, None, None]:
    describe = video.describer(video.first_picture().picture)
    with closing(Cursor(index, describe)) as cursor:
        for number in numbers:
            frame = cursor.frame(number)
            if is_damaged(frame):
                raise UnmurkError(f"{video.path}: frame {number} is damaged")
            yield frame
