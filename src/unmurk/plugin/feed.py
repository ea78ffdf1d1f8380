"""Making a stack's pictures in the background, for a window that will not wait."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from time import monotonic

from unmurk.engine.interrupts import Abandoned, abandon_when
from unmurk.pixels import Pixels
from unmurk.plugin.restored import RestoredStack
from unmurk.plugin.stack import Place, Stack

_AHEAD_MOVING, _AHEAD_RESTING = 8, 2
# Full detail waits until the user has rested this long, or for two of their steps.
_REST_SECONDS, _LONGEST_STEP_SECONDS = 0.15, 0.5
# Full size keeps up with playback if a picture takes less than this.
_QUICK_SECONDS = 0.018


@dataclass(frozen=True)
class Request:
    stack: Stack
    place: Place
    #: Whether the picture before restoration is needed too.
    with_original: bool = False
    edition: Hashable = None


@dataclass(frozen=True)
class Answer:
    request: Request
    is_full: bool
    picture: Pixels
    original: Pixels | None
    white_level: float


class Feed:
    """Follows the picture that one layer shows.

    One thread makes previews, of that picture and of those that are likely to come
    next. Another adds full detail once the user rests, and gives up when they move on.
    Each ends when it has nothing to do. Both callbacks are called on these threads.
    """

    def __init__(
        self, on_ready: Callable[[], None], on_error: Callable[[Exception], None]
    ) -> None:
        self._on_ready, self._on_error = on_ready, on_error
        self._changed = threading.Condition()
        self._wanted: Request | None = None
        self._ahead: list[Request] = []
        self._heading: Place = ()
        self._moved_at = self._rests_at = 0.0
        self._answers: dict[tuple[Request, bool], Answer] = {}
        self._failed: set[tuple[Request, bool]] = set()
        self._latest: Answer | None = None
        self._running: set[bool] = set()
        self._is_slow = False

    def want(self, request: Request, patience: float) -> None:
        """Turn to a picture, and wait briefly for it unless the last one was slow."""
        with self._changed:
            if request != self._wanted:
                self._move_to(request)
                if not self._is_slow:
                    self._changed.wait_for(self._has_first_result, patience)

    def best(self, prefer_preview: bool = False) -> Answer | None:
        """Return the wanted picture if it is there, or else the last one made."""
        with self._changed:
            for is_full in (not prefer_preview, prefer_preview):
                if self._wanted and (self._wanted, is_full) in self._answers:
                    self._latest = self._answers[self._wanted, is_full]
                    break
            return self._latest

    def wait(self) -> None:
        """Return when the wanted picture is there in full detail, or has failed."""
        with self._changed:
            self._rests_at = 0
            self._changed.notify_all()
            self._changed.wait_for(lambda: self.is_settled)

    def stop(self) -> None:
        """Drop all work, until the next request."""
        with self._changed:
            self._wanted, self._ahead, self._latest = None, [], None
            self._answers.clear()
            self._changed.notify_all()

    @property
    def is_settled(self) -> bool:
        with self._changed:
            return not self._wanted or self._is_done(self._wanted, True)

    def _move_to(self, request: Request) -> None:
        last, now = self._wanted, monotonic()
        step_seconds, self._moved_at = now - self._moved_at, now
        is_moving = step_seconds < _LONGEST_STEP_SECONDS
        self._rests_at = now + max(_REST_SECONDS, 2 * step_seconds * is_moving)
        if last is None or last.stack is not request.stack:
            self._heading = tuple(int(not axis) for axis in range(len(request.place)))
            is_moving = False
        elif last.place != request.place:
            self._heading = _heading(last.place, request.place, request.stack.lengths)
        count = _AHEAD_MOVING if is_moving else _AHEAD_RESTING
        self._wanted = request
        self._ahead = [self._ahead_of(request, steps) for steps in range(1, count + 1)]
        near = {request, *self._ahead}
        self._answers = {
            key: answer for key, answer in self._answers.items() if key[0] in near
        }
        self._failed.clear()
        self._changed.notify_all()
        for is_detail in {False, True} - self._running:
            self._running.add(is_detail)
            thread = threading.Thread(target=self._work, args=[is_detail])
            thread.name = "unmurk-detail" if is_detail else "unmurk-preview"
            thread.start()

    def _ahead_of(self, request: Request, steps: int) -> Request:
        axes = zip(request.place, self._heading, request.stack.lengths, strict=True)
        place = tuple((at + steps * way) % length for at, way, length in axes)
        return replace(request, place=place)

    def _is_done(self, request: Request, is_full: bool) -> bool:
        return (request, is_full) in self._answers or (request, is_full) in self._failed

    def _has_result(self, request: Request) -> bool:
        return self._is_done(request, False) or self._is_done(request, True)

    def _has_first_result(self) -> bool:
        return not self._wanted or self._has_result(self._wanted)

    def _work(self, is_detail: bool) -> None:
        while True:
            with self._changed:
                job = self._next_detail() if is_detail else self._next_preview()
                if job is None or not threading.main_thread().is_alive():
                    self._running.remove(is_detail)
                    return
            self._make(*job, is_detail)

    def _next_preview(self) -> tuple[Request, bool] | None:
        if self._wanted is None:
            return None
        stack = self._wanted.stack
        keeps_up = min(stack.full_seconds, default=1) < _QUICK_SECONDS
        # After a failure the pictures ahead would only fail in the same way.
        for request in [self._wanted, *([] if self._failed else self._ahead)]:
            if not self._has_result(request):
                return request, keeps_up or stack.preview_shrink == 1
        return None

    def _next_detail(self) -> tuple[Request, bool] | None:
        while self._wanted and not self.is_settled:
            rest = self._rests_at - monotonic()
            if rest <= 0 and self._has_first_result():
                return self._wanted, True
            if not threading.main_thread().is_alive():
                break
            self._changed.wait(rest if rest > 0 else _REST_SECONDS)
        return None

    def _make(self, request: Request, is_full: bool, is_detail: bool) -> None:
        def is_unwanted() -> bool:
            near = [self._wanted, *([] if is_detail else self._ahead)]
            is_large = is_full and request.stack.preview_shrink > 1
            has_moved_on = is_large and request not in near
            has_ended = self._wanted is None or not threading.main_thread().is_alive()
            return has_moved_on or has_ended

        started = monotonic()
        try:
            with abandon_when(is_unwanted):
                answer = _answer(request, is_full)
        except Abandoned:
            return
        except Exception as error:
            with self._changed:
                self._failed.add((request, is_full))
                if request == self._wanted:
                    self._latest = None
                    self._on_error(error)
                self._changed.notify_all()
        else:
            with self._changed:
                if not is_detail:
                    self._is_slow = monotonic() - started > 0.1
                self._keep(answer)
                self._changed.notify_all()

    def _keep(self, answer: Answer) -> None:
        request, wanted = answer.request, self._wanted
        if wanted is None:
            return
        is_ahead = request != wanted and request in self._ahead
        if is_ahead or request == wanted:
            self._answers[request, answer.is_full] = answer
        # While the wanted picture is missing, a late one is better than an older one.
        if request == wanted or not (is_ahead or self._has_result(wanted)):
            self._latest = answer
            self._on_ready()


def _answer(request: Request, is_full: bool) -> Answer:
    stack, place = request.stack, request.place
    shrink = 1 if is_full else stack.preview_shrink
    picture, original = stack.picture(place, shrink), None
    if request.with_original and isinstance(stack, RestoredStack):
        original = stack.source.picture(place, shrink)
    return Answer(request, is_full, picture, original, stack.white_level)


def _heading(last: Place, place: Place, lengths: tuple[int, ...]) -> Place:
    """Return the way along each axis. Looping from the end to the start is forward."""
    return tuple(
        0 if old == new else 1 if (new - old) % length <= length // 2 else -1
        for old, new, length in zip(last, place, lengths, strict=True)
    )
