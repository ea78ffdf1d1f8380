"""The manual's Python examples run as they are written."""

import re
from pathlib import Path

import pytest

import unmurk

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("README.md", "clear.mp4"),
        ("docs/python.md", "clear.mp4"),
        ("docs/video.md", "edited.mp4"),
    ],
)
def test_examples_run(page, written, tmp_path, monkeypatch, hazy):
    monkeypatch.chdir(tmp_path)
    pictures = [hazy[:64, :96]] * 121
    for name in ("flight.mp4", "fog.mp4"):
        with unmurk.VideoWriter(name, preset="ultrafast") as video:
            for picture in pictures:
                video.write(picture)
    names = {"pictures": pictures, "picture": hazy}

    for example in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S):
        exec(example, names)

    with unmurk.VideoReader(written) as video:
        assert len(video) >= 10


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
