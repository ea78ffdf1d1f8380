"""Scoring a restoring function on folders of pictures, and showing the results."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from unmurk.errors import UnmurkError
from unmurk.media.stills import read_still
from unmurk.pixels import Pixels, find_white_level, to_rgb_floats
from unmurk.training.camera import as_bytes
from unmurk.training.folders import DEGRADED_NAMES, PathPair, paired_sets, pictures_in
from unmurk.training.metrics import SSIM_WINDOW, psnr, ssim
from unmurk.training.scenes import Bytes, Picture

_CELL_HEIGHT, _CELL_WIDTH = 200, 280
_SHEET_COLUMNS, _SHEET_ROWS = 2, 40


@dataclass(frozen=True)
class Score:
    """One picture's scores, and a strip of its input, result and target."""

    psnr: float
    ssim: float
    input_psnr: float
    strip: Bytes


def evaluation_sets(root: Path) -> dict[Path, list[PathPair]]:
    """Return the paired sets below `root`. Other pictures are their own targets."""
    if not root.is_dir():
        raise UnmurkError(f"{root}: not a folder")
    paired = paired_sets(root)
    sets = dict(paired)
    for path in pictures_in(root):
        if not any(path.is_relative_to(folder) for folder in paired):
            if path.parent.name.lower() in DEGRADED_NAMES:
                raise UnmurkError(f"{path.parent}: no target/ folder lies beside it")
            sets.setdefault(path.parent, []).append((path, path))
    if not sets:
        raise UnmurkError(f"{root}: no pictures in this folder")
    return sets


def score_pair(restore: Callable[[Pixels], Pixels], pair: PathPair) -> Score:
    degraded, clean = (read_still(path).pixels for path in pair)
    white = find_white_level(degraded)
    before, after = (
        to_rgb_floats(each, white) for each in (degraded, restore(degraded))
    )
    target = to_rgb_floats(clean)
    if before.shape != target.shape:
        raise UnmurkError(f"{pair[0]}: its size differs from that of {pair[1]}")
    if min(target.shape[:2]) < SSIM_WINDOW:
        raise UnmurkError(f"{pair[0]}: SSIM needs {SSIM_WINDOW} pixels on each side")
    strip = np.hstack([_cell(picture) for picture in (before, after, target)])
    score = Score(psnr(after, target), ssim(after, target), psnr(before, target), strip)
    # OpenCV's font has only ASCII.
    name = pair[0].name.encode("ascii", "replace").decode()
    for column, label in enumerate([name, f"{score.psnr:.1f} dB", "target"]):
        corner = column * _CELL_WIDTH + 4, 14
        cv2.putText(
            strip, label[:34], corner, cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255,) * 3
        )
    return score


def contact_sheet(scores: list[Score]) -> Bytes:
    """Lay out the strips, worst result first. A long list loses its best."""
    worst = sorted(scores, key=lambda score: score.psnr)[: _SHEET_COLUMNS * _SHEET_ROWS]
    strips = [score.strip for score in worst]
    strips += [np.zeros_like(strips[0])] * (-len(strips) % _SHEET_COLUMNS)
    rows = range(0, len(strips), _SHEET_COLUMNS)
    return np.vstack([np.hstack(strips[at : at + _SHEET_COLUMNS]) for at in rows])


def _cell(picture: Picture) -> Bytes:
    height, width = picture.shape[:2]
    scale = min((_CELL_HEIGHT - 22) / height, (_CELL_WIDTH - 4) / width)
    height, width = max(1, int(height * scale)), max(1, int(width * scale))
    cell = np.zeros((_CELL_HEIGHT, _CELL_WIDTH, 3), np.uint8)
    cell[20 : 20 + height, 2 : 2 + width] = cv2.resize(
        as_bytes(picture), (width, height), interpolation=cv2.INTER_AREA
    )
    return cell
