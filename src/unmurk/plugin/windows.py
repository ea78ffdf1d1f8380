"""Reaching the open windows, from code that must also run without Qt."""

from typing import Any

from unmurk.plugin import internals


def watch_windows() -> None:
    """Make sure that each window keeps the plugin's layers from blocking it."""
    for viewer in internals.open_windows():
        from unmurk.plugin.screen import screen_of

        screen_of(viewer)


def window_of(layer: Any) -> Any:
    windows = internals.open_windows()
    return next((viewer for viewer in windows if layer in viewer.layers), None)


def unwrapped(value: Any) -> Any:
    """Return the object behind the proxy that napari gives to plugins."""
    return getattr(value, "__wrapped__", value)
