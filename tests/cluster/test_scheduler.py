"""The command on a folder, with --scheduler."""

import os
import re
import shutil
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from distributed import Client
from PIL import Image
from typer.testing import CliRunner

import unmurk
from unmurk.cli.app import app
from unmurk.cli.errands import Commission


def run(words):
    return CliRunner().invoke(app, words.split(), catch_exceptions=False)


def everything_in(folder):
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in Path(folder).rglob("*")
    }


def write_clip(path, hazy, length):
    with unmurk.VideoWriter(path, preset="ultrafast") as video:
        for number in range(length):
            video.write(hazy[:64, number % 300 :][:, :96])


@pytest.fixture(autouse=True)
def _pictures(tmp_path, monkeypatch, cluster, hazy):
    """The workers started elsewhere, so these relative paths mean nothing to them."""
    monkeypatch.chdir(tmp_path)
    Path("in/day").mkdir(parents=True)
    for number, name in enumerate(("a.png", "b.jpg", "day/霧.png")):
        Image.fromarray(hazy[number * 64 :][:64, :96]).save(f"in/{name}")


@pytest.fixture
def client(cluster):
    """Only for watching: the command must not lean on a default client."""
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


@pytest.fixture
def there(client):
    return f"--scheduler {client.scheduler.address}"


def test_results_skipping_and_reports_are_those_of_a_local_run(
    there, hazy, own_weights
):
    write_clip("in/day/c.mp4", hazy, 6)
    Path("in/cut.png").write_bytes(Path("in/a.png").read_bytes()[:200])
    Path("in/empty.mp4").touch()
    Path("in/notes.txt").touch()
    with unmurk.VideoWriter("in/cutout.mov", codec="prores") as video:
        video.write(np.zeros((16, 16, 4), np.uint8))
    words = f"dehaze in out --weights {own_weights.name} --codec h264"
    runs = []
    for where in ("", there):
        Path("out").mkdir()
        Path("out/b.jpg").write_bytes(b"retouched since")
        result = run(f"{words} {where}")
        said = [
            sorted(re.sub(r" in [\d.]+ s.*", "", text).splitlines())
            for text in (result.stdout, result.stderr)
        ]
        runs.append((result.exit_code, said, everything_in("out")))
        shutil.rmtree("out")
    assert runs[0] == runs[1]
    status, (_, complaints), written = runs[1]
    assert status == 1
    assert {line.split(":")[0] for line in complaints} == {"error", "warning"}
    assert set(written) == {
        "a.png",
        "b.jpg",
        "cutout.mov",
        "day",
        "day/c.mp4",
        "day/霧.png",
    }


def test_restore_takes_its_reference_along_and_says_what_it_detected(there):
    result = run(f"restore in out --steps 1 --reference in/a.png in/b.jpg {there}")
    assert result.stderr == ""
    assert f"{Path('in/a.png')}: detected: " in result.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_worker_killed_in_a_video_loses_nothing_and_leaves_nothing(
    client, there, hazy
):
    write_clip("in/long.mp4", hazy, 300)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(run, f"dehaze in out --crf 0 {there}")
        while not (
            Path("out/a.png").exists() and list(Path("out").glob(".*/*/.*.mp4"))
        ):
            assert not running.done()
            time.sleep(0.01)
        processes = client.run(os.getpid)
        busy = [name for name, tasks in client.processing().items() if tasks]
        assert not Path("out/long.mp4").exists()
        for name in busy:
            os.kill(processes[name], signal.SIGKILL)
        assert running.result().stdout.endswith("4 files written\n")
    assert busy
    assert run("dehaze in here --crf 0").exit_code == 0
    assert set(everything_in("out")) == set(everything_in("here"))
    with (
        unmurk.VideoReader("out/long.mp4") as theirs,
        unmurk.VideoReader("here/long.mp4") as ours,
    ):
        np.testing.assert_array_equal(list(theirs), list(ours))


def test_stopping_the_command_stops_the_workers(client, there, hazy, monkeypatch):
    def interrupt(_line):
        while not list(Path("out").glob(".*/*/.*.mp4")):
            time.sleep(0.01)
        raise KeyboardInterrupt

    write_clip("in/day/long.mp4", hazy, 1500)
    monkeypatch.setattr("unmurk.cli.cluster.say", interrupt)
    assert run(f"dehaze in out {there}").exit_code == 130
    while any(client.run(lambda dask_worker: len(dask_worker.active_keys)).values()):
        time.sleep(0.05)
    (kept,) = (name for name, content in everything_in("out").items() if content)
    assert Image.open(Path("out", kept)).size == (96, 64)
    assert not list(Path("out").rglob(".*"))


def test_a_bad_setting_is_reported_once(there):
    Path("bad.safetensors").write_bytes(b"not weights")
    for words, message in (
        ("--device abacus", "error: unknown device"),
        ("--weights bad.safetensors", "error: bad.safetensors: damaged weights"),
    ):
        (line,) = run(f"dehaze in new/out {words} {there}").stderr.splitlines()
        assert line.startswith(message)
        assert not Path("new").exists()


def test_a_worker_with_another_release_or_disk_is_named(there, monkeypatch):
    real = Commission.of
    monkeypatch.setattr(
        Commission, "of", lambda *given: replace(real(*given), release="0")
    )
    assert "has unmurk" in run(f"dehaze in out {there}").stderr
    monkeypatch.setattr(Commission, "of", real)
    monkeypatch.setattr(Commission, "permit", property(lambda self: self.staging / "x"))
    assert "must be on a shared disk" in run(f"dehaze in out {there}").stderr


def test_a_scheduler_that_is_not_there_is_one_line(monkeypatch):
    monkeypatch.setattr("unmurk.cli.cluster._CONNECT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        result = run(f"dehaze in out --scheduler {address}")
        Path("old.json").write_text(f'{{"address": "{address}"}}')
        by_file = run("dehaze in out --scheduler old.json")
    assert result.stderr == f"error: {address}: cannot reach the scheduler: no answer\n"
    assert by_file.stderr == result.stderr.replace(address, "old.json")
    assert "no such address or file" in run("dehaze in out --scheduler a.json").stderr
    assert not Path("out").exists()


@pytest.mark.parametrize("text", ["{}", "[]", '{"addr', '{"address": null}'])
def test_a_scheduler_file_without_an_address_is_one_line(text):
    Path("a.json").write_text(text)
    said = run("dehaze in out --scheduler a.json").stderr
    assert said.startswith("error: a.json: it holds no address")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "unmurk.cli.cluster", raising=False)
    assert "napari-unmurk[cluster]" in run("dehaze in out --scheduler a.json").stderr
