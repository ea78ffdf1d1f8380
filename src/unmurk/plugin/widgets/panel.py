"""What the widgets that work on a layer have in common."""

from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import (
    CheckBox,
    PushButton,
    Widget,
)
from napari.layers import Image
from napari.settings import get_settings
from napari.utils.history import get_open_history, update_open_history
from qtpy.QtWidgets import QFileDialog

from unmurk.media.suffixes import VIDEO_SUFFIXES
from unmurk.plugin.explanations import is_explanation
from unmurk.plugin.reader import layer_data
from unmurk.plugin.sources import VideoStack
from unmurk.plugin.widgets.controls import labelled, menu
from unmurk.plugin.widgets.dock import Dock

PLUGIN = "napari-unmurk"
# napari's own reader is the better one for a GIF, which is more often a drawing.
_PATTERNS = [f"*{suffix}" for suffix in sorted(VIDEO_SUFFIXES - {".gif"})]


class Panel(Dock):
    """A layer to work on, and a way to open one."""

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer)
        self.open_button = PushButton(
            text="Open video…",
            tooltip="Open a video of any length. Frames are read as you view them,\n"
            "where napari's own reader would load them all.",
        )
        self.layer = menu("Layer", self._layer_choices, "The image layer to work on.")
        self.matrix = menu(
            "Colours",
            {"Guess from size": None, "BT.709": "bt709", "BT.601": "bt601"},
            "How Open video reads a file that does not name its colour matrix.",
        )
        readers = get_settings().plugins.extension2reader
        self.default_reader = CheckBox(
            text="Open all videos with Unmurk",
            value=readers.get("*.mp4") == PLUGIN,
            tooltip="Use Unmurk's reader for File > Open and for drag and drop too.",
        )

        self.open_button.changed.connect(self._ask_for_videos)
        self.default_reader.changed.connect(self._prefer_our_reader)
        self.layer.changed.connect(self._on_layer)
        layers = self.viewer.layers
        layers.events.inserted.connect(self._on_layers)
        layers.events.removed.connect(self._on_layers)
        layers.events.renamed.connect(self._on_layers)
        layers.selection.events.active.connect(self._on_active)

    def _lay_out(self, usual: list[Widget], rare: list[Widget]) -> None:
        super()._lay_out(
            [self.open_button, labelled(self.layer), *usual],
            [*rare, labelled(self.matrix), self.default_reader],
        )
        self._on_active()
        self._on_layer()

    def open_video(self, path: str | Path) -> None:
        """Add a video, which may take a while to index, and choose it."""

        def add(stack: VideoStack) -> None:
            self.status.value = ""
            self.layer.value = self.viewer.add_image(stack, **layer_data(stack)[1])

        self.status.value = f"Opening {Path(path).name}…"
        self.in_background(partial(VideoStack, path, self.matrix.value), add)

    def _accepts(self, layer: Any) -> bool:
        return isinstance(layer, Image) and not is_explanation(layer)

    def _layer_choices(self, _menu: object = None) -> list[tuple[str, Image]]:
        return [(each.name, each) for each in self.viewer.layers if self._accepts(each)]

    def _on_layer(self) -> None:
        """Bring the controls up to date with the chosen layer."""

    def _on_layers(self) -> None:
        self.reset_choices()
        self._on_active()
        self._on_layer()

    def _on_active(self) -> None:
        active = self.viewer.layers.selection.active
        if active in self.layer.choices:
            self.layer.value = active

    def _ask_for_videos(self) -> None:
        patterns = " ".join(f"{each} {each.upper()}" for each in _PATTERNS)
        paths, _ = QFileDialog.getOpenFileNames(
            self.native,
            "Open video",
            get_open_history()[0],
            f"Videos ({patterns});;All files (*)",
        )
        for path in paths:
            update_open_history(path)
            self.open_video(path)

    def _prefer_our_reader(self, is_preferred: bool) -> None:
        settings = get_settings().plugins
        others = {
            pattern: reader
            for pattern, reader in settings.extension2reader.items()
            if reader != PLUGIN
        }
        ours = dict.fromkeys(_PATTERNS if is_preferred else [], PLUGIN)
        settings.extension2reader = {**others, **ours}

    def _close(self) -> None:
        super()._close()
        layers = self.viewer.layers
        for emitter in layers.events.emitters.values():
            emitter.disconnect(self._on_layers)
        layers.selection.events.active.disconnect(self._on_active)
