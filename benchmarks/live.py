"""Live 1080p at 30 fps: the frames dropped, and the delay that dehazing adds.

    python benchmarks/live.py [pipe] [stream] [recording]

The camera is this script: it sends frames that are already encoded, each at its time.
A frame's delay runs from just before its first byte is sent until its last byte has
come out of the command, so it includes decoding and both pipes. Every process shares
the same cores.
"""

import re
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from io import BufferedReader
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
from measuring import FFMPEG, SIZES, UNMURK, run, run_parts, sample_clip

FPS, SECONDS = 30, 20
COUNT = FPS * SECONDS
WIDTH, HEIGHT = SIZES["1080p"]
FRAME_BYTES = len(b"FRAME\n") + WIDTH * HEIGHT * 3 // 2
# The source is probed, and the command catches up, before the delay is counted.
SETTLING = 2 * FPS
PIPE = subprocess.PIPE


def pipe(folder: Path) -> None:
    """Raw frames in and out, as between two ffmpeg commands."""
    clip = sample_clip(folder, "haze", "1080p", 60)
    raw = subprocess.check_output([*FFMPEG, "-i", clip, "-f", "yuv4mpegpipe", "-"])
    header, _, body = raw.partition(b"\n")
    starts = range(0, len(body), FRAME_BYTES)
    frames = [memoryview(body)[start : start + FRAME_BYTES] for start in starts]
    with subprocess.Popen(
        [*UNMURK, "dehaze", "-", "-"], stdin=PIPE, stdout=PIPE
    ) as job:

        def send(frame: bytes) -> None:
            job.stdin.write(frame)
            job.stdin.flush()

        send(header + b"\n" + frames[0])
        job.stdout.readline()
        job.stdout.read(FRAME_BYTES)
        sent = []

        def film() -> None:
            send_on_time(islice(cycle(frames), COUNT), send, sent)
            job.stdin.close()

        threading.Thread(target=film).start()
        report("pipe to pipe", sent, arrivals(job.stdout))


def stream(folder: Path) -> None:
    """An H.264 stream in and raw frames out, beside ffmpeg doing only the decoding."""
    url, sent = serve(folder)
    command = [*UNMURK, "dehaze", url, "-", "--reconnect", "0"]
    with subprocess.Popen(command, stdout=PIPE, stderr=subprocess.DEVNULL) as job:
        job.stdout.readline()
        report("stream to pipe", sent, arrivals(job.stdout))

    url, sent = serve(folder)
    prompt = ["-analyzeduration", "500000", "-flags", "low_delay", "-threads", "1"]
    command = [*FFMPEG, *prompt, "-i", url, "-flush_packets", "1", "-f", "yuv4mpegpipe"]
    with subprocess.Popen([*command, "-"], stdout=PIPE) as job:
        job.stdout.readline()
        report("ffmpeg alone, not dehazing", sent, arrivals(job.stdout))


def recording(folder: Path) -> None:
    """An H.264 stream recorded to MP4 with the default settings."""
    url, _ = serve(folder)
    options = ["--reconnect", "0", "--overwrite"]
    said = subprocess.check_output(
        [*UNMURK, "dehaze", url, folder / "recording.mp4", *options], text=True
    )
    written, dropped = re.search(r"(\d+) frames, (\d+) dropped", said).groups()
    print(f"stream to MP4: {written} of {COUNT} frames, {dropped} dropped")


def serve(folder: Path) -> tuple[str, list[float]]:
    """Serve one connection. Return its URL, and a list that gets the sending times."""
    footage = folder / f"camera-{SECONDS}.flv"
    if not footage.exists():
        clip = sample_clip(folder, "haze", "1080p", COUNT)
        like_a_camera = ["-preset", "superfast", "-bf", 0, "-g", 2 * FPS, "-b:v", "8M"]
        run(*FFMPEG, "-i", clip, "-frames:v", COUNT, *like_a_camera, footage)
    with av.open(footage) as video:
        starts = [packet.pos for packet in video.demux(video=0) if packet.size]
    data, sent = footage.read_bytes(), []
    ends = [*starts[1:], len(data)]
    frames = [data[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    server = socket.create_server(("127.0.0.1", 0))

    def film() -> None:
        with server, server.accept()[0] as viewer:
            viewer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            send_on_time(frames, viewer.sendall, sent)

    threading.Thread(target=film, daemon=True).start()
    return f"tcp://127.0.0.1:{server.getsockname()[1]}", sent


def send_on_time(
    frames: Iterable[bytes], send: Callable[[bytes], None], times: list[float]
) -> None:
    """Note when each frame was due, so that a sender held up counts as delay too."""
    started = time.perf_counter()
    for number, frame in enumerate(frames):
        times.append(started + number / FPS)
        time.sleep(max(0, times[-1] - time.perf_counter()))
        send(frame)


def arrivals(output: BufferedReader) -> list[float]:
    frame, times = bytearray(FRAME_BYTES), []
    while output.readinto(frame) == FRAME_BYTES:
        times.append(time.perf_counter())
    return times


def report(name: str, sent: list[float], arrived: list[float]) -> None:
    line = f"{name}: {len(arrived)} of {len(sent)} frames"
    if len(arrived) == len(sent):
        delays = 1000 * np.subtract(arrived, sent)[SETTLING:]
        median, high, worst = np.percentile(delays, [50, 99, 100])
        line += f"; delay {median:.1f} ms, 99% within {high:.1f}, longest {worst:.1f}"
    print(line)


if __name__ == "__main__":
    run_parts([pipe, stream, recording])
