"""Noticing that a widget is being closed for good."""

from typing import Any

from qtpy.QtCore import QEvent, QObject, Signal


class Lifetime(QObject):
    """Signals while the widget still works, which its `destroyed` signal does not."""

    ended = Signal()

    def __init__(self, widget: QObject) -> None:
        super().__init__(widget)
        widget.installEventFilter(self)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        # napari closes a dock by taking the widget out of it.
        is_taken_out = event.type() == QEvent.Type.ParentChange and not watched.parent()
        if is_taken_out or event.type() == QEvent.Type.DeferredDelete:
            self.ended.emit()
        return False
