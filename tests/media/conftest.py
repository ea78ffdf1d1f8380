"""FFmpeg's own programs make the test videos and judge the results."""

import json
import shlex
import shutil
import subprocess

import numpy as np
import pytest

# Every frame differs, and the colours are smooth enough to survive subsampling.
PATTERN = (
    "nullsrc=size={size}:rate=25:duration={seconds},format=gbrp,"
    "geq=r='128+90*sin(X/17+N/3)':g='128+90*sin(Y/13+N/7)':b='128+90*cos((X+Y)/23+N)'"
)


class FFmpeg:
    def __init__(self, folder):
        self.folder = folder

    def run(self, arguments, *paths):
        """Run ffmpeg. Each {} in the arguments stands for the next path."""
        remaining = iter(paths)
        words = [
            f"file:{next(remaining)}" if word == "{}" else word
            for word in shlex.split(arguments)
        ]
        done = subprocess.run(
            ["ffmpeg", "-v", "error", "-y", *words], capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def make(self, name, arguments="", *inputs, size="64x48", seconds=2):
        path = self.folder / name
        pattern = PATTERN.format(size=size, seconds=seconds)
        if "-pix_fmt" not in arguments and path.suffix != ".gif":
            arguments += " -pix_fmt yuv420p"
        self.run(f'-f lavfi -i "{pattern}" {arguments} {{}}', *inputs, path)
        return path

    def probe(self, path, *, frames=False):
        shown = ["-show_streams", "-show_format", "-show_chapters"]
        shown += ["-show_frames"] if frames else []
        done = subprocess.run(
            ["ffprobe", "-v", "quiet", "-of", "json", *shown, f"file:{path}"],
            capture_output=True,
            check=True,
        )
        report = json.loads(done.stdout)
        videos = [s for s in report["streams"] if s["codec_type"] == "video"]
        report["video"] = max(videos, key=lambda stream: stream["width"])
        report["frames"] = [
            frame
            for frame in report.get("frames", [])
            if frame.get("stream_index") == report["video"]["index"]
        ]
        report["times"] = np.array(
            [
                float(frame.get("best_effort_timestamp_time", "nan"))
                for frame in report["frames"]
            ]
        )
        return report

    def pictures(self, path, size=(48, 64), pix_fmt="rgb24", stream="0:v:0", before=""):
        """Decode upright, in order, with no frame added or dropped."""
        height, width = size
        data = self.run(
            f"{before} -i {{}} -map {stream} -fps_mode passthrough -f rawvideo "
            f"-vf scale={width}:{height}:flags=area+accurate_rnd+full_chroma_int "
            f"-pix_fmt {pix_fmt} -",
            path,
        )
        channels = {"gray": 1, "rgb24": 3, "rgba": 4}[pix_fmt]
        return np.frombuffer(data, np.uint8).reshape(-1, height, width, channels)

    def sound(self, path, track=0):
        """Return a track at 8 kHz, laid out from second zero of the file."""
        data = self.run(
            f"-copyts -i {{}} -map 0:a:{track} -ac 1 -ar 8000 -f f32le "
            "-af aresample=async=1:min_hard_comp=0.001:first_pts=0 -",
            path,
        )
        return np.frombuffer(data, np.float32)


@pytest.fixture
def ffmpeg(tmp_path):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    return FFmpeg(tmp_path)


@pytest.fixture
def difference():
    """The mean difference, in 8-bit levels, of the worst of two runs of pictures."""

    def measure(ours, theirs):
        ours, theirs = (
            np.asarray(run) / (257 if np.asarray(run).dtype == np.uint16 else 1)
            for run in (ours, theirs)
        )
        assert ours.shape == theirs.shape
        return np.abs(ours - theirs).mean(axis=(1, 2, 3)).max()

    return measure
