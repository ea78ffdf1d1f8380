"""Make the samples and DRM-IR's built-in reference pairs.

    python sample_data/make.py /usr/share/backgrounds

The photographs come from Debian's package lomiri-wallpapers-16.04.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from unmurk import VideoWriter
from unmurk.correction.resample import guide_size
from unmurk.engine.references import BUILT_IN
from unmurk.samples import pan
from unmurk.tasks import Task
from unmurk.training.camera import as_bytes, as_floats
from unmurk.training.examples import synthetic_pair
from unmurk.training.scenes import Bytes, Photo

HERE = Path(__file__).parent
# Seeds that give plain, typical weather.
SAMPLES: dict[Task, tuple[str, int, int]] = {
    "haze": ("aitzgorri", 3088 * 2056, 2),
    "rain": ("picosdeeuropa", 960 * 720, 8),
    "low-light": ("life", 1200 * 800, 2),
}
REFERENCES: dict[Task, int] = {"haze": 2, "rain": 1, "low-light": 2}


def photograph(folder: Path, name: str, pixels: int) -> Bytes:
    path = folder / f"{name}_by_Aitzol_Berasategi.jpg"
    picture = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
    size = guide_size(*picture.shape[:2], pixels)
    return cv2.resize(picture, size[::-1], interpolation=cv2.INTER_AREA)


def degraded(clean: Bytes, task: Task, seed: int) -> Bytes:
    rng = np.random.default_rng(seed)
    return as_bytes(synthetic_pair(rng, task, as_floats(clean), Photo(clean).layout)[0])


def save(path: Path, picture: Bytes) -> None:
    quality = [cv2.IMWRITE_JPEG_QUALITY, 92] if path.suffix == ".jpg" else []
    cv2.imwrite(str(path), picture[..., ::-1], quality)


def main(folder: Path) -> None:
    pictures = {
        task: degraded(photograph(folder, name, pixels), task, seed)
        for task, (name, pixels, seed) in SAMPLES.items()
    }
    for task, picture in pictures.items():
        save(HERE / f"{task}.jpg", picture)
    with VideoWriter(HERE / "hazy-video.mp4", fps=30, crf=21, overwrite=True) as video:
        for frame in pan(pictures["haze"], 1280, 720, 120):
            video.write(frame)

    clean = photograph(folder, "picosdeeuropa", 400 * 300)
    save(BUILT_IN / "clean.webp", clean)
    for task, seed in REFERENCES.items():
        save(BUILT_IN / f"{task}.webp", degraded(clean, task, seed))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
