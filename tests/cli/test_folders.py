"""The command on a folder."""

import shutil
from pathlib import Path

import pillow_heif
import pytest
from PIL import Image


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_folder_is_mirrored_without_hidden_and_stray_files(run, picture, clip):
    for name in (
        "a.JPG",
        "day 2/霧.png",
        ".thumbnails/a.jpg",
        "._a.jpg",
        "@eaDir/a.jpg",
    ):
        picture(f"in/{name}")
    clip("in/day 2/b.MP4")
    Path("in/day 2/b.SRT").write_text("1")
    result = run("dehaze", "in", "out")
    assert result.exit_code == 0
    assert set(contents("out")) == {"a.JPG", "day 2/霧.png", "day 2/b.MP4"}
    assert result.stdout.endswith("3 files written, 1 other file ignored (.srt)\n")


def test_a_bad_file_is_named_and_a_second_run_does_only_that(run, picture):
    for name in "abc":
        picture(f"in/{name}.png")
    whole = Path("in/b.png").read_bytes()
    Path("in/b.png").write_bytes(whole[:200])
    first = run("dehaze", "in", "out")
    assert first.exit_code == 1
    assert first.stderr.endswith(f"error: 1 failed: {Path('in/b.png')}\n")
    assert set(contents("out")) == {"a.png", "c.png"}

    Path("in/b.png").write_bytes(whole)
    Path("out/a.png").write_bytes(b"retouched since")
    second = run("dehaze", "in", "out")
    assert second.exit_code == 0
    assert "1 file written, 2 already done" in second.stdout
    assert contents("out")["a.png"] == b"retouched since"
    assert "3 files written" in run("dehaze", "in", "out", "--overwrite").stdout


def test_an_output_folder_inside_the_input_is_not_read(run, picture):
    picture("in/a.png")
    for _ in range(2):
        assert run("dehaze", "in", "in/clear").exit_code == 0
    assert set(contents("in")) == {"a.png", "clear/a.png"}


def test_no_input_is_replaced_by_the_output_of_another(run, picture):
    picture("trip/day/a.png"), picture("trip/day/day/a.png", "rain")
    inputs = contents("trip/day")
    result = run("dehaze", "trip/day", "trip", "--overwrite")
    assert "is an input" in result.stderr
    assert contents("trip/day") == inputs


def test_outputs_never_share_a_name(run, picture):
    with Image.open(picture("in/a.heic.JPG")) as image:
        pillow_heif.from_pillow(image).save("in/a.heic")
    run("dehaze", "in", "out")
    assert set(contents("out")) == {"a.heic.JPG", "a.heic (2).jpg"}


def test_linked_folders_are_followed_once(run, picture):
    picture("card/a.png"), picture("in/real/b.png")
    for name, target in {"card": "../card", "alias": "real", "loop": "."}.items():
        Path("in", name).symlink_to(target, target_is_directory=True)
    assert run("dehaze", "in", "out").exit_code == 0
    assert set(contents("out")) == {"card/a.png", "real/b.png"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in in/../in --overwrite", "must differ from the input"),
        ("in taken", "taken: this is not a folder"),
        ("in out.mp4", "the input is a folder"),
        ("bare out", "found no pictures or videos"),
        ("in out --device abacus", "unknown device"),
    ],
)
def test_a_mistake_is_reported_once(run, picture, words, message):
    shutil.copy(picture("in/a.png"), "in/b.png")
    Path("taken").touch()
    Path("bare").mkdir()
    before = contents(".")
    result = run("dehaze", *words.split())
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    assert message in line
    assert contents(".") == before
