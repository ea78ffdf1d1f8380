"""A field for a camera or a URL that shows a password only while it is edited."""

from typing import Any

from magicgui.widgets import LineEdit
from qtpy.QtCore import QEvent, QObject

from unmurk.media.address import Address, safe_name


class AddressField(QObject):
    def __init__(self) -> None:
        self.line = LineEdit(
            label="Source",
            tooltip="camera:0 for the first camera, or a stream's URL, such as\n"
            "rtsp://user:password@host/path. A password is hidden, and never saved.",
        )
        native = self.line.native
        super().__init__(native)
        self._typed = ""
        native.setPlaceholderText("camera:0 or rtsp://…")
        native.editingFinished.connect(self._hide_secrets)
        native.installEventFilter(self)

    def address(self) -> Address:
        self._hide_secrets()
        return Address.of(int(self._typed) if self._typed.isdecimal() else self._typed)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        is_click = event.type() == QEvent.Type.MouseButtonPress and watched.isEnabled()
        if is_click and self._is_hiding():
            self.line.value = self._typed
        return False

    def _is_hiding(self) -> bool:
        return bool(self.line.value == safe_name(self._typed) != self._typed)

    def _hide_secrets(self) -> None:
        if not self._is_hiding():
            self._typed = self.line.value.strip()
            self.line.value = safe_name(self._typed)
            self.line.native.setCursorPosition(0)
