"""Playback that never skips a frame, however slow the layers are."""

from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from unmurk.plugin.exporting import DEFAULT_FPS
from unmurk.plugin.screen import Screen


class PatientPlayer(QObject):
    """Steps at a layer's frame rate at most, and only when the last frame is drawn."""

    ended = Signal()

    def __init__(self, viewer: Any, screen: Screen, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer, self._screen = viewer, screen
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._step)

    def start(self, layer: Any) -> None:
        self._layer = layer
        self._timer.start(round(1000 / (layer.metadata.get("fps") or DEFAULT_FPS)))

    def stop(self) -> None:
        self._timer.stop()

    def _step(self) -> None:
        dims, layers = self._viewer.dims, self._screen.live_layers
        axis = dims.ndim - self._layer.ndim
        is_gone = self._layer not in self._viewer.layers
        has_failed = any(each.failure and not each.is_current for each in layers)
        if is_gone or has_failed or dims.current_step[axis] == dims.nsteps[axis] - 1:
            self.stop()
            self.ended.emit()
        elif all(each.is_current for each in layers):
            dims.set_current_step(axis, dims.current_step[axis] + 1)
