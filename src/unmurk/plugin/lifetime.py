"""Noticing that a widget is being closed for good."""

from typing import Any

from qtpy.QtCore import QEvent, QObject, Signal


class Lifetime(QObject):
    """Signals while the widget still works, which its `destroyed` signal does not."""

    ended = Signal()

    def __init__(self, widget: QObject, part: QObject | None = None) -> None:
        """With `part`, it also ends when that is closed."""
        super().__init__(widget)
        self._has_ended = False
        for each in filter(None, (widget, part)):
            each.installEventFilter(self)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if watched != self.parent():
            has_ended = event.type() == QEvent.Type.Close
        else:
            # napari closes a dock by taking the widget out of it.
            is_out = event.type() == QEvent.Type.ParentChange and not watched.parent()
            has_ended = is_out or event.type() == QEvent.Type.DeferredDelete
        if has_ended and not self._has_ended:
            self._has_ended = True
            self.ended.emit()
        return False
