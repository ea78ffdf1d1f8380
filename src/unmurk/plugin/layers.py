"""Making a restored layer from a layer."""

from typing import Any

import numpy as np
from napari.layers import Image

from unmurk.errors import UnmurkError
from unmurk.pixels import Pixels, find_white_level
from unmurk.plugin.recipes import Dehaze, Recipe, Restore
from unmurk.plugin.restored import RestoredStack
from unmurk.plugin.sources import is_same_array, levels_of, metadata_of
from unmurk.plugin.stack import Place
from unmurk.plugin.windows import unwrapped, watch_windows, window_of

_GEOMETRY = ("scale", "translate", "rotate", "shear", "units", "axis_labels")
_LOOKS = ("rgb", "colormap", "gamma", "interpolation2d", "blending")


def dehaze_layer(layer: Image, strength: float = 1.0, **settings: Any) -> Image:
    """Return a new layer that dehazes `layer` as it is viewed or read.

    The other settings are `device` and `weights`, as in `unmurk.dehaze`.
    """
    return restored_layer(unwrapped(layer), Dehaze(strength=strength, **settings))


def restore_layer(
    layer: Image, task: str = "auto", reference: Any = None, **settings: Any
) -> Image:
    """Return a new layer that restores `layer` with DRM-IR as it is viewed or read.

    `reference` is a (degraded, clean) pair of layers, arrays or files. The other
    settings are `strength`, `steps`, `frames`, `device` and `weights`, as in
    `unmurk.restore_video`.
    """
    if isinstance(reference, tuple | list):
        reference = tuple(
            LayerPicture(unwrapped(each)) if isinstance(each, Image) else each
            for each in reference
        )
    recipe = Restore(task=task, reference=reference, **settings)
    return restored_layer(unwrapped(layer), recipe)


def restored_layer(source: Image, recipe: Recipe) -> Image:
    if not isinstance(source, Image):
        raise UnmurkError(f"an image layer is needed, not {type(source).__name__}")
    levels = [RestoredStack(level, recipe) for level in levels_of(source)]
    is_in_window = window_of(source) is not None
    # A window cannot wait for the true level, and is told it with the first picture.
    top = np.full((1, 1), source.contrast_limits_range[1]).astype(source.dtype)
    white = find_white_level(top) if is_in_window else levels[0].white_level
    layer = Image(
        levels if source.multiscale else levels[0],
        name=f"{source.name} {recipe.participle}",
        multiscale=source.multiscale,
        contrast_limits=(0, white),
        projection_mode="none",
        affine=source.affine.affine_matrix,
        metadata=_metadata(source, recipe),
        visible=False,
        **{name: getattr(source, name) for name in (*_GEOMETRY, *_LOOKS)},
    )
    watch_windows()
    if is_in_window:
        from unmurk.plugin.live import LiveLayer  # Scripts may have no Qt.

        LiveLayer(layer)
    layer.visible = True
    return layer


def update_layer(layer: Image, source: Image, recipe: Recipe, *, reread: bool) -> None:
    """Give a restored layer new settings. With `reread`, forget the source's pixels."""
    sources, old = levels_of(source), [each.source for each in _restored(layer)]
    if not reread and is_same_array(sources[0], old[0]):
        sources = old
    levels = [RestoredStack(level, recipe) for level in sources]
    layer.metadata = {**layer.metadata, **_metadata(source, recipe)}
    layer.data = levels if layer.multiscale else levels[0]
    if reread:
        for name in _GEOMETRY:
            if not np.array_equal(getattr(layer, name), getattr(source, name)):
                setattr(layer, name, getattr(source, name))
        layer.affine = source.affine.affine_matrix


def recipe_of(layer: Image) -> Recipe | None:
    return next((level.recipe for level in _restored(layer)), None)


def is_made_from(layer: Image, source: Image) -> bool:
    """Say whether a layer was made from this source, and still has its form."""
    record = layer.metadata.get("unmurk", {})
    form, source_form = (
        (each.ndim, each.rgb, each.multiscale) for each in (layer, source)
    )
    return record.get("source_id") == str(source.unique_id) and form == source_form


def place_in_view(layer: Image, viewer: Any) -> Place:
    """Return the index of the layer's picture that is nearest to the sliders."""
    lengths = layer.level_shapes[0][:-2]
    point = layer.world_to_data(viewer.dims.point)[:-2] if viewer else 0 * lengths
    return tuple(int(at) for at in np.clip(np.round(point), 0, lengths - 1))


class LayerPicture:
    """The picture that a layer shows now, to be read later on a worker."""

    def __init__(self, layer: Image) -> None:
        self._name, self._stack = layer.name, levels_of(layer)[0]
        self._place = place_in_view(layer, window_of(layer))
        self.shape = self._stack.shape[len(self._place) :]

    def __array__(self, dtype: object = None, copy: object = None) -> Pixels:
        return self._stack.picture(self._place)

    def __str__(self) -> str:
        return f"{self._name}{list(self._place) or ''}"


def _restored(layer: Image) -> list[RestoredStack]:
    return [level for level in levels_of(layer) if isinstance(level, RestoredStack)]


def _metadata(source: Image, recipe: Recipe) -> dict[str, Any]:
    origin = {"source": source.name, "source_id": str(source.unique_id)}
    return {**metadata_of(source), "unmurk": {**recipe.record(), **origin}}
