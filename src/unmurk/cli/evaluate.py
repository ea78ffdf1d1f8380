"""The `evaluate` command."""

from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Annotated

from typer import Argument, Option

import unmurk
from unmurk.cli import options
from unmurk.cli.terminal import say
from unmurk.media.output import check_output
from unmurk.settings import check_choice


def evaluate(
    data: Annotated[
        Path, Argument(help="A folder with input/ and target/, or a folder of such.")
    ],
    model: Annotated[str, Option(help="pyramid or drm-ir.")] = "pyramid",
    task: Annotated[str, Option(help="DRM-IR's task.")] = "auto",
    sheet: Annotated[
        Path | None, Option(help="Write a contact sheet here, worst results first.")
    ] = None,
    device: options.Device = "auto",
    weights: options.Weights = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Print PSNR and SSIM on paired pictures. Unpaired ones count as clean."""
    check_choice("model", model, ["pyramid", "drm-ir"])
    if sheet:
        check_output(sheet, overwrite=overwrite)

    import numpy as np

    from unmurk.cli.bars import bar, make_bars
    from unmurk.media.stills import Still, check_still_fits, write_still
    from unmurk.training.evaluation import contact_sheet, evaluation_sets, score_pair

    sets = evaluation_sets(data)
    if sheet:
        check_still_fits(sheet, Still(np.zeros((1, 1, 3), np.uint8)))
        for path in {
            path for pairs in sets.values() for pair in pairs for path in pair
        }:
            check_output(sheet, source=path, overwrite=overwrite)
    method = unmurk.dehaze if model == "pyramid" else partial(unmurk.restore, task=task)
    restore = partial(method, device=device, weights=weights)
    scores = []
    say(f"{'pictures':>8}  {'input dB':>8}  {'PSNR dB':>7}  {'SSIM':>5}  set")
    with make_bars() as bars, bar(bars, "evaluating", "pictures/s") as advance:
        for folder, pairs in sets.items():
            for pair in pairs:
                scores.append(score_pair(restore, pair))
                advance(len(scores), sum(map(len, sets.values())))
            own = scores[-len(pairs) :]
            say(
                f"{len(own):8}  {fmean(each.input_psnr for each in own):8.2f}  "
                f"{fmean(each.psnr for each in own):7.2f}  "
                f"{fmean(each.ssim for each in own):5.3f}  {folder}"
            )
    if sheet:
        write_still(sheet, Still(contact_sheet(scores)), overwrite=overwrite)
        say(f"wrote {sheet}")
