"""A layer that shows what is ready, and redraws when something better arrives."""

from functools import partial
from typing import Any

import numpy as np
from napari.utils.notifications import show_info

from unmurk.pixels import Pixels
from unmurk.plugin import internals
from unmurk.plugin.background import as_plain_text, describe, gui_caller, report
from unmurk.plugin.feed import Answer, Feed, Request
from unmurk.plugin.internals import Drawing, Slice
from unmurk.plugin.restored import RestoredStack
from unmurk.plugin.stack import Stack
from unmurk.plugin.view import View, thumbnail_of

# A picture that comes this soon is drawn together with its slider and annotations.
_PATIENCE_SECONDS = 0.02
_ATTRIBUTE = "_unmurk_live"


def own_levels(layer: Any) -> list[Stack]:
    """Return the layer's stacks, or nothing if its data is not the plugin's."""
    levels = list(layer.data) if layer.multiscale else [layer.data]
    return levels if all(isinstance(level, Stack) for level in levels) else []


def live(layer: Any) -> "LiveLayer | None":
    found: LiveLayer | None = getattr(layer, _ATTRIBUTE, None)
    return found


class LiveLayer(View):
    """Stands between a layer's data, which is exact and may be slow, and its window."""

    shown: Answer | None

    def __init__(self, layer: Any) -> None:
        super().__init__(layer)
        #: While true, nothing is drawn or asked for.
        self.is_paused = False
        self.failure: str | None = None
        self._wanted: Request | None = None
        self._post = gui_caller()
        self._feed = Feed(
            partial(self._post, self._redraw_if_better),
            lambda error: self._post(partial(self._fail, error)),
        )
        self._has_explained_blank = False
        self._white_level: float | None = 255 if layer.dtype == np.uint8 else None
        setattr(layer, _ATTRIBUTE, self)
        layer.events.visible.connect(self._on_visible)
        layer.events.data.connect(self._on_data)
        for level in own_levels(layer):
            level.awaits_window = False
        internals.draw_with(layer, self._draw)

    @property
    def is_current(self) -> bool:
        """Whether the screen has the wanted picture, at any size."""
        return not self._wanted or bool(
            self.shown and self.shown.request == self._wanted
        )

    @property
    def is_final(self) -> bool:
        """Whether the screen has the wanted picture in full detail."""
        is_full = not self._wanted or bool(self.shown and self.shown.is_full)
        return self.is_current and is_full

    def status(self) -> str:
        """Say how the screen differs from the layer's data, if it does."""
        if self.is_final or self._wanted is None:
            return ""
        if self.is_current:
            return "Preview"
        if self.failure:
            return "Failed"
        waiting, shown = f"{self._wanted.stack.activity}…", self.shown
        if shown and shown.request.place != self._wanted.place:
            return f"{waiting} showing {', '.join(map(str, shown.request.place))}"
        return waiting

    def redraw_if_outdated(self) -> None:
        if self._wanted and self._wanted.edition != self._wanted.stack.edition:
            self.redraw()

    def settle(self) -> None:
        """Wait for full detail, and draw it."""
        self.redraw_if_outdated()
        self._feed.wait()
        self._redraw_if_better()

    def release(self) -> None:
        """Hand the layer back to napari, and drop its work."""
        self._rest()
        internals.draw_with(self.layer, None)
        self.layer.events.visible.disconnect(self._on_visible)
        self.layer.events.data.disconnect(self._on_data)
        delattr(self.layer, _ATTRIBUTE)

    def _draw(self, wanted: Slice) -> Drawing | None:
        if self.is_paused:
            return None
        levels = own_levels(self.layer)
        if not levels or wanted.place is None:
            self._rest()
            if levels:
                self._post(self._explain_blank)
            return None
        self._has_explained_blank = False
        stack = levels[wanted.level]
        self._wanted = Request(
            stack, wanted.place, self.wipe is not None, stack.edition
        )
        self._feed.want(self._wanted, _PATIENCE_SECONDS)
        shown = self._feed.best(self.is_wiping)
        is_usable = shown and shown.picture.dtype == stack.dtype
        self.shown = shown = shown if is_usable else None
        if self.is_final:
            self.failure = None
        self._post(self._on_drawn)
        if shown is None:
            return None
        pixels = _part_of(self.wiped(shown.picture, shown.original), stack, wanted)
        return Drawing(pixels, thumbnail_of(shown.picture, shown.white_level))

    def _redraw_if_better(self) -> None:
        if self._wanted and self._feed.best(self.is_wiping) is not self.shown:
            self.redraw()

    def _on_drawn(self) -> None:
        shown = self.shown
        if shown and shown.white_level != self._white_level:
            self._white_level = shown.white_level
            # Which value is white could not be known without reading the source.
            if isinstance(shown.request.stack, RestoredStack):
                self.layer.contrast_limits_range = 0, shown.white_level
                self.layer.contrast_limits = 0, shown.white_level
        self._tell_listeners()

    def _fail(self, error: Exception) -> None:
        if describe(error) != self.failure:
            self.failure = describe(error)
            report(error)
        self._redraw_if_better()
        self._on_drawn()

    def _explain_blank(self) -> None:
        if not self._has_explained_blank:
            self._has_explained_blank = True
            show_info(
                f"{as_plain_text(self.layer.name)} is read one picture at a time, so "
                "it is blank in 3D, in thick slices and with its axes rolled."
            )

    def _rest(self) -> None:
        self._wanted = self.shown = None
        self._feed.stop()
        self._post(self._on_drawn)

    def _on_visible(self) -> None:
        if not self.layer.visible:
            self._rest()

    def _on_data(self) -> None:
        if not own_levels(self.layer):
            self.release()
            self.redraw()


def _part_of(picture: Pixels, stack: Stack, wanted: Slice) -> Pixels:
    """Cut the wanted rows and columns from a picture of any size."""

    def scaled(span: slice, have: int, whole: int) -> slice:
        start = min(round(span.start * have / whole), have - 1)
        return slice(start, max(round(span.stop * have / whole), start + 1))

    return picture[
        scaled(wanted.rows, picture.shape[0], stack.height),
        scaled(wanted.columns, picture.shape[1], stack.width),
    ]
