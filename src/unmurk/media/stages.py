"""Run a producer or a consumer of frames on a thread, behind a bounded queue."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from unmurk.frames import Frame
from unmurk.media.describe import all_planes

# Four 4K frames. A queue always has room for one frame, however large.
_QUEUE_BYTES = 48 * 2**20
_QUEUE_FRAMES = 16
# On Windows only a wait with a timeout can be interrupted by Ctrl-C.
_POLL_SECONDS = 0.2


class _Abandoned(Exception):
    """The other end of the queue has stopped."""


class _Queue:
    def __init__(self) -> None:
        self._frames: deque[Frame] = deque()
        self._changed = threading.Condition()
        self._is_finished = False
        self.failure: BaseException | None = None

    def put(self, frame: Frame) -> None:
        size = sum(plane.nbytes for plane in all_planes(frame))
        room = min(_QUEUE_FRAMES, max(1, _QUEUE_BYTES // size))
        with self._changed:
            self._wait_until(lambda: len(self._frames) < room)
            self._frames.append(frame)
            self._changed.notify_all()

    def __iter__(self) -> Iterator[Frame]:
        while True:
            with self._changed:
                self._wait_until(lambda: bool(self._frames) or self._is_finished)
                if not self._frames:
                    return
                frame = self._frames.popleft()
                self._changed.notify_all()
            yield frame

    def finish(self) -> None:
        with self._changed:
            self._is_finished = True
            self._changed.notify_all()

    def fail(self, failure: BaseException) -> None:
        with self._changed:
            self.failure = self.failure or failure
            self._changed.notify_all()

    def _wait_until(self, is_ready: Callable[[], bool]) -> None:
        while not self.failure and not is_ready():
            self._changed.wait(_POLL_SECONDS)
        if self.failure:
            raise self.failure


@contextmanager
def read_ahead(frames: Iterable[Frame]) -> Iterator[Iterator[Frame]]:
    """Yield the same frames, drawn on a thread. Its errors are raised to the reader."""
    queue = _Queue()

    def produce() -> None:
        for frame in frames:
            queue.put(frame)
        queue.finish()

    with _running(produce, queue, "unmurk-decode"):
        yield iter(queue)


@contextmanager
def write_behind(write: Callable[[Frame], None]) -> Iterator[Callable[[Frame], None]]:
    """Yield a function that queues frames for `write`, and wait for it at the end."""
    queue = _Queue()

    def consume() -> None:
        for frame in queue:
            write(frame)

    with _running(consume, queue, "unmurk-encode") as done:
        yield queue.put
        queue.finish()
        while not done.wait(_POLL_SECONDS):
            pass
        if queue.failure:
            raise queue.failure


@contextmanager
def _running(
    work: Callable[[], None], queue: _Queue, name: str
) -> Iterator[threading.Event]:
    done = threading.Event()
    # An interrupt can come while the thread starts. Taken first here, it never works.
    claim = threading.Lock()

    def run() -> None:
        if not claim.acquire(blocking=False):
            return
        try:
            work()
        except BaseException as error:
            queue.fail(error)
        finally:
            done.set()

    thread = threading.Thread(target=run, name=name, daemon=True)
    try:
        thread.start()
        yield done
    finally:
        queue.fail(_Abandoned())
        if not claim.acquire(blocking=False):
            _wait_through_interrupts(done)
            thread.join()


def _wait_through_interrupts(done: threading.Event) -> None:
    # Closing a file under a thread that still uses it would crash the process.
    while not done.is_set():
        with suppress(KeyboardInterrupt):
            done.wait()
