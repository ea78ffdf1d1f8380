"""The Export video widget."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from magicgui.widgets import FloatSpinBox, LineEdit, ProgressBar, PushButton, SpinBox
from napari.utils.history import get_save_history
from napari.utils.notifications import show_info
from qtpy.QtWidgets import QFileDialog, QMessageBox

from unmurk.engine.interrupts import Abandoned
from unmurk.errors import UnmurkError
from unmurk.media.containers import CONTAINERS, PRESETS
from unmurk.media.output import check_output
from unmurk.plugin.background import as_plain_text
from unmurk.plugin.exporting import DEFAULT_FPS, Footage
from unmurk.plugin.layers import recipe_of
from unmurk.plugin.progress import RunningExport
from unmurk.plugin.widgets.controls import (
    browse_button,
    labelled,
    menu,
    row,
    video_path,
)
from unmurk.plugin.widgets.panel import Panel


class Format(NamedTuple):
    suffix: str
    codec: str | None


FORMATS = {
    "MP4": Format(".mp4", None),
    "MP4, H.265": Format(".mp4", "hevc"),
    "MP4, AV1": Format(".mp4", "av1"),
    "MP4, hardware H.264": Format(".mp4", "h264-hardware"),
    "MOV, ProRes": Format(".mov", "prores"),
    "MKV": Format(".mkv", None),
    "MKV, lossless FFV1": Format(".mkv", "ffv1"),
    "WebM": Format(".webm", None),
}
QUALITIES = {"Visually lossless": None, "Good": 23, "Small file": 30}


class ExportWidget(Panel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self._export: RunningExport | None = None
        self._described: tuple[Any, int] | None = None
        self._suggestion = ""
        self._confirmed: Path | None = None
        self.first = SpinBox(tooltip="The first frame, as the slider numbers it.")
        self.last = SpinBox(tooltip="The last frame, which is included.")
        self.fps = FloatSpinBox(
            label="Rate",
            value=DEFAULT_FPS,
            min=0.01,
            max=1_000_000,
            step=1,
            tooltip="Frames per second. A video keeps its own timing and sound.",
        )
        self.format = menu(
            "Format", FORMATS, "Plain MP4 plays everywhere. ProRes suits editing."
        )
        self.quality = menu("Quality", QUALITIES, "Lower quality makes a smaller file.")
        self.preset = menu(
            "Encoder",
            {"Default speed": None} | {name.title(): name for name in PRESETS},
            "A slower encoder makes a smaller file of the same quality.",
        )
        self.path = LineEdit(
            tooltip="The file to write. It appears when it is complete."
        )
        self.browse_button = browse_button("Choose the file.")
        self.export_button = PushButton(text="Export", tooltip="Write the video.")
        self.cancel_button = PushButton(
            text="Cancel", tooltip="Stop, and leave no file.", enabled=False
        )
        self.progress = ProgressBar(visible=False, tooltip="The frames written.")
        self._fps_row = labelled(self.fps)

        self.format.changed.connect(self._on_format)
        self.browse_button.changed.connect(self._ask_for_path)
        self.export_button.changed.connect(self.export)
        self.cancel_button.changed.connect(self.cancel)
        self._lay_out(
            [
                row(self.first, self.last, label="Frames"),
                self._fps_row,
                labelled(self.format),
                labelled(self.quality),
                row(self.path, self.browse_button, label="Save as"),
                row(self.export_button, self.cancel_button),
                self.progress,
            ],
            [labelled(self.preset)],
        )

    @property
    def is_exporting(self) -> bool:
        return self._export is not None

    def export(self) -> None:
        if self.first.value > self.last.value:
            self.status.value = "The first frame comes after the last."
            return
        if not self.path.value.strip():
            self.status.value = "Choose a file to save as."
            return
        path = video_path(self.path.value, self.format.value.suffix)
        footage = replace(Footage.of(self.layer.value), fps=self.fps.value)
        try:
            # Never offer to replace what would then be refused.
            check_output(path, source=footage.video, overwrite=True)
        except UnmurkError as error:
            self.show_error(error)
            return
        is_taken, is_confirmed = path.exists(), path == self._confirmed
        if is_taken and not (is_confirmed or self._may_replace(path)):
            return
        self._destination, self._confirmed = path, None
        # The name now belongs to this layer, so the next one is offered its own.
        self._suggestion = self.path.value
        self._export = RunningExport(
            self.viewer,
            footage,
            path,
            self._on_progress,
            self._on_end,
            frame_range=range(self.first.value, self.last.value + 1),
            codec=self.format.value.codec,
            crf=self.quality.value,
            preset=self.preset.value,
            overwrite=is_taken,
        )
        self._enable()

    def cancel(self) -> None:
        if self._export:
            self._export.cancel()

    def _may_replace(self, path: Path) -> bool:
        question = as_plain_text(f"{path.name} exists. Replace it?")
        answer = QMessageBox.question(self.native, "Export video", question)
        return answer == QMessageBox.StandardButton.Yes

    def _on_progress(self, done: int, total: int, text: str) -> None:
        if not self.is_closed:
            self.progress.max, self.progress.value = total, done
            self.status.value = text

    def _on_end(self, error: Exception | None) -> None:
        self._export = None
        if self.is_closed:
            return
        self._enable()
        if isinstance(error, Abandoned):
            self.status.value = "Cancelled. No file was written."
        elif error:
            self.show_error(error)
        else:
            self.status.value = f"Saved {self._destination.name}"
            show_info(as_plain_text(f"Saved {self._destination}"))

    def _enable(self) -> None:
        self.export_button.enabled = bool(self.layer.value) and not self.is_exporting
        self.cancel_button.enabled = self.progress.visible = self.is_exporting

    def _on_layer(self) -> None:
        layer = self.layer.value
        self._enable()
        recipe = layer and recipe_of(layer)
        self.device_note.visible = bool(recipe)
        if recipe:
            self._show_device(recipe.device)
        footage = layer and Footage.of(layer)
        self._fps_row.visible = bool(footage) and footage.video is None
        if not footage or (layer.unique_id, footage.frame_count) == self._described:
            return
        self._described = layer.unique_id, footage.frame_count
        self.first.max = self.last.max = footage.frame_count - 1
        self.first.value, self.last.value = 0, self.last.max
        self.fps.value = max(footage.fps, self.fps.min)
        if self.path.value == self._suggestion:
            self._suggest(layer.name, footage.video)

    def _suggest(self, name: str, video: Path | None) -> None:
        is_sample = "credit" in self.layer.value.metadata
        folder = (
            video.parent if video and not is_sample else Path(get_save_history()[0])
        )
        stem = re.sub(r'[\0-\x1f<>:"/\\|?*]', "_", name)
        if video and stem == video.stem:
            stem += " export"
        self.path.value = str(folder / f"{stem}{self.format.value.suffix}")
        self._suggestion = self.path.value

    def _on_format(self) -> None:
        self.quality.enabled = self.format.value.codec not in ("prores", "ffv1")
        path, is_suggested = Path(self.path.value), self.path.value == self._suggestion
        if path.suffix.lower() in CONTAINERS:
            self.path.value = str(path.with_suffix(self.format.value.suffix))
        if is_suggested:
            self._suggestion = self.path.value

    def _ask_for_path(self) -> None:
        suffix = self.format.value.suffix
        path, _ = QFileDialog.getSaveFileName(
            self.native, "Export video", self.path.value, f"Videos (*{suffix})"
        )
        if path:
            # The dialog has asked about replacing it.
            self.path.value, self._confirmed = path, Path(path)

    def _close(self) -> None:
        super()._close()
        if self.is_exporting:
            self.cancel()
            show_info("The export was cancelled, because its widget was closed.")
