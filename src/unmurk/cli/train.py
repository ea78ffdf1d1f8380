"""The `train` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unmurk.cli import options
from unmurk.cli.terminal import say
from unmurk.media.output import check_output
from unmurk.settings import check_choice

_MODELS = ("pyramid", "estimator", "drm-ir", "classifier")


def train(
    data: Annotated[
        Path,
        Argument(
            help="A folder with clean/, and any pairs in haze/, rain/, low-light/."
        ),
    ],
    output: Annotated[Path, Argument(help="The .safetensors file to write.")],
    model: Annotated[str, Option(help=f"{', '.join(_MODELS)}.")] = "pyramid",
    steps: Annotated[int, Option(min=1, help="Batches to learn from.")] = 4000,
    learning_rate: Annotated[float, Option(min=0, help="At its peak.")] = 2e-4,
    start: Annotated[
        Path | None,
        Option("--from", help="Start from these weights, not the shipped ones."),
    ] = None,
    scratch: Annotated[bool, Option("--scratch", help="Start untrained.")] = False,
    backbone: Annotated[
        Path | None, Option(help="A trained part to build on; see the manual.")
    ] = None,
    seed: Annotated[
        int, Option(min=0, help="The same seed gives the same weights.")
    ] = 0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Train a model. Run it again to go on from where it was stopped."""
    check_choice("model", model, _MODELS)
    check_output(output, overwrite=overwrite)

    import torch

    from unmurk.cli.bars import bar, make_bars
    from unmurk.engine.devices import choose_device
    from unmurk.training import loop
    from unmurk.training.courses import prepare_course
    from unmurk.training.data import Library

    torch.set_flush_denormal(True)  # Tiny gradients are very slow on a CPU otherwise.
    course = prepare_course(
        model,
        Library(data),
        choose_device(device),
        start=start,
        scratch=scratch,
        backbone=backbone,
        seed=seed,
    )
    if loop.checkpoint_of(output).exists():
        say(f"going on from {loop.checkpoint_of(output)}")
    with make_bars() as bars, bar(bars, model, "steps/s") as advance:

        def report(progress: loop.Report) -> None:
            advance(progress.step, steps)
            if progress.scores:
                scores = ", ".join(f"{k} {v:.2f}" for k, v in progress.scores.items())
                say(f"step {progress.step} of {steps}, held out: {scores}")

        loop.train(course, loop.Schedule(steps, learning_rate, seed), output, report)
    say(f"wrote {output}")
