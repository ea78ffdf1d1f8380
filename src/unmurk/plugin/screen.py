"""What the plugin adds to a napari window."""

import threading
from contextlib import suppress
from typing import Any

from napari.layers import Image
from napari.settings import get_plugin_settings
from qtpy.QtCore import QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QLabel

from unmurk.plugin import internals
from unmurk.plugin.cache import cache
from unmurk.plugin.lifetime import Lifetime
from unmurk.plugin.live import LiveLayer, live, own_levels
from unmurk.plugin.sources import VideoStack
from unmurk.plugin.view import View
from unmurk.plugin.wipe import Wipe

# Most waits are over before a notice of them could be read.
_BADGE_DELAY_MS = 400
_WEIGHTS_CHECK_MS = 1000
_BADGE_STYLE = (
    "background: rgba(0, 0, 0, 160); color: white; padding: 4px 8px; border-radius: 4px"
)


def screen_of(viewer: Any) -> "Screen":
    canvas = internals.canvas_widget(viewer)
    found: Screen | None = canvas.findChild(Screen)
    return found or Screen(viewer)


class Screen(QObject):
    """Keeps a window's lazy layers live, and says when it is not showing their data."""

    changed = Signal()

    def __init__(self, viewer: Any) -> None:
        canvas = internals.canvas_widget(viewer)
        super().__init__(canvas)
        self._viewer = viewer
        self._is_inserting = False
        self._other_views: list[View] = []
        self.wipe = Wipe(viewer, canvas)
        self.badge = QLabel(canvas)
        self.badge.setStyleSheet(_BADGE_STYLE)
        self.badge.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.badge.move(10, 10)
        self.badge.hide()
        self._badge_timer = QTimer(self)
        self._badge_timer.setSingleShot(True)
        self._badge_timer.setInterval(_BADGE_DELAY_MS)
        self._badge_timer.timeout.connect(self.badge.show)
        # A file watcher loses a file that is replaced, as training replaces its output.
        self._weights_timer = QTimer(self)
        self._weights_timer.timeout.connect(self._redraw_outdated)
        self._weights_timer.start(_WEIGHTS_CHECK_MS)

        viewer.layers.events.inserting.connect(self._on_inserting)
        viewer.layers.events.inserted.connect(self._on_inserted, position="last")
        viewer.layers.events.removed.connect(self._on_removed)
        # napari makes new sliders when the number of axes changes.
        viewer.dims.events.ndim.connect(self._on_axes, position="last")
        # After `viewer.close`, the window may be collected with no event at all.
        self.lifetime = Lifetime(canvas.window(), internals.viewer_widget(viewer))
        self.lifetime.ended.connect(self._on_closed)
        internals.before_slicing(viewer, self._adopt)
        internals.before_screenshots(viewer, self.settle)
        for layer in viewer.layers:
            self._adopt(layer)

    @property
    def live_layers(self) -> list[LiveLayer]:
        return [each for layer in self._viewer.layers if (each := live(layer))]

    def settle(self) -> None:
        """Wait until every layer is drawn in full detail."""
        for each in self.live_layers:
            each.settle()
        self._on_change()

    def add_view(self, view: View) -> None:
        """Show the status of a view that is not one of a lazy layer."""
        self._other_views.append(view)
        view.listeners.append(self._on_change)

    def remove_view(self, view: View) -> None:
        if view in self._other_views:
            self._other_views.remove(view)
            view.listeners.remove(self._on_change)
            if self.wipe.target is view:
                self.wipe.follow(None)
            self._on_change()

    def _adopt(self, layer: Any) -> None:
        if not (isinstance(layer, Image) and own_levels(layer)):
            return
        adopted = live(layer) or LiveLayer(layer)
        if self._on_change in adopted.listeners:
            return
        adopted.listeners.append(self._on_change)
        # napari is about to move the sliders, which would send a decoder far afield.
        adopted.is_paused = self._is_inserting
        # There are no settings when the plugin is turned off in napari.
        with suppress(KeyError):
            settings = get_plugin_settings("napari-unmurk").viewing
            cache.resize(settings.cache_megabytes * 2**20)

    def _redraw_outdated(self) -> None:
        for each in self.live_layers:
            each.redraw_if_outdated()

    def _on_inserting(self) -> None:
        self._is_inserting = True

    def _on_inserted(self, event: Any) -> None:
        self._is_inserting = False
        layer, dims = event.value, self._viewer.dims
        if not (adopted := live(layer)):
            return
        if isinstance(layer.data, VideoStack):
            self._on_axes()
            # napari starts in the middle, which suits a volume.
            if len(self._viewer.layers) == 1:
                dims.set_current_step(0, 0)
        adopted.is_paused = False
        adopted.redraw()

    def _on_axes(self) -> None:
        """Play at the top video's rate, and keep its time out of the roll button."""
        dims = self._viewer.dims
        axis = dims.ndim - 3
        for each in self.live_layers:
            if axis >= 0 and (fps := each.layer.metadata.get("fps")):
                dims.rollable = *dims.rollable[:axis], False, *dims.rollable[-2:]
                internals.set_play_rate(self._viewer, axis, fps)

    def _on_removed(self, event: Any) -> None:
        if removed := live(event.value):
            if self.wipe.target is removed:
                self.wipe.follow(None)
            _release([removed.layer])
            self._on_change()

    def _on_closed(self) -> None:
        self._weights_timer.stop()
        for view in list(self._other_views):
            self.remove_view(view)
        self.wipe.follow(None)
        _release(self._viewer.layers)

    def _on_change(self) -> None:
        views = [*self._other_views, *reversed(self.live_layers)]
        statuses = (each.status() for each in views)
        status = next(filter(None, statuses), "")
        self.badge.setText(status)
        self.badge.adjustSize()
        if not status:
            self._badge_timer.stop()
            self.badge.hide()
        elif self.badge.isHidden() and not self._badge_timer.isActive():
            self._badge_timer.start()
        self.changed.emit()


def _release(layers: Any) -> None:
    for each in filter(None, map(live, layers)):
        each.listeners.clear()
        each.release()
        # Closing a video waits for the frame that it is decoding.
        for level in own_levels(each.layer):
            threading.Thread(target=level.close, name="unmurk-close").start()
