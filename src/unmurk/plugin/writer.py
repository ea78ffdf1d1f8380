"""File > Save, for any image layer."""

from typing import Any

from unmurk.plugin import internals
from unmurk.plugin.exporting import Footage
from unmurk.plugin.sources import stacks_of


def write_video(path: str, data: Any, options: dict[str, Any]) -> list[str]:
    """Return when the file is complete. napari has asked about replacing one."""
    for viewer in internals.open_windows():
        for layer in viewer.layers:
            # A writer is not told its layer, but is handed the layer's own metadata.
            if layer.metadata is options["metadata"]:
                from unmurk.plugin.progress import export_in_dialog  # This needs Qt.

                export_in_dialog(viewer, Footage.of(layer), path)
                return [path]
    levels = list(data) if options["multiscale"] else [data]
    stack = stacks_of(levels, options["rgb"])[0]
    footage = Footage.described(stack, options["contrast_limits"], options["metadata"])
    footage.export(path, overwrite=True)
    return [path]
