"""Measure what `unmurk evaluate` does not: detection, references and steadiness.

    UNMURK_DATA=... python benchmarks/quality.py [PART ...]

The data folder holds eval/ (paired sets under each task's name, and clean/), real/
(pictures under each task's name, and video/) and uhd/ (clean photographs).
"""

import os
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
from measuring import run_parts

import unmurk
from unmurk.engine.references import BUILT_IN
from unmurk.media.stills import read_still
from unmurk.samples import pan
from unmurk.tasks import CONDITIONS, TASKS
from unmurk.training.camera import as_bytes, as_floats
from unmurk.training.evaluation import score_pair
from unmurk.training.folders import paired_sets, pictures_in
from unmurk.training.haze import add_haze
from unmurk.training.metrics import psnr
from unmurk.training.scenes import Photo

DATA = Path(os.environ["UNMURK_DATA"])
VIDEO_METHODS = {
    "dehaze": unmurk.dehaze_video,
    "keyframes": partial(unmurk.restore_video, task="haze"),
}


def detection(_folder: Path) -> None:
    right = total = 0
    for part in ("eval", "real"):
        for condition in CONDITIONS:
            paths = pictures_in(DATA / part / condition)
            inputs = [path for path in paths if path.parent.name != "target"]
            answers = Counter(unmurk.detect(read_still(path).pixels) for path in inputs)
            right, total = right + answers[condition], total + len(inputs)
            print(f"{part}/{condition}: {dict(answers)}")
    print(f"right on {right} of {total}: {right / total:.1%}")


def references(_folder: Path) -> None:
    """Mean PSNR over each task's sets, with each task's reference and with none."""
    for task in TASKS:
        for name in (*TASKS, "clean"):
            pair = BUILT_IN / f"{name}.webp", BUILT_IN / "clean.webp"
            restore = partial(unmurk.restore, task=task, reference=pair)
            score = fmean(
                fmean(score_pair(restore, each).psnr for each in pairs)
                for pairs in paired_sets(DATA / "eval" / task).values()
            )
            print(f"{task} pictures, {name} reference: {score:.2f} dB")


def _brightness_steps(path: Path) -> np.ndarray:
    """Return the frame-to-frame changes of mean brightness, over the contrast."""
    with unmurk.VideoReader(path) as video:
        moments = [cv2.meanStdDev(cv2.cvtColor(f, cv2.COLOR_RGB2GRAY)) for f in video]
    means, contrasts = np.array(moments).reshape(-1, 2).T
    return np.abs(np.diff(means)) / contrasts.mean()


def jitter(folder: Path) -> None:
    for source in sorted((DATA / "real" / "video").iterdir()):
        before = _brightness_steps(source)
        for name, method in VIDEO_METHODS.items():
            result = folder / f"{source.stem}-{name}.mp4"
            method(source, result, preset="ultrafast", overwrite=True)
            after = _brightness_steps(result)
            print(
                f"{source.name}, {name}: jitter {after.mean() / before.mean():.2f}x "
                f"the input's, largest step {after.max() / before.max():.2f}x"
            )


def panning(folder: Path) -> None:
    """PSNR on pans over photographs with synthetic haze, four weathers each."""
    scores = {name: [] for name in VIDEO_METHODS}
    source, result = folder / "pan.mp4", folder / "clear.mp4"
    for path in pictures_in(DATA / "uhd"):
        clean = cv2.resize(
            read_still(path).pixels, (960, 540), None, 0, 0, cv2.INTER_AREA
        )
        for seed in range(4):
            rng = np.random.default_rng(seed)
            pair = add_haze(rng, as_floats(clean), Photo(clean).layout)
            hazy, truth = (list(pan(as_bytes(each), 768, 432, 90)) for each in pair)
            with unmurk.VideoWriter(
                source, fps=30, preset="veryfast", overwrite=True
            ) as out:
                for frame in hazy:
                    out.write(frame)
            for name, method in VIDEO_METHODS.items():
                method(source, result, preset="ultrafast", overwrite=True)
                with unmurk.VideoReader(result) as video:
                    sampled = range(0, len(truth), 5)
                    each = [psnr(video[i] / 255, truth[i] / 255) for i in sampled]
                scores[name].append(fmean(each))
    for name, each in scores.items():
        print(f"pans, {name}: {fmean(each):.2f} dB ({np.round(each, 1)})")


if __name__ == "__main__":
    run_parts([detection, references, jitter, panning])
