"""A camera or a stream as a layer, and its recording."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from napari.layers import Image
from qtpy.QtCore import QTimer

from unmurk.errors import UnmurkError
from unmurk.media.address import Address
from unmurk.plugin import internals
from unmurk.plugin.background import Job, describe, gui_caller
from unmurk.plugin.internals import Drawing, Slice
from unmurk.plugin.receiver import Arrival, Receiver, RecordingFailed
from unmurk.plugin.recipes import Recipe
from unmurk.plugin.screen import screen_of
from unmurk.plugin.view import View, thumbnail_of

_UPDATE_MS = 250
# A connection that falls silent counts as broken only much later.
_SILENCE_SECONDS = 2


class Monitor(View):
    """Shows a source until it is stopped or its layer removed.

    The layer is made at the first picture, unless one is given, and keeps the last.
    """

    shown: Arrival | None

    def __init__(
        self,
        viewer: Any,
        address: Address,
        recipe: Recipe,
        layer: Image | None,
        on_error: Callable[[UnmurkError], None],
        on_saved: Callable[[Path], None],
    ) -> None:
        super().__init__(layer)
        self.name, self.is_running = address.name, True
        #: The file being recorded, until it is complete.
        self.recording: Path | None = None
        #: Whether the recording is being opened or completed.
        self.is_switching = False
        self._viewer, self._screen = viewer, screen_of(viewer)
        self._on_error, self._on_saved = on_error, on_saved
        self._was_stopped = False
        self._withdraw: Callable[[], object] = lambda: None
        post = gui_caller()
        self._receiver = Receiver(
            address,
            recipe,
            partial(post, self._show_newest),
            lambda error: post(partial(self._fail, error)),
        )
        self._timer = QTimer()
        self._timer.timeout.connect(self._tell_listeners)
        self._timer.start(_UPDATE_MS)
        viewer.layers.events.removed.connect(self._on_removed)
        self._screen.add_view(self)
        Job(self._receiver.run, self._end, self._end)

    @property
    def state(self) -> str:
        """A state of `unmurk.LiveVideo`, or "stopping"."""
        video = self._receiver.video
        if not self.is_running:
            return "ended" if video and not self._was_stopped else "stopped"
        if self._receiver.is_stopped:
            return "stopping"
        return video.state if video else "connecting"

    @property
    def fps(self) -> float | None:
        return self._receiver.video.fps if self._receiver.video else None

    @property
    def dropped(self) -> int:
        """The frames that came too late to be dehazed, and so to be recorded."""
        return self._receiver.video.dropped if self._receiver.video else 0

    @property
    def not_drawn(self) -> int:
        """The frames that were dehazed while the window was busy."""
        return self._receiver.passed_over

    def status(self) -> str:
        """Warn that the picture is not the present one, as a still scene won't show."""
        if self.state in ("connecting", "reconnecting"):
            return f"{self.state.title()}…"
        silence = monotonic() - self.shown.seconds if self.shown else 0
        if self.state == "live" and silence > _SILENCE_SECONDS:
            return f"No picture for {silence:.0f} s"
        return ""

    def change(self, recipe: Recipe) -> None:
        self._receiver.recipe = recipe

    def stop(self) -> None:
        """Let go of the source and complete any recording, in the background."""
        self._was_stopped = True
        self._receiver.stop()
        self._tell_listeners()

    def record(self, path: Path) -> None:
        video = self._receiver.video
        if video and not self.recording:
            self.recording = path
            self._withdraw = internals.announce_task(
                self._viewer, "Recording a live video", self.stop
            )
            self._switch(partial(video.record, path), lambda: None)

    def stop_recording(self) -> None:
        video = self._receiver.video
        if video and self.recording and not self.is_switching:
            self._switch(video.stop_recording, self._on_recorded)

    def redraw(self) -> None:
        is_wiped = self._receiver.with_original = self.wipe is not None
        internals.draw_with(self.layer, self._draw_wiped if is_wiped else None)
        super().redraw()

    def _switch(self, work: Callable[[], object], then: Callable[[], None]) -> None:
        def end(outcome: object) -> None:
            self.is_switching = False
            if isinstance(outcome, Exception):
                self._on_recorded(outcome)
            else:
                then()
            self._tell_listeners()

        self.is_switching = True
        Job(work, end, end)
        self._tell_listeners()

    def _on_recorded(self, error: Exception | None = None) -> None:
        path, self.recording = self.recording, None
        self._withdraw()
        if error:
            self._on_error(self._without_secrets(error))
        elif path and path.exists():
            self._on_saved(path)
        self._tell_listeners()

    def _show_newest(self) -> None:
        arrival, video = self._receiver.take(), self._receiver.video
        if arrival is None or video is None or self._was_stopped:
            return
        picture, is_first, self.shown = arrival.picture, not self.shown, arrival
        limits = 0, np.iinfo(picture.dtype).max
        if self.layer is None:
            self.layer = self._viewer.add_image(
                picture,
                name=f"{self.name} dehazed",
                rgb=True,
                contrast_limits=limits,
                scale=(1, video.pixel_aspect),
                interpolation2d="linear",
            )
        else:
            last, self.layer.data = self.layer.data, picture
            if last.dtype != picture.dtype:
                self.layer.contrast_limits_range = self.layer.contrast_limits = limits
        record = {**self._receiver.recipe.record(), "source": self.name}
        self.layer.metadata["unmurk"] = record
        if is_first:
            self._tell_listeners()

    def _draw_wiped(self, _wanted: Slice) -> Drawing:
        picture, original = self.layer.data, self.shown.original if self.shown else None
        return Drawing(
            self.wiped(picture, original),
            thumbnail_of(picture, np.iinfo(picture.dtype).max),
        )

    def _fail(self, error: Exception) -> None:
        if isinstance(error, RecordingFailed):
            self._on_recorded(error)
        else:
            self._on_error(self._without_secrets(error))

    def _without_secrets(self, error: Exception) -> UnmurkError:
        """Keep only the words: napari's tracebacks show each variable."""
        address = self._receiver.address
        words = describe(error)
        if address.scheme != "camera":
            words = words.replace(address.location, address.name)
        return UnmurkError(words)

    def _on_removed(self, event: Any) -> None:
        if event.value is self.layer:
            self.stop()

    def _end(self, error: Exception | None) -> None:
        self.is_running = False
        self._timer.stop()
        self._viewer.layers.events.removed.disconnect(self._on_removed)
        self._screen.remove_view(self)
        self._on_recorded(error)
