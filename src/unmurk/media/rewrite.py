"""Copy a video, changing only its pixels."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from unmurk.frames import Frame
from unmurk.media.companions import Companions
from unmurk.media.containers import CONTAINERS
from unmurk.media.encoders import Settings, choose_encoder
from unmurk.media.output import check_output
from unmurk.media.reading import open_run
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
        # Only a transport stream keeps a running clock. Elsewhere it is a long blank.
        keeps_clock = CONTAINERS[destination.suffix.lower()].muxer == "mpegts"
        frames, total, info, end, restarts = stack.enter_context(
            open_run(video, frame_range, keeps_clock=keeps_clock)
        )
        if settings.wants_hardware and frame_range is None:
            video.try_nvdec()
        first = next(frames)

        encoder = choose_encoder(destination, settings, first, source_codec=video.codec)
        companions = Companions(
            video.path, video.stream.index, info.start, end, restarts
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
