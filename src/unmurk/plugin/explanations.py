"""The papers' interpretable parts of one picture, as layers."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.layers import Image

import unmurk
from unmurk.errors import UnmurkError
from unmurk.pixels import Pixels
from unmurk.plugin.recipes import Recipe, Restore
from unmurk.plugin.stack import Place, Stack
from unmurk.plugin.startup import load_engine

_LARGEST_PICTURE = 50_000_000
# Eighteen float pictures of DRM-IR's steps take 110 MB at this size.
_PIXELS = 960 * 540
_MARK = "unmurk_explains"


@dataclass(frozen=True)
class Part:
    name: str
    pixels: Pixels
    #: The top, left, bottom and right of what it covers, in the source's pixels.
    box: Pixels
    has_steps: bool = False
    options: dict[str, Any] = field(default_factory=dict)


def explain(source: Stack, place: Place, recipe: Recipe) -> list[Part]:
    """Return the parts, the one to look at first coming last. This is slow."""
    load_engine()
    shrink = source.shrink_for(_LARGEST_PICTURE)
    picture = source.picture(place, shrink)
    settings: dict[str, Any] = {
        "max_pixels": _PIXELS,
        "device": recipe.device,
        "weights": recipe.weights,
        "white_level": source.white_level,
    }
    if isinstance(recipe, Restore):
        from unmurk.plugin.restorers import DrmirRestorer

        task = DrmirRestorer(source, recipe).condition(place)
        if task == "clean":
            raise UnmurkError(
                "this picture looks clean: choose a task to see its steps"
            )
        run = unmurk.explain_restore(
            picture, task, recipe.reference, steps=recipe.steps, **settings
        )
        box = _box(run.region, shrink)
        return [
            Part(
                "D (degradation)", run.degradation, box, True, _limits(run.degradation)
            ),
            Part(
                "T (transmission)",
                run.transmission,
                box,
                True,
                _limits(run.transmission),
            ),
            Part("B (steps)", run.clean, box, True, {"contrast_limits": (0, 1)}),
        ]
    series = unmurk.explain_dehaze(picture, **settings)
    box = _box(series.region, shrink)
    terms = [
        Part(f"Taylor term {order}", term, box, options=_limits(term, order > 0))
        for order, term in enumerate(series.terms)
    ]
    return [
        *terms,
        Part("K (attention)", series.attention, box, options={"colormap": "magma"}),
    ]


def part_layer(part: Part, source: Image, place: Place) -> Image:
    """Return a part as a layer that lies on the picture that it explains.

    The steps get an axis in front of the source's, and so a slider of their own.
    """
    steps = int(part.has_steps)
    pixels = np.expand_dims(part.pixels, tuple(range(steps, steps + len(place))))
    size = np.array(part.pixels.shape[steps : steps + 2])
    scale = (part.box[2:] - part.box[:2]) / size
    to_world = np.eye(source.ndim + steps + 1)
    origin = np.array(source.data_to_world(np.zeros(source.ndim)))
    for axis, unit in enumerate(np.eye(source.ndim)):
        to_world[steps:-1, steps + axis] = source.data_to_world(unit) - origin
    to_world[steps:-1, -1] = origin
    layer = Image(
        pixels,
        name=part.name,
        rgb=part.pixels.ndim - steps == 3,
        scale=(*[1] * (steps + len(place)), *scale),
        translate=(*[0] * steps, *place, *part.box[:2]),
        affine=to_world,
        units=(*["pixel"] * steps, *source.units),
        axis_labels=(*["step"] * steps, *source.axis_labels),
        interpolation2d="linear",
        metadata={_MARK: source.name},
        **part.options,
    )
    layer.colorbar.visible = not layer.rgb
    return layer


def is_explanation(layer: Any) -> bool:
    return _MARK in layer.metadata


def _box(region: tuple[slice, slice], shrink: int) -> Pixels:
    rows, columns = region
    corners = rows.start, columns.start, rows.stop, columns.stop
    return np.array([shrink * each for each in corners])


def _limits(pixels: Pixels, is_detail: bool = False) -> dict[str, Any]:
    """Detail is faint and has both signs, so it is stretched around mid grey."""
    if is_detail:
        reach = max(float(np.percentile(np.abs(pixels), 99)), 1e-3)
        return {"contrast_limits": (-reach, reach)}
    return {"contrast_limits": (min(float(pixels.min()), 0), 1)}
