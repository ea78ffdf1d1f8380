"""Time the plugin in a real napari window, on a 10-minute 4K clip.

    python benchmarks/viewer.py [--folder KEPT_CLIPS]

It needs a display: on a server, put `xvfb-run -a` in front. A stall is the longest time
for which the window's thread answered no timer, less the time it spent drawing.
"""

import multiprocessing
import random
import sys
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from time import perf_counter, process_time

import numpy as np
from measuring import peak_gigabytes, run_parts, sample_clip

PLUGIN = "napari-unmurk"


class Window:
    """A napari window with a heartbeat."""

    def __init__(self) -> None:
        import napari
        from qtpy.QtCore import QTimer

        from unmurk.plugin.screen import screen_of

        self.viewer = napari.Viewer()
        self.viewer.window.resize(1200, 720)
        self.screen = screen_of(self.viewer)
        self._stalls: list[float] = []
        self._beat_at = self._draw_at = perf_counter()
        self._drawing = 0.0
        drawn = self.viewer.window._qt_viewer.canvas.events.draw
        drawn.connect(self._on_draw, position="first")
        drawn.connect(self._on_drawn, position="last")
        self._heart = QTimer()
        self._heart.timeout.connect(self._beat)
        self._heart.start(5)
        self.spin(1)

    def spin(self, seconds: float) -> None:
        from qtpy.QtCore import QEventLoop, QTimer

        loop = QEventLoop()
        QTimer.singleShot(round(1000 * seconds), loop.quit)
        loop.exec()

    def until(self, is_done: Callable[[], object]) -> None:
        while not is_done():
            self.spin(0.01)

    def settle(self) -> None:
        self.until(lambda: all(each.is_final for each in self.screen.live_layers))

    def widget(self, name: str):
        return self.viewer.window.add_plugin_dock_widget(PLUGIN, name, tabify=True)[1]

    @contextmanager
    def stalls(self, during: str):
        self._beat()
        self._stalls.clear()
        yield
        stall = 1000 * max(self._stalls)
        print(f"Longest stall {during}: {stall:.0f} ms")

    def _beat(self) -> None:
        now = perf_counter()
        self._stalls.append(now - self._beat_at - self._drawing)
        self._beat_at, self._drawing = now, 0.0

    def _on_draw(self, _event: object) -> None:
        self._draw_at = perf_counter()

    def _on_drawn(self, _event: object) -> None:
        self._drawing += perf_counter() - self._draw_at


def session(clip: Path) -> None:
    window = Window()
    viewer, seeded = window.viewer, random.Random(0)

    started = perf_counter()
    viewer.layers.remove(viewer.add_image(np.zeros((64, 64, 3), np.uint8)))
    print(f"napari's own set-up for a first layer: {perf_counter() - started:.2f} s")

    started, cpu = perf_counter(), process_time()
    (video,) = viewer.open(clip, plugin=PLUGIN)
    window.until(lambda: window.screen.live_layers[0].is_current)
    print(f"First frame of {len(video.data)}: {perf_counter() - started:.2f} s", end="")
    print(f" ({process_time() - cpu:.2f} s of CPU)")
    assert "torch" not in sys.modules
    window.settle()

    dehaze = window.widget("Dehaze")
    dehaze.run()
    with window.stalls("on first use, while torch loads"):
        window.settle()

    waits = []
    for _ in range(12):
        viewer.dims.set_current_step(0, seeded.randrange(len(video.data)))
        started = perf_counter()
        window.until(lambda: window.screen.live_layers[1].is_current)
        waits.append(perf_counter() - started)
        window.settle()
    print(f"Jump to a dehazed preview, median: {1000 * median(waits):.0f} ms")
    for step in range(0, 3000, 50):
        viewer.dims.set_current_step(0, step)
        window.spin(0.02)
    window.settle()
    print(f"Peak memory while scrubbing: {peak_gigabytes():.2f} GB")

    result, count = dehaze.result.data, 90
    result.picture((9000,), result.preview_shrink)
    started, cpu = perf_counter(), process_time()
    for frame in range(9001, 9001 + count):
        result.picture((frame,), result.preview_shrink)
    wall, cpu = (perf_counter() - started) / count, (process_time() - cpu) / count
    print(f"Next dehazed preview, decoding included: {1000 * wall:.1f} ms", end="")
    print(f" ({1000 * cpu:.1f} ms of CPU)")

    viewer.dims.set_current_step(0, 6000)
    window.settle()
    seen = set()
    shown = window.screen.live_layers[1]
    shown.listeners.append(lambda: shown.shown and seen.add(shown.shown.request.place))
    viewer.window._qt_viewer.dims.play(0)
    window.spin(3)
    viewer.window._qt_viewer.dims.stop()
    rate = (viewer.dims.current_step[0] - 6000) / 3
    print(f"Playback, drawing included: {rate:.1f} fps, {len(seen) / 3:.1f} shown")
    window.settle()

    export = window.widget("Export video")
    export.layer.value = dehaze.result
    export.path.value = str(clip.with_name("exported.mp4"))
    export.export()
    with window.stalls("during an export"):
        window.spin(5)
        export.cancel()
        window.until(lambda: not export.is_exporting)

    viewer.layers.remove(dehaze.result)
    restore = window.widget("Restore")
    restore.task.value = "rain"
    restore.run()
    window.spin(0.1)
    with window.stalls("during DRM-IR on whole 4K frames"):
        for step in (100, 101, 102):
            viewer.dims.set_current_step(0, step)
            window.spin(2.5)
    print(f"Peak memory in all: {peak_gigabytes():.2f} GB")
    viewer.close()


def viewer(folder: Path) -> None:
    clip = sample_clip(folder, "haze", "4K", 10 * 60 * 30)
    # A process of its own, which has not yet imported torch.
    child = multiprocessing.get_context("spawn").Process(target=session, args=[clip])
    child.start()
    child.join()
    sys.exit(child.exitcode)


if __name__ == "__main__":
    run_parts([viewer])
