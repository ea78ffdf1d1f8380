"""Read a run of a file's frames in order, and fail rather than lose one."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from typing import NamedTuple

from unmurk.errors import UnmurkError
from unmurk.frames import Frame
from unmurk.media.cursor import Cursor, is_damaged
from unmurk.media.damage import damage_report
from unmurk.media.encoding import StreamInfo
from unmurk.media.index import FrameIndex
from unmurk.media.source import VideoSource


class Run(NamedTuple):
    """Frames to come. `end` is None for a whole video; `restarts` is its `Clock`'s."""

    frames: Iterator[Frame]
    total: int
    info: StreamInfo
    end: Fraction | None
    restarts: list[Fraction]


@contextmanager
def open_run(
    video: VideoSource, frame_range: range | None, *, keeps_clock: bool = False
) -> Iterator[Run]:
    """Yield all the frames, or those in the range."""
    with closing(FrameIndex(video.path, verify=frame_range is not None)) as index:
        if frame_range is None:
            if index.truncation:
                raise _cut_short(video)
            frames, total = _all_frames(video), len(index)
            start, end = Fraction(0) if keeps_clock else video.start, None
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
        with closing(frames):
            yield Run(frames, total, info, end, index.restarts)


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
