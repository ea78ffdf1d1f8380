"""An export on a worker, with its progress for a window."""

from collections import deque
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from time import monotonic
from typing import Any

from qtpy.QtCore import QEventLoop, Qt, QTimer
from qtpy.QtWidgets import QProgressDialog

from unmurk.engine.interrupts import Abandoned, checkpoint
from unmurk.errors import UnmurkError
from unmurk.plugin import internals
from unmurk.plugin.background import Job
from unmurk.plugin.exporting import Footage

_UPDATE_MS = 200
_FRAMES_TIMED = 120


class RunningExport:
    """Calls `on_progress` a few times a second, then `on_end` with any error."""

    def __init__(
        self,
        viewer: Any,
        footage: Footage,
        path: Path,
        on_progress: Callable[[int, int, str], None],
        on_end: Callable[[Exception | None], None],
        **options: Any,
    ) -> None:
        self._total = len(options.get("frame_range") or range(footage.frame_count))
        self._marks: deque[tuple[float, int]] = deque(maxlen=_FRAMES_TIMED)
        self._on_progress, self._on_end = on_progress, on_end
        self._timer = QTimer()
        self._timer.timeout.connect(self._report)
        self._timer.start(_UPDATE_MS)
        self._job = Job(
            lambda: footage.export(path, progress=self._count, **options),
            lambda _count: self._end(None),
            self._end,
        )
        self._withdraw = internals.announce_task(
            viewer, "Exporting a video", self.cancel
        )
        self._report()

    def cancel(self) -> None:
        self._job.cancel()

    def _count(self, done: int, total: int | None) -> None:
        checkpoint()
        if done:
            self._marks.append((monotonic(), done))

    def _report(self) -> None:
        marks = self._marks.copy()
        done = marks[-1][1] if marks else 0
        if self._job.is_cancelled:
            text = "Cancelling…"
        elif done >= self._total:
            text = "Finishing…"
        elif not marks or marks[-1][0] == marks[0][0]:
            text = "Starting…"
        else:
            fps = (done - marks[0][1]) / (marks[-1][0] - marks[0][0])
            left = timedelta(seconds=round((self._total - done) / fps))
            text = f"{done} of {self._total} frames, {fps:.3g} fps, {left} left"
        self._on_progress(done, self._total, text)

    def _end(self, error: Exception | None) -> None:
        self._timer.stop()
        self._withdraw()
        self._on_end(error)


def export_in_dialog(viewer: Any, footage: Footage, path: str) -> None:
    """Return when the export has ended. Meanwhile the window keeps drawing."""
    dialog = QProgressDialog(internals.canvas_widget(viewer).window())
    dialog.setWindowTitle("Saving video")
    dialog.setWindowModality(Qt.WindowModality.WindowModal)
    dialog.setMinimumWidth(360)
    dialog.setAutoReset(False)
    dialog.setMinimumDuration(400)
    waiting = QEventLoop()
    outcome: list[Exception | None] = []

    def show(done: int, total: int, text: str) -> None:
        dialog.setLabelText(text)
        dialog.setMaximum(total)
        dialog.setValue(done)

    def end(error: Exception | None) -> None:
        outcome.append(error)
        waiting.quit()

    export = RunningExport(viewer, footage, Path(path), show, end, overwrite=True)
    dialog.canceled.connect(export.cancel)
    if not outcome:
        waiting.exec()
    dialog.reset()
    dialog.deleteLater()
    # With no outcome, the application is quitting.
    error = outcome[0] if outcome else Abandoned()
    export.cancel()
    if isinstance(error, Abandoned):
        raise UnmurkError("saving was cancelled, and no file was written")
    if error:
        raise error
