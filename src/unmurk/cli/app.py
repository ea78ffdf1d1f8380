"""The commands and their options."""

import atexit
import gc
import io
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperGroup

from unmurk.cli import options
from unmurk.cli.evaluate import evaluate
from unmurk.cli.terminal import (
    clean_up_on_termination,
    plain_reports,
    say,
    without_secrets,
)
from unmurk.cli.train import train
from unmurk.tasks import TASKS


class _Commands(TyperGroup):
    """A mistyped command line is quoted back, and may hold a password."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if hasattr(error, "message"):
                error.message = without_secrets(error.message)
            raise


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        say(f"unmurk {version('napari-unmurk')}")
        raise typer.Exit


@app.callback()
def _overview(
    _version: Annotated[
        bool,
        Option(
            "--version", callback=_show_version, is_eager=True, help="Show the version."
        ),
    ] = False,
) -> None:
    """Clear haze, rain and darkness from pictures and video."""


def dehaze(
    source: options.Input,
    destination: options.Output,
    strength: options.Strength = 1.0,
    device: options.Device = "auto",
    weights: options.Weights = None,
    white_level: options.WhiteLevel = None,
    codec: options.Codec = None,
    crf: options.Crf = None,
    preset: options.Preset = None,
    frame_range: options.FrameRange = None,
    duration: options.Duration = None,
    reconnect: options.Reconnect = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Clear haze and fog, fast enough for 4K video."""
    from unmurk.cli.routes import treat
    from unmurk.cli.treatments import Dehaze

    treatment = Dehaze(
        strength=strength,
        device=device,
        weights=weights,
        white_level=white_level,
        codec=codec,
        crf=crf,
        preset=preset,
        frame_range=None if frame_range is None else range(*frame_range),
        overwrite=overwrite,
    )
    treat(treatment, source, destination, duration, reconnect, scheduler)


def restore(
    source: options.Input,
    destination: options.Output,
    task: Annotated[str, Option(help=f"auto, {', '.join(TASKS)}.")] = "auto",
    reference: Annotated[
        tuple[Path, Path] | None,
        Option(
            metavar="DEGRADED CLEAN",
            help="Two pictures of one scene that show what to undo.",
        ),
    ] = None,
    steps: Annotated[
        int | None, Option(help="Unfolding steps. Fewer are faster; by default all.")
    ] = None,
    frames: Annotated[
        str, Option(help="Video: run the full model on 'keyframes' or on 'all'.")
    ] = "keyframes",
    strength: options.Strength = 1.0,
    device: options.Device = "auto",
    weights: options.Weights = None,
    white_level: options.WhiteLevel = None,
    codec: options.Codec = None,
    crf: options.Crf = None,
    preset: options.Preset = None,
    frame_range: options.FrameRange = None,
    duration: options.Duration = None,
    reconnect: options.Reconnect = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Detect and clear haze, rain or darkness."""
    from unmurk.cli.routes import treat
    from unmurk.cli.treatments import Restore

    treatment = Restore(
        task=task,
        reference=reference,
        steps=steps,
        frames=frames,
        strength=strength,
        device=device,
        weights=weights,
        white_level=white_level,
        codec=codec,
        crf=crf,
        preset=preset,
        frame_range=None if frame_range is None else range(*frame_range),
        overwrite=overwrite,
    )
    treat(treatment, source, destination, duration, reconnect, scheduler)


def demo(
    folder: Annotated[Path, Argument(help="Where to write.")] = Path("unmurk-demo"),
    device: options.Device = "auto",
) -> None:
    """Dehaze a 4K sample clip and print the speed."""
    from unmurk.cli.demo import run_demo

    run_demo(folder, device)


for _command in (dehaze, restore, demo, train, evaluate):
    app.command()(plain_reports()(_command))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    clean_up_on_termination()
    # Torch and numba load a million objects that live to the end. Sweeping them again
    # and again, and once more on exit, takes a third of a short run.
    gc.set_threshold(700_000)
    atexit.register(gc.freeze)
    app(prog_name="unmurk")
