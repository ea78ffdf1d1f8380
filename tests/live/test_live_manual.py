"""The examples of docs/live.md run as they are written."""

import re
from pathlib import Path

import unmurk
from unmurk.media.stills import read_still

PAGE = Path(__file__).parents[2] / "docs" / "live.md"


def test_examples_run(camera, hazy, played):
    with unmurk.VideoWriter("fog.mp4") as video:
        for _ in range(3):
            video.write(hazy)
    page = PAGE.read_text().replace("duration=60", "duration=0.5")
    page = page.replace("rtsp://192.168.1.20/stream1", camera("rtsp").url())
    for example in re.findall(r"```python\n(.*?)```", page, re.S):
        assert "192.168" not in example
        exec(example, {})
    assert len(played("gate.mp4")[0]) > 1
    assert read_still("latest.jpg").pixels.std() > hazy.std()
