"""The `train` command."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from unmurk.cli import options
from unmurk.cli.terminal import say
from unmurk.errors import UnmurkError
from unmurk.media.output import check_output
from unmurk.settings import check_choice
from unmurk.tasks import TASKS

if TYPE_CHECKING:
    from unmurk.training.recipes import Recipe

_MODELS = ("pyramid", "drm-ir", "estimator", "classifier")


def train(
    data: Annotated[
        Path, Argument(help="A folder of pairs, of clean pictures, or of both.")
    ],
    output: Annotated[Path, Argument(help="The .safetensors file to write.")],
    model: Annotated[
        str | None,
        Option(help=f"{', '.join(_MODELS)}.", show_default="what the pairs need"),
    ] = None,
    task: Annotated[
        str | None,
        Option(help=f"What the pairs show, if no name says: {', '.join(TASKS)}."),
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, help="Batches to learn from, in each stage.")
    ] = None,
    learning_rate: Annotated[
        float | None, Option(min=0, max=1, help="At its peak.")
    ] = None,
    start: Annotated[
        Path | None,
        Option("--from", help="Start from these weights, not the shipped ones."),
    ] = None,
    scratch: Annotated[bool, Option("--scratch", help="Start untrained.")] = False,
    recipe: Annotated[
        Path | None, Option(help="A TOML file: train its model, from scratch.")
    ] = None,
    backbone: Annotated[
        Path | None, Option(help="A trained part to build on; see the manual.")
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, help="The same seed gives the same weights.")
    ] = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Fit a model to your own pictures. Run it again to go on after a stop."""
    if model is not None:
        check_choice("model", model, _MODELS)
    if task is not None:
        check_choice("task", task, TASKS)
    check_output(output, overwrite=overwrite)

    import torch

    from unmurk.cli.bars import bar, make_bars
    from unmurk.engine.devices import choose_device
    from unmurk.training import courses
    from unmurk.training.contents import Contents
    from unmurk.training.data import Library
    from unmurk.training.loop import Report
    from unmurk.training.recipes import FINE_TUNING, Recipe, read_recipe

    chosen = choose_device(device)
    plan = read_recipe(recipe) if recipe else None
    if plan and model not in (None, plan.model):
        raise UnmurkError(f"{recipe}: this recipe is for {plan.model}, not {model}")
    contents = Contents.of(data, next((each for each in TASKS if each == task), None))
    if plan is None:
        name = model or contents.model_needed(task)
        plan = Recipe(name, FINE_TUNING[name])
    contents.check_teaches(plan.model)
    plan = _adjusted(
        plan, backbone, steps=steps, learning_rate=learning_rate, seed=seed
    )
    scratch = scratch or bool(recipe and not start)
    network = courses.starting_model(
        plan, start=start, scratch=scratch, backbone=backbone
    )
    library = Library.read(contents, fine_tuning=not (scratch or recipe))
    say(f"training {plan.model} on {library.summary()}")

    torch.set_flush_denormal(True)  # Tiny gradients are very slow on a CPU otherwise.
    before = courses.scores_of(plan, network, library, chosen)
    checkpoints = courses.checkpoints_of(plan, output).values()
    for checkpoint in filter(Path.exists, checkpoints):
        say(f"going on from {checkpoint}")
    total = sum(schedule.steps for schedule in plan.stages.values())
    done = dict.fromkeys(plan.stages, 0)
    with make_bars() as bars, bar(bars, plan.model, "steps/s") as advance:

        def report(stage: str, progress: Report) -> None:
            done[stage] = progress.step
            advance(sum(done.values()), total)
            if progress.scores:
                scores = ", ".join(f"{k} {v:.2f}" for k, v in progress.scores.items())
                place = f"step {progress.step} of {plan.stages[stage].steps}"
                say(f"{stage} {place}, held out: {scores}")

        try:
            courses.follow(plan, network, library, chosen, output, report)
        except KeyboardInterrupt as stop:
            if any(map(Path.exists, checkpoints)):
                stop.add_note("run the same command again to go on")
            raise
    after = courses.scores_of(plan, network, library, chosen)
    _compare(before, after, "% right" if plan.model == "classifier" else "PSNR dB")
    own = [name for name in library.set_names() if name in before]
    for name in own or [name for name in before if name != "clean"]:
        if not after[name] > before[name]:  # NaN is no better either.
            say(f"these weights are no better on {name} than those they started from")
    say(f"wrote {output}")


def _adjusted(plan: "Recipe", backbone: Path | None, **given: Any) -> "Recipe":
    changes = {key: value for key, value in given.items() if value is not None}
    stages = {
        stage: replace(schedule, **changes)
        for stage, schedule in plan.stages.items()
        # DRM-IR's backbone is a trained estimator.
        if not (backbone and plan.model == "drm-ir" and stage == "estimator")
    }
    return replace(plan, stages=stages)


def _compare(before: dict[str, float], after: dict[str, float], unit: str) -> None:
    say(f"{'before':>7}  {'after':>7}  {unit} on the pictures held out")
    for name, score in before.items():
        say(f"{score:7.2f}  {after[name]:7.2f}  {name}")
