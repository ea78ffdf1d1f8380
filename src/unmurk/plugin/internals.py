"""Every use of napari's private parts, kept together for when they change.

napari has no public way to give one layer a smaller or later picture than its data
holds, to find a window's canvas, or to set one slider's frame rate.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import MethodType
from typing import Any

import numpy as np
from napari.layers._source import current_source
from napari.utils.task_status import Status
from napari.utils.transforms import Affine
from napari.viewer import Viewer

from unmurk.pixels import Pixels


@dataclass(frozen=True)
class Slice:
    """What napari wants to draw of one level of a layer."""

    level: int
    #: None if it is not one picture, but a volume or a cut through many.
    place: tuple[int, ...] | None
    rows: slice
    columns: slice


@dataclass(frozen=True)
class Drawing:
    """Pixels of any size, to be stretched over the rows and columns asked for."""

    pixels: Pixels
    thumbnail: Pixels


Draw = Callable[[Slice], Drawing | None]


def open_windows() -> list[Any]:
    return list(Viewer._instances)


def is_duplicating_in_a_window() -> bool:
    parent = current_source().parent
    return parent is not None and is_drawn_by_us(parent())


def is_drawn_by_us(layer: Any) -> bool:
    return "_make_slice_request_internal" in vars(layer._slicing_state)


def draw_with(layer: Any, draw: Draw | None) -> None:
    """Have napari ask `draw` for the layer's slices, or with None its data again."""
    state = layer._slicing_state
    vars(state).pop("_make_slice_request_internal", None)
    vars(layer).pop("_get_value", None)
    if draw is not None:
        if not layer.multiscale:
            layer._get_value = MethodType(_value_drawn_at, layer)
        usual = state._make_slice_request_internal
        state._make_slice_request_internal = lambda **given: _Request(
            usual(**given), state._slice, draw
        )


def _value_drawn_at(layer: Any, position: Any) -> Any:
    """napari takes what is drawn of a single-scale layer to be of the data's size."""
    if layer._slice.empty:
        return None
    drawn_at = np.array(position, float)
    drawn_at[-2:] = (drawn_at[-2:] + 0.5) / layer._slice.tile_to_data.scale[-2:] - 0.5
    return type(layer)._get_value(layer, drawn_at)


@dataclass(frozen=True)
class _Request:
    usual: Any
    last_response: Any
    draw: Draw

    @property
    def id(self) -> int:
        return int(self.usual.id)

    def __call__(self) -> Any:
        usual = self.usual
        empty = self.last_response.make_empty(
            slice_input=usual.slice_input,
            rgb=usual.rgb,
            request_id=usual.id,
            dtype=usual.dtype,
        )
        if usual._slice_out_of_bounds():
            return empty
        wanted = self._slice()
        drawing = self.draw(wanted)
        if drawing is None:
            return empty
        spans = wanted.rows, wanted.columns
        scale, translate = (
            np.ones(usual.slice_input.ndim),
            np.zeros(usual.slice_input.ndim),
        )
        factors = usual.downsample_factors[usual.data_level][-2:]
        scale[-2:] = factors * [span.stop - span.start for span in spans]
        scale[-2:] /= drawing.pixels.shape[:2]
        translate[-2:] = factors * [span.start for span in spans]
        image, thumbnail = (
            empty.image.from_view(np.transpose(pixels, usual._get_order()))
            for pixels in (drawing.pixels, drawing.thumbnail)
        )
        return replace(
            empty,
            image=image,
            thumbnail=thumbnail,
            tile_to_data=Affine(scale, translate, name="tile2data"),
            empty=False,
        )

    def _slice(self) -> Slice:
        usual = self.usual
        shape, stacked = (
            usual.level_shapes[usual.data_level],
            usual.slice_input.ndim - 2,
        )
        at = usual._thick_slice_at_level(usual.data_level)
        is_thick = usual.projection_mode != "none" and any(
            margin >= 0.5
            for margin in (*at.margin_left[:stacked], *at.margin_right[:stacked])
        )
        is_picture = set(usual.slice_input.displayed) == {stacked, stacked + 1}
        place = None
        if is_picture and not is_thick:
            place = tuple(int(np.round(point)) for point in at.point[:stacked])
        starts, stops = np.zeros(2), shape[-2:]
        if usual.multiscale and usual.slice_input.ndisplay == 2:
            stops = np.minimum(usual.corner_pixels[1, -2:] + 1, stops)
            starts = np.minimum(usual.corner_pixels[0, -2:], stops - 1)
        rows, columns = (
            slice(int(start), int(stop))
            for start, stop in zip(starts, stops, strict=True)
        )
        return Slice(usual.data_level, place, rows, columns)


def before_slicing(viewer: Any, prepare: Callable[[Any], None]) -> None:
    """See each layer first. napari reads a new one before it tells plugins of it."""
    slicer = viewer._layer_slicer
    usual = slicer.submit

    def submit(*, layers: Any, **others: Any) -> Any:
        for layer in layers:
            prepare(layer)
        return usual(layers=layers, **others)

    slicer.submit = submit


def before_screenshots(viewer: Any, prepare: Callable[[], None]) -> None:
    """Join the wait for background slicing that napari does before a screenshot."""
    slicer = viewer._layer_slicer
    usual = slicer.wait_until_idle

    def wait_until_idle(timeout: float | None = None) -> None:
        usual(timeout)
        prepare()
        usual(timeout)

    slicer.wait_until_idle = wait_until_idle


def viewer_widget(viewer: Any) -> Any:
    return viewer.window._qt_viewer


def canvas_widget(viewer: Any) -> Any:
    return viewer_widget(viewer).canvas.native


def set_play_rate(viewer: Any, axis: int, fps: float) -> None:
    """Have the play button keep this rate, by skipping frames if drawing is late."""
    sliders = viewer_widget(viewer).dims
    sliders.slider_widgets[axis].fps = fps
    sliders._set_frame = MethodType(_set_frame_on_time, sliders)


def _set_frame_on_time(sliders: Any, axis: int, frame: int) -> None:
    # Otherwise the player takes its own late step for the user's, and goes back to it.
    player = sliders._animation_thread
    with sliders.dims.events.current_step.blocker(player._on_axis_changed):
        type(sliders)._set_frame(sliders, axis, frame)


def announce_task(
    viewer: Any, description: str, cancel: Callable[[], None]
) -> Callable[[], object]:
    """Have the window ask before it closes mid-task. Call the result when done."""
    window = viewer.window
    task = window._register_task_status("Unmurk", Status.BUSY, description, cancel)
    return lambda: window._update_task_status(task, Status.COMPLETED)
