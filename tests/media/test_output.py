import errno
import os
from pathlib import Path

import pytest

from unmurk import UnmurkError
from unmurk.media.output import check_input, complete_file


def write(destination, content=b"new", **options):
    with complete_file(destination, **options) as partial:
        partial.write_bytes(content)


def test_output_appears_only_when_complete(tmp_path):
    destination = tmp_path / "new folder" / "out.MP4"
    with complete_file(destination) as partial:
        partial.write_bytes(b"whole")
        assert partial.suffix == ".MP4"
        assert not destination.exists()
    assert destination.read_bytes() == b"whole"
    assert list(destination.parent.iterdir()) == [destination]


def test_output_has_the_permissions_of_any_new_file(tmp_path):
    (tmp_path / "plain").touch()
    write(tmp_path / "out.png")
    assert (tmp_path / "out.png").stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize(
    ("fault", "reported", "words"),
    [
        (KeyboardInterrupt("stop"), KeyboardInterrupt, "stop"),
        (OSError(errno.ENOSPC, "No space left"), UnmurkError, "out.png.*No space"),
    ],
)
def test_a_fault_leaves_the_old_file_and_nothing_else(tmp_path, fault, reported, words):
    destination = tmp_path / "out.png"
    destination.write_bytes(b"old")

    def write_half():
        with complete_file(destination, overwrite=True) as partial:
            partial.write_bytes(b"half")
            raise fault

    with pytest.raises(reported, match=words):
        write_half()
    assert list(tmp_path.iterdir()) == [destination]
    assert destination.read_bytes() == b"old"


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_the_source_is_never_replaced(tmp_path, link):
    source = destination = tmp_path / "in.png"
    source.write_bytes(b"original")
    if link:
        destination = tmp_path / "link.png"
        link(source, destination)
    with pytest.raises(UnmurkError, match="replace its input"):
        write(destination, source=source, overwrite=True)
    assert source.read_bytes() == b"original"


def test_another_file_is_replaced_only_on_request(tmp_path):
    destination = tmp_path / "out.png"
    write(destination, b"old")
    with pytest.raises(UnmurkError, match="--overwrite"):
        write(destination)
    assert destination.read_bytes() == b"old"
    write(destination, overwrite=True)
    assert destination.read_bytes() == b"new"


def test_a_file_that_appeared_meanwhile_is_kept(tmp_path):
    destination = tmp_path / "out.png"
    with pytest.raises(UnmurkError, match="exists"), complete_file(destination):
        destination.write_bytes(b"theirs")
    assert destination.read_bytes() == b"theirs"
    assert list(tmp_path.iterdir()) == [destination]


def test_a_disk_without_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    write(tmp_path / "out.png")
    assert [path.name for path in tmp_path.iterdir()] == ["out.png"]


@pytest.mark.parametrize("stem", ["n" * 251, "霧" * 83, "take 1: 50%d"])
def test_long_and_odd_names(tmp_path, stem):
    write(tmp_path / f"{stem}.png")
    assert (tmp_path / f"{stem}.png").read_bytes() == b"new"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("folder", "is a folder"),
        ("file/out.png", "not a folder"),
        ("n" * 300, "too long"),
    ],
)
def test_impossible_destinations_are_named(tmp_path, name, cause):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(UnmurkError, match=cause):
        write(tmp_path / name, overwrite=True)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("missing", "no such file"), ("blank", "is empty"), ("folder", "is a folder")],
)
def test_bad_inputs_are_named(tmp_path, name, cause):
    (tmp_path / "folder").mkdir()
    (tmp_path / "blank").touch()
    with pytest.raises(UnmurkError, match=f"{name}: .*{cause}"):
        check_input(tmp_path / name)
