"""What all the widgets have in common."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from magicgui.widgets import Container, Widget
from qtpy.QtCore import Qt
from qtpy.QtGui import QPalette
from superqt import QCollapsible

from unmurk.plugin.background import Job, describe, report
from unmurk.plugin.lifetime import Lifetime
from unmurk.plugin.screen import screen_of
from unmurk.plugin.startup import device_name
from unmurk.plugin.widgets.controls import note
from unmurk.plugin.windows import unwrapped

T = TypeVar("T")


class Dock(Container[Widget]):
    """Usual and rare settings, a status line, and jobs that end with the widget."""

    def __init__(self, viewer: Any) -> None:
        super().__init__(labels=False)
        self.viewer = unwrapped(viewer)
        self.screen = screen_of(self.viewer)
        self.is_closed = False
        self._jobs: set[Job[Any]] = set()
        self._device_setting = ""
        self.status = note()
        self.device_note = note()
        for lifetime in (Lifetime(self.native), self.screen.lifetime):
            lifetime.ended.connect(self._on_end_of_life)

    def _lay_out(self, usual: list[Widget], rare: list[Widget]) -> None:
        self.extend([*usual, self.device_note])
        self._rare: Container[Widget] = Container(labels=False)
        self._rare.extend(rare)
        self._rare.margins = 0, 0, 0, 0
        self.more = QCollapsible("More")
        # The arrows are drawn in the palette's ink. Grey shows on every theme.
        ink = QPalette()
        ink.setColor(QPalette.ColorRole.WindowText, Qt.GlobalColor.gray)
        self.more.toggleButton().setPalette(ink)
        self.more.setExpandedIcon("▼")
        self.more.setCollapsedIcon("►")
        self.more.toggleButton().setStyleSheet(
            "text-align: left; border: none; background: transparent"
        )
        self.more.addWidget(self._rare.native)
        for layout in filter(None, [self.more.layout(), self.more.content().layout()]):
            layout.setContentsMargins(0, 2, 0, 0)
        self.more.collapse(animate=False)
        self.native.layout().addWidget(self.more)
        self.append(self.status)
        self.native.layout().addStretch()
        self.native.setMinimumWidth(290)

    def in_background(
        self,
        work: Callable[[], T],
        on_done: Callable[[T], object],
        on_error: Callable[[Exception], object] | None = None,
    ) -> Job[T]:
        """Start a job. Its outcome is dropped if it is cancelled, as on closing."""

        def deliver(handle: Callable[[Any], object], outcome: object) -> None:
            self._jobs.discard(job)
            if not job.is_cancelled:
                handle(outcome)

        fail = on_error or self.show_error
        job: Job[T] = Job(work, partial(deliver, on_done), partial(deliver, fail))
        self._jobs.add(job)
        return job

    def show_error(self, error: Exception) -> None:
        self.status.value = describe(error)
        report(error)

    def _show_device(self, setting: str) -> None:
        """Name the device. The first time, this also gets the engine loading."""

        def show(name: str) -> None:
            if setting == self._device_setting:
                self.device_note.value = f"Device: {name}"

        if setting != self._device_setting:
            self._device_setting = setting
            show("starting…")
            self.in_background(
                partial(device_name, setting), show, lambda error: show(describe(error))
            )

    def _on_end_of_life(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self._close()

    def _close(self) -> None:
        for job in self._jobs:
            job.cancel()
