"""Progress bars with speed and time left."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.live import Live
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    Task,
    TextColumn,
    TimeRemainingColumn,
)
from rich.table import Column
from rich.text import Text

from unmurk.cli.terminal import one_line

Report = Callable[[int, int | None], None]


class _SpeedColumn(ProgressColumn):
    def render(self, task: Task) -> Text:
        speed = "" if task.speed is None else f"{task.speed:.1f} {task.fields['unit']}"
        return Text(speed, "progress.data.speed")


def make_bars() -> Progress:
    """Return an area for bars, to enter with `with`. It shows only on a terminal."""
    console = Console(stderr=True, soft_wrap=True)
    name = Column(max_width=32, no_wrap=True, overflow="ellipsis")
    return Progress(
        TextColumn("{task.description}", markup=False, table_column=name),
        BarColumn(),
        MofNCompleteColumn(),
        _SpeedColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
        console=console,
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),
        refresh_per_second=4,
        transient=True,
    )


@contextmanager
def status_line(describe: Callable[[], str]) -> Iterator[None]:
    """Keep a line up to date on a terminal, for work that has no known end."""
    console = Console(stderr=True, soft_wrap=True)
    line = Live(
        console=console,
        get_renderable=lambda: Text(one_line(describe())),
        redirect_stdout=False,
        transient=True,
    )
    with line if console.is_terminal else nullcontext():
        yield


@contextmanager
def bar(bars: Progress, label: str, unit: str = "fps") -> Iterator[Report]:
    """Show a bar, and yield the function that takes the work done and its total."""
    task = bars.add_task(one_line(label), total=None, unit=unit)
    try:
        yield lambda done, total: bars.update(task, completed=done, total=total)
    finally:
        bars.remove_task(task)
