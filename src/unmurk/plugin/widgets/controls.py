"""The controls and rows that the widgets are made of."""

from pathlib import Path
from typing import Any, TypeVar

from magicgui.widgets import (
    CheckBox,
    ComboBox,
    Container,
    FloatSlider,
    Label,
    PushButton,
    Widget,
)
from napari.utils.history import get_save_history
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractSpinBox, QComboBox, QSizePolicy

from unmurk.media.containers import CONTAINERS
from unmurk.settings import MAX_STRENGTH

W = TypeVar("W", bound=Widget)

_LABEL_WIDTH = 78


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


def main_button(text: str, tooltip: str) -> PushButton:
    button = PushButton(text=text, tooltip=tooltip)
    font = button.native.font()
    font.setBold(True)
    button.native.setFont(font)
    return button


def browse_button(tooltip: str) -> PushButton:
    button = PushButton(text="…", tooltip=tooltip)
    button.max_width = 32
    return button


def strength_slider() -> FloatSlider:
    return compact(
        FloatSlider(
            label="Strength",
            value=1.0,
            min=0,
            max=MAX_STRENGTH,
            step=0.05,
            tooltip="0 changes nothing, 1 is the model's own result, 2 doubles it.",
        )
    )


def video_path(typed: str, suffix: str) -> Path:
    """Complete a typed name with napari's last folder, and with a video's suffix."""
    path = Path(get_save_history()[0]) / Path(typed.strip()).expanduser()
    is_complete = path.suffix.lower() in CONTAINERS
    return path if is_complete else Path(f"{path}{suffix}")


def compare_box() -> CheckBox:
    return CheckBox(
        text="Compare before and after",
        tooltip="Show the original on the left of a line that you can drag.\n"
        "It changes the view only, not the layer or what is saved.",
    )


def device_menu() -> ComboBox:
    return menu(
        "Device",
        {"Automatic": "auto", "CPU": "cpu", "NVIDIA GPU": "cuda", "Apple GPU": "mps"},
        "Where the model runs. Automatic takes a GPU if there is one.",
    )
