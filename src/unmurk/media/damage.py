"""Notice a video that ends before its header says it should. FFmpeg rarely does."""

import os
from typing import BinaryIO

import av

from unmurk.media.source import VideoSource, is_mov, open_input

_SYNC_BYTE = 0x47
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
# These declare a duration. In the others FFmpeg works it out from what is there.
_TIMED_FORMATS = ("matroska,webm", "flv", "asf", "mxf")
_SLACK_SECONDS = 1.0


def find_truncation(source: VideoSource, frames: int, end: float) -> str | None:
    """Report missing data, given how many frames there are and when they end."""
    size = source.path.stat().st_size
    if source.is_cut_off or _declared_size(source) > size or _ends_early(source, end):
        return damage_report(source, "cut short", frames, end)
    return None


def damage_report(source: VideoSource, fault: str, frames: int, end: float) -> str:
    """Return one line that says how much of the video can be read."""
    declared = (source.container.duration or 0) / av.time_base
    total = f" of {declared:.2f} s" if declared > end else ""
    return (
        f"{source.path}: the video is {fault}: only the first {frames} frames "
        f"({end:.2f} s{total}) are readable"
    )


def _declared_size(source: VideoSource) -> int:
    if is_mov(source.container):
        tables = (stream.index_entries for stream in source.container.streams)
        ends = (table[-1].pos + table[-1].size for table in tables if len(table))
        return max(ends, default=0)
    with source.path.open("rb") as file:
        if source.container.format.name == "mpegts":
            return _transport_size(file)
        if source.container.format.name == "avi":
            return _riff_size(file)
        if source.container.format.name == "matroska,webm":
            return _matroska_size(file.read(256))
    return 0


def _transport_size(file: BinaryIO) -> int:
    # There is no header, but a whole file ends with whole packets, of one of three
    # lengths. Each has a sync byte, which comes fifth in the 192-byte kind.
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 1024))
    tail = file.read()
    is_whole = any(
        set(tail[-last::-step]) == {_SYNC_BYTE}
        for last, step in ((188, 188), (188, 192), (204, 204))
    )
    return size if is_whole else size + 1


def _riff_size(file: BinaryIO) -> int:
    end = 0
    while (header := file.read(8))[:4] == b"RIFF" and header[4:] != b"\xff" * 4:
        end = file.tell() + int.from_bytes(header[4:], "little")
        file.seek(end + end % 2)
    return end


def _matroska_size(header: bytes) -> int:
    before, _, rest = header.partition(_MATROSKA_SEGMENT)
    if not rest:
        return 0
    # The leading zeros give the number's length. All ones means a live recording.
    length = 9 - rest[0].bit_length()
    unknown = 2 ** (7 * length) - 1
    size = int.from_bytes(rest[:length], "big") & unknown
    return 0 if size == unknown else len(before) + 4 + length + size


def _ends_early(source: VideoSource, video_end: float) -> bool:
    declared = (source.container.duration or 0) / av.time_base - _SLACK_SECONDS
    if source.container.format.name not in _TIMED_FORMATS or video_end >= declared:
        return False
    # Sound or subtitles may simply outlast the picture.
    with open_input(source.path) as container:
        try:
            return not any(
                ((packet.pts or 0) + (packet.duration or 0)) * packet.time_base
                >= declared
                for packet in container.demux()
            )
        except av.FFmpegError:
            return True
