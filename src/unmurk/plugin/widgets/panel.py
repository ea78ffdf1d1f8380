"""What the three widgets have in common."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from magicgui.widgets import (
    CheckBox,
    ComboBox,
    Container,
    Label,
    PushButton,
    Widget,
)
from napari.layers import Image
from napari.settings import get_settings
from napari.utils.history import get_open_history, update_open_history
from qtpy.QtCore import Qt
from qtpy.QtGui import QPalette
from qtpy.QtWidgets import QAbstractSpinBox, QComboBox, QFileDialog, QSizePolicy
from superqt import QCollapsible

from unmurk.media.suffixes import VIDEO_SUFFIXES
from unmurk.plugin.background import Job, describe, report
from unmurk.plugin.explanations import is_explanation
from unmurk.plugin.lifetime import Lifetime
from unmurk.plugin.reader import layer_data
from unmurk.plugin.screen import screen_of
from unmurk.plugin.sources import VideoStack
from unmurk.plugin.startup import device_name
from unmurk.plugin.windows import unwrapped

T = TypeVar("T")
W = TypeVar("W", bound=Widget)

PLUGIN = "napari-unmurk"
_LABEL_WIDTH = 78
# napari's own reader is the better one for a GIF, which is more often a drawing.
_PATTERNS = [f"*{suffix}" for suffix in sorted(VIDEO_SUFFIXES - {".gif"})]


def note(text: str = "") -> Label:
    """Return a wrapping label that shows names as they are, never as markup."""
    label = Label(value=text)
    label.native.setTextFormat(Qt.TextFormat.PlainText)
    label.native.setWordWrap(True)
    label.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return label


def menu(label: str, choices: Any, tooltip: str) -> ComboBox:
    """Return a menu that long names do not widen."""
    listed = list(choices.items()) if isinstance(choices, dict) else choices
    box = ComboBox(label=label, choices=listed, tooltip=tooltip)
    policy = QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
    box.native.setSizeAdjustPolicy(policy)
    box.native.setMinimumContentsLength(8)
    box.native.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return box


def compact(slider: W) -> W:
    """Give the slider the room that napari's style keeps for its number."""
    number = slider.native.findChild(QAbstractSpinBox)
    number.setStyleSheet(
        "background: transparent; padding: 0; min-width: 40px; max-width: 40px"
    )
    return slider


def row(*widgets: Widget, label: str = "") -> "Container[Widget]":
    """Return widgets side by side, after a label that lines up with the other rows'."""
    line: Container[Widget] = Container(layout="horizontal", labels=False)
    line.margins = 0, 0, 0, 0
    if label:
        caption = Label(value=label, tooltip=widgets[0].tooltip)
        caption.native.setMinimumWidth(_LABEL_WIDTH)
        caption.native.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        line.append(caption)
    line.extend(widgets)
    return line


def labelled(widget: Widget) -> "Container[Widget]":
    return row(widget, label=widget.label)


class Panel(Container[Widget]):
    """A layer to work on, a way to open one, the device, and rare settings."""

    def __init__(self, viewer: Any) -> None:
        super().__init__(labels=False)
        self.viewer = unwrapped(viewer)
        self.screen = screen_of(self.viewer)
        self.is_closed = False
        self._jobs: set[Job[Any]] = set()
        self._device_setting = ""

        self.open_button = PushButton(
            text="Open video…",
            tooltip="Open a video of any length. Frames are read as you view them,\n"
            "where napari's own reader would load them all.",
        )
        self.layer = menu("Layer", self._layer_choices, "The image layer to work on.")
        self.status = note()
        self.device_note = note()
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
        for lifetime in (Lifetime(self.native), self.screen.lifetime):
            lifetime.ended.connect(self._on_end_of_life)
        layers = self.viewer.layers
        layers.events.inserted.connect(self._on_layers)
        layers.events.removed.connect(self._on_layers)
        layers.events.renamed.connect(self._on_layers)
        layers.selection.events.active.connect(self._on_active)

    def _lay_out(self, usual: list[Widget], rare: list[Widget]) -> None:
        self.extend([self.open_button, labelled(self.layer), *usual])
        self.append(self.device_note)
        self._rare: Container[Widget] = Container(labels=False)
        self._rare.extend([*rare, labelled(self.matrix), self.default_reader])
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
        self._on_active()
        self._on_layer()

    def open_video(self, path: str | Path) -> None:
        """Add a video, which may take a while to index, and choose it."""

        def add(stack: VideoStack) -> None:
            self.status.value = ""
            self.layer.value = self.viewer.add_image(stack, **layer_data(stack)[1])

        self.status.value = f"Opening {Path(path).name}…"
        self._in_background(partial(VideoStack, path, self.matrix.value), add)

    def _in_background(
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

        fail = on_error or self._show_error
        job: Job[T] = Job(work, partial(deliver, on_done), partial(deliver, fail))
        self._jobs.add(job)
        return job

    def _show_error(self, error: Exception) -> None:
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
            self._in_background(
                partial(device_name, setting), show, lambda error: show(describe(error))
            )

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

    def _on_end_of_life(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self._close()

    def _close(self) -> None:
        for job in self._jobs:
            job.cancel()
        layers = self.viewer.layers
        for emitter in layers.events.emitters.values():
            emitter.disconnect(self._on_layers)
        layers.selection.events.active.disconnect(self._on_active)
