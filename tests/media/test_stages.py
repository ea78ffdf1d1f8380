import threading

import pytest

from unmurk.media.stages import read_ahead


def test_an_interrupt_while_the_thread_starts_leaves_the_frames_alone(monkeypatch):
    start, threads, drawn = threading.Thread.start, [], []

    def interrupted(thread):
        threads.append(thread)
        raise KeyboardInterrupt

    def frames():
        drawn.append(1)
        yield from ()

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt), read_ahead(frames()):
        pass
    start(threads[0])
    threads[0].join()

    assert not drawn
