"""The Live widget."""

import os
from itertools import count
from pathlib import Path
from typing import Any

from magicgui.widgets import LineEdit, PushButton
from napari.utils.history import get_save_history
from napari.utils.notifications import show_info
from qtpy.QtWidgets import QFileDialog

from unmurk.errors import UnmurkError
from unmurk.plugin.background import as_plain_text, report
from unmurk.plugin.monitor import Monitor
from unmurk.plugin.recipes import Dehaze
from unmurk.plugin.widgets.address import AddressField
from unmurk.plugin.widgets.controls import (
    browse_button,
    compare_box,
    device_menu,
    labelled,
    main_button,
    note,
    row,
    strength_slider,
    video_path,
)
from unmurk.plugin.widgets.dock import Dock
from unmurk.plugin.widgets.weights import WeightsChooser

_NO_SOURCE = "Name a camera or a stream, and press Start."


class LiveWidget(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.monitor: Monitor | None = None
        self._address = AddressField()
        self.source = self._address.line
        self.weights = WeightsChooser(self, Dehaze, self._on_setting)
        self.strength = strength_slider()
        self.device = device_menu()
        self.start_button = main_button("Start", "Show the source, dehazed, or stop.")
        self.compare = compare_box()
        self.state = note(_NO_SOURCE)
        self.path = LineEdit(
            value=str(Path(get_save_history()[0]) / "live.mp4"),
            tooltip="The file to record to. If the name is taken, it gets a number.",
        )
        self.browse_button = browse_button("Choose the file.")
        self.record_button = PushButton(
            text="Record",
            tooltip="Write the dehazed video. The file is playable however it ends.",
        )

        self.source.native.returnPressed.connect(self.start)
        self.strength.changed.connect(self._on_setting)
        self.device.changed.connect(self._on_setting)
        self.start_button.changed.connect(self._on_start_button)
        self.compare.changed.connect(self._on_compare)
        self.browse_button.changed.connect(self._ask_for_path)
        self.record_button.changed.connect(self._on_record_button)
        self.screen.wipe.target_changed.connect(self._on_monitor)
        self._lay_out(
            [
                labelled(self.source),
                self.weights.row,
                labelled(self.strength),
                self.start_button,
                self.compare,
                row(self.path, self.browse_button, label="Record to"),
                self.record_button,
                self.state,
            ],
            [labelled(self.device)],
        )
        self._show_device(self.device.value)
        self._on_monitor()

    @property
    def is_running(self) -> bool:
        return bool(self.monitor and self.monitor.is_running)

    def recipe(self) -> Dehaze:
        return Dehaze(
            strength=self.strength.value,
            device=self.device.value,
            weights=self.weights.value,
        )

    def start(self) -> None:
        if self.is_running:
            return
        if not self.source.value.strip():
            self.state.value = _NO_SOURCE
            self.source.native.setFocus()
            return
        try:
            address = self._address.address()
        except UnmurkError as error:
            self.show_error(error)
            return
        last = self.monitor
        layer = last.layer if last and last.name == address.name else None
        self.status.value = ""
        self.monitor = Monitor(
            self.viewer,
            address,
            self.recipe(),
            layer if layer is not None and layer in self.viewer.layers else None,
            self._on_error,
            self._on_saved,
        )
        self.monitor.listeners.append(self._on_monitor)
        self._on_monitor()

    def stop(self) -> None:
        if self.monitor and self.is_running:
            self.monitor.stop()

    def _on_start_button(self) -> None:
        if self.is_running:
            self.stop()
        else:
            self.start()

    def _on_record_button(self) -> None:
        assert self.monitor
        if self.monitor.recording:
            self.monitor.stop_recording()
        elif not self.path.value.strip():
            self.status.value = "Choose a file to record to."
        else:
            self.status.value = ""
            self.monitor.record(_free_name(video_path(self.path.value, ".mp4")))

    def _on_setting(self) -> None:
        self._show_device(self.device.value)
        if self.monitor:
            self.monitor.change(self.recipe())

    def _on_compare(self, is_on: bool) -> None:
        self.screen.wipe.follow(self.monitor if is_on else None)

    def _on_monitor(self) -> None:
        if self.is_closed:
            return
        monitor, is_running = self.monitor, self.is_running
        is_stopping = bool(monitor and monitor.state == "stopping")
        has_picture = bool(monitor and monitor.shown) and is_running and not is_stopping
        recording = monitor and monitor.recording
        self.source.enabled = not is_running
        self.start_button.text = "Stop" if is_running else "Start"
        self.start_button.enabled = not is_stopping
        self.compare.enabled = has_picture
        with self.compare.changed.blocked():
            self.compare.value = is_running and self.screen.wipe.target is monitor
        self.record_button.text = "Stop recording" if recording else "Record"
        self.record_button.enabled = has_picture and not (
            monitor and monitor.is_switching
        )
        self.path.enabled = self.browse_button.enabled = not recording
        if monitor:
            self.state.value = "\n".join(_lines_about(monitor))

    def _on_error(self, error: UnmurkError) -> None:
        if self.is_closed:
            report(error)
        else:
            self.show_error(error)

    def _on_saved(self, path: Path) -> None:
        show_info(as_plain_text(f"Saved {path}"))
        if not self.is_closed:
            self.status.value = f"Saved {path.name}"

    def _ask_for_path(self) -> None:
        path, _ = QFileDialog.getSaveFileName(
            self.native,
            "Record to",
            self.path.value,
            "Videos (*.mp4 *.mov *.mkv *.webm *.ts)",
            options=QFileDialog.Option.DontConfirmOverwrite,
        )
        if path:
            self.path.value = path

    def _close(self) -> None:
        super()._close()
        self.screen.wipe.target_changed.disconnect(self._on_monitor)
        self.stop()


def _lines_about(monitor: Monitor) -> list[str]:
    state = monitor.status() or monitor.state.title()
    if monitor.shown is None:
        return [state]
    if state == "Live":
        height, width = monitor.shown.picture.shape[:2]
        state += f": {width}x{height} at {monitor.fps:.3g} fps"
    lines = [
        state,
        f"Frames dropped: {monitor.dropped}. Not drawn: {monitor.not_drawn}.",
    ]
    return lines + (
        [f"Recording {monitor.recording.name}"] if monitor.recording else []
    )


def _free_name(path: Path) -> Path:
    """A live recording cannot be made again, so none is ever replaced."""
    names = (path.with_stem(f"{path.stem} {n}") if n > 1 else path for n in count(1))
    return next(name for name in names if not os.path.lexists(name))
