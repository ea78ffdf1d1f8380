import subprocess
import sys

import cv2
import pytest
from PIL import Image
from typer.testing import CliRunner

import unmurk
from unmurk.cli.app import app
from unmurk.media.stills import read_still
from unmurk.samples import hazy_pan, sample_path


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    """Run the command in this process, which has already paid for its imports."""

    def run(*words):
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)

    return run


@pytest.fixture
def launch():
    """Start the command as a process of its own."""
    processes = []

    def launch(*words, python=(), **options):
        command = [sys.executable, *python, "-m", "unmurk", *words]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen(command, text=True, **pipes | options))
        return processes[-1]

    yield launch
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def picture(tmp_path):
    """Save a small copy of a sample under a name."""

    def picture(name, sample="haze", size=(96, 64)):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = read_still(sample_path(sample)).pixels
        if size:
            pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        Image.fromarray(pixels).save(path)
        return path

    return picture


@pytest.fixture
def clip(tmp_path):
    """Save a small hazy video under a name."""

    def clip(name, frame_count=6):
        with unmurk.VideoWriter(tmp_path / name, preset="ultrafast") as writer:
            for frame in hazy_pan(96, 64, frame_count):
                writer.write(frame)
        return tmp_path / name

    return clip
