"""Dehazing a camera or a stream on a worker, for a window that takes what it can."""

import math
import threading
from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING

import unmurk
from unmurk.errors import UnmurkError
from unmurk.media.address import Address
from unmurk.media.rgb import to_rgb
from unmurk.pixels import Pixels
from unmurk.plugin.recipes import Recipe
from unmurk.plugin.restored import fixed_weights
from unmurk.plugin.startup import load_engine

if TYPE_CHECKING:
    from unmurk.engine.live import LiveVideo

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Arrival:
    picture: Pixels
    original: Pixels | None
    seconds: float


class Receiver:
    """Keeps only the newest picture. Both callbacks are called on the thread of `run`.

    `on_arrival` is not called again until the picture is taken. `on_error` gets the
    faults that the stream outlives: of a recording, and of a new device or weights.
    """

    def __init__(
        self,
        address: Address,
        recipe: Recipe,
        on_arrival: Callable[[], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self.address = address
        #: These two may be changed from any thread.
        self.recipe, self.with_original = recipe, False
        self.video: LiveVideo | None = None
        #: How many pictures gave way to a newer one before they were taken.
        self.passed_over = 0
        self._on_arrival, self._on_error = on_arrival, on_error
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._newest: Arrival | None = None
        self._model_tried: Hashable = None
        self._weights_copy = ExitStack()

    @property
    def is_stopped(self) -> bool:
        return self._stopped.is_set()

    def take(self) -> Arrival | None:
        with self._lock:
            newest, self._newest = self._newest, None
            return newest

    def stop(self) -> None:
        self._stopped.set()

    def run(self) -> None:
        """Receive until `stop` or the end. Any recording is then complete."""
        try:
            load_engine()
            self._change_model()
            # Whoever is watching can tell when to give up.
            video = unmurk.LiveVideo(
                self.address,
                self._dehazer,
                reconnect=math.inf,
                notify=lambda _line: None,
            )
            with video:
                self.video = video
                threading.Thread(target=self._watch, args=[video]).start()
                while not self.is_stopped and self._receive(video):
                    pass
        finally:
            self.stop()
            self._weights_copy.close()

    def _watch(self, video: "LiveVideo") -> None:
        # A program may end with its window open, while the receiver waits for a frame.
        while threading.main_thread().is_alive():
            if self._stopped.wait(_POLL_SECONDS):
                break
        video.stop()

    def _receive(self, video: "LiveVideo") -> bool:
        """Return whether the stream goes on, as it does after a failed recording."""
        delivered = video.delivered
        try:
            for frame in video.frames():
                before = video.original
                original = to_rgb(before) if before and self.with_original else None
                self._offer(Arrival(to_rgb(frame), original, monotonic()))
                self._follow_recipe(video)
        except UnmurkError as error:
            if video.state != "live" or video.delivered == delivered:
                raise
            with suppress(UnmurkError):
                video.stop_recording()
            self._on_error(RecordingFailed(error))
            return True
        return False

    def _offer(self, arrival: Arrival) -> None:
        with self._lock:
            untaken, self._newest = self._newest, arrival
        if untaken:
            self.passed_over += 1
        else:
            self._on_arrival()

    def _follow_recipe(self, video: "LiveVideo") -> None:
        try:
            self._change_model()
        except UnmurkError as error:
            self._on_error(error)
        video.treat, self._dehazer.strength = self._dehazer, self.recipe.strength

    def _change_model(self) -> None:
        """Take up a new device or weights. If they are unfit, the old ones stay."""
        recipe = self.recipe
        model = recipe.device, recipe.weights, recipe.weights_time
        if model != self._model_tried:
            self._model_tried = model
            with ExitStack() as copy:
                fixed = copy.enter_context(fixed_weights(recipe))
                self._dehazer = unmurk.Dehazer(**fixed.settings())
                self._weights_copy.close()
                self._weights_copy = copy.pop_all()


class RecordingFailed(UnmurkError):
    """The recording has ended, and the stream has not."""
