"""Recording GPU work once, as a CUDA graph, and replaying it.

The networks are hundreds of kernels that each take less time than Python needs to
launch one. On other devices the same calls simply do the work.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any, Generic, TypeVar, cast

import torch
from torch import Tensor

from unmurk.correction.fused import fused_kernels
from unmurk.correction.samples import Samples
from unmurk.correction.transfers import travelling_dtype
from unmurk.engine.devices import memory_of

T = TypeVar("T")

# This many pictures are worked on at once: one alone leaves most of a GPU idle.
LANES = 4
_MOST_IDLE = 3 * LANES

_capturing = threading.Lock()
_is_in_lane = ContextVar("is_in_lane", default=False)


class Lane:
    """A queue of work that runs beside the others, filled by one thread at a time."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._lock = threading.RLock()
        self._stream = _new_stream(device)
        # Recording has its own stream: any thread that frees a pinned buffer marks the
        # stream that copied it, and that mark would be recorded too.
        self._studio = _new_stream(device)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Queue the block's work here."""
        on_stream = torch.cuda.stream(self._stream) if self._stream else nullcontext()
        with self._lock, on_stream, torch.inference_mode():
            token = _is_in_lane.set(True)
            try:
                yield
            finally:
                _is_in_lane.reset(token)

    def follow_caller(self) -> None:
        """Hold later work back until what the caller has queued is done."""
        if self._stream:
            self._stream.wait_stream(torch.cuda.current_stream(self.device))

    def precede_caller(self) -> None:
        """Hold the caller's later work back until what is queued here is done."""
        if self._stream:
            torch.cuda.current_stream(self.device).wait_stream(self._stream)

    def mark(self) -> Callable[[], None]:
        """Return a function that waits for all that has been queued so far."""
        return self._stream.record_event().synchronize if self._stream else lambda: None

    def record(self, work: Callable[[], T]) -> tuple[torch.cuda.CUDAGraph, T]:
        """Return a graph of the work, and the result that its replays will fill."""
        graph = torch.cuda.CUDAGraph()
        self._studio.wait_stream(self._stream)
        # `torch.cuda.graph` would wait for the whole GPU, and empty torch's caches.
        with _capturing, torch.cuda.stream(self._studio):
            try:
                work()  # cuDNN and cuBLAS set up each thread and stream on first use.
            finally:
                self._studio.synchronize()
            # Torch keeps tensors from here, for the caller's own graphs too.
            with torch.inference_mode(False):
                graph.capture_begin(capture_error_mode="thread_local")
            try:
                return graph, work()
            finally:
                graph.capture_end()


def _new_stream(device: torch.device) -> Any:
    if device.type != "cuda":
        return None
    # Torch hands the same few streams to everyone, but few ask for priority.
    return torch.cuda.Stream(device, priority=-1)  # type: ignore[no-untyped-call]


def suits_lanes(device: torch.device, samples: Samples) -> bool:
    """Tell whether every lane can afford to keep full-size work on such samples.

    Without the fused kernels, a recording would also keep many full-size steps.
    """
    return 100 * samples.nbytes <= memory_of(device) and bool(
        fused_kernels(device, travelling_dtype(samples))
    )


def lane(device: torch.device, turn: int = 0) -> Lane:
    with _shelf_lock:
        return _lanes(device)[turn % LANES]


@cache
def _lanes(device: torch.device) -> list[Lane]:
    return [Lane(device) for _ in range(LANES)]


class Recording(Generic[T]):
    """Work that is done plainly once, recorded the second time, and then replayed.

    It is run inside its lane. It must always read the same tensors, change none of
    them, and ask nothing of the host. A replay writes over the last result.
    """

    def __init__(self, own: Lane) -> None:
        self._lane = own
        self._may_record, self._is_warm = own.device.type == "cuda", False
        self._recorded: tuple[torch.cuda.CUDAGraph, T] | None = None

    @property
    def is_recorded(self) -> bool:
        return self._recorded is not None

    def run(self, work: Callable[[], T], *, may_record: bool = True) -> T:
        if self._recorded is None:
            # Whatever precision the caller has on must not be kept for later callers.
            with torch.autocast(self._lane.device.type, enabled=False):
                if self._is_warm and self._may_record and may_record:
                    self._try_recording(work)
                if self._recorded is None:
                    self._is_warm = True
                    return work()
        graph, result = self._recorded
        graph.replay()
        return result

    def _try_recording(self, work: Callable[[], T]) -> None:
        try:
            self._recorded = self._lane.record(work)
        except RuntimeError as error:
            self._may_record = False
            logging.getLogger("unmurk").info("no CUDA graph: %r", error)


_shelf: list[tuple[object, Any]] = []
_shelf_lock = threading.Lock()


def borrow(key: object, make: Callable[[], T]) -> T:
    """Take something that was shelved under this key, such as buffers, or make it."""
    with _shelf_lock:
        for place in reversed(range(len(_shelf))):
            if _shelf[place][0] == key:
                return cast(T, _shelf.pop(place)[1])
    return make()


def shelve(key: object, item: object) -> None:
    with _shelf_lock:
        _shelf.append((key, item))
        del _shelf[:-_MOST_IDLE]


def free_memory() -> None:
    """Give back all that is kept on GPUs only for speed."""
    with _shelf_lock:
        _shelf.clear()
    with _capturing:
        torch.cuda.empty_cache()


def replayed(key: object, work: Callable[..., T], *small: Tensor) -> T:
    """Return `work(*small)`, from a recording if there is one.

    `key` must hold all else that the result depends on, and so keep it alive. The
    result is made of tensors, tuples, lists and None.
    """
    device = small[0].device
    if device.type != "cuda" or _is_in_lane.get():
        return work(*small)
    key = key, device, [(each.shape, each.dtype) for each in small]
    own = lane(device)
    own.follow_caller()
    with own.entered():
        recording, inputs = borrow(
            key,
            lambda: (Recording[T](own), [torch.empty_like(each) for each in small]),
        )
        for kept, given in zip(inputs, small, strict=True):
            kept.copy_(given)
        result = recording.run(lambda: work(*inputs))
    own.precede_caller()
    # The copies belong to the caller's stream, and the next replay must wait for them.
    copies: T = _cloned(result)
    own.follow_caller()
    shelve(key, (recording, inputs))
    return copies


def _cloned(result: Any) -> Any:
    if isinstance(result, tuple | list):
        return getattr(result, "_make", type(result))(map(_cloned, result))
    return None if result is None else result.clone()
