"""Choosing between the shipped weights and the user's own."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from napari.utils.history import get_open_history, update_open_history
from qtpy.QtWidgets import QFileDialog

from unmurk.plugin.background import Job
from unmurk.plugin.recipes import Recipe
from unmurk.plugin.startup import load_engine
from unmurk.plugin.widgets.controls import browse_button, menu, row
from unmurk.plugin.widgets.dock import Dock


class WeightsChooser:
    """A menu of the shipped weights and of the files that have proved to be usable."""

    def __init__(self, dock: Dock, kind: type[Recipe], on_change: Callable[[], None]):
        self._dock, self._kind, self._on_change = dock, kind, on_change
        #: The configuration of each file's model, where it has been read.
        self._configs: dict[Path, Any] = {}
        self._check: Job[Any] | None = None
        self.menu = menu(
            "Weights", self._choices, "The shipped model, or one that you fine-tuned."
        )
        self.browse_button = browse_button("Choose a file that `unmurk train` wrote.")
        self.row = row(self.menu, self.browse_button, label="Weights")
        self.menu.changed.connect(self._on_menu)
        self.browse_button.changed.connect(self._ask_for_file)

    @property
    def value(self) -> Path | None:
        chosen: Path | None = self.menu.value or None
        return chosen

    @property
    def config(self) -> Any:
        return self.value and self._configs[self.value]

    def show(self, weights: Any) -> None:
        """Show what a layer already uses."""
        path = None if weights is None else Path(weights).absolute()
        if path:
            self._configs.setdefault(path, None)
        with self.menu.changed.blocked():
            self.menu.reset_choices()
            self.menu.value = path or ""

    def choose(self, path: str | Path) -> None:
        """Turn to a file once it has been read. If it is unfit, say why and stay."""
        path = Path(path).absolute()

        def accept(config: Any) -> None:
            self._dock.status.value = ""
            self._configs[path] = config
            self.show(path)
            self._on_change()

        self._cancel_check()
        self._dock.status.value = f"Reading {path.name}…"
        work = partial(_config_of, self._kind, path)
        self._check = self._dock.in_background(work, accept)

    def _cancel_check(self) -> None:
        if self._check:
            self._check.cancel()
            self._dock.status.value = ""

    def _on_menu(self) -> None:
        self._cancel_check()
        self._on_change()

    def _choices(self, _menu: object = None) -> list[tuple[str, Path | str]]:
        names = [path.name for path in self._configs]
        files = [
            (path.name if names.count(path.name) == 1 else str(path), path)
            for path in self._configs
        ]
        # magicgui says nothing when a choice of None is made.
        return [("Shipped", ""), *files]

    def _ask_for_file(self) -> None:
        path, _ = QFileDialog.getOpenFileName(
            self._dock.native,
            "Open weights",
            str(self.value or get_open_history()[0]),
            "Weights (*.safetensors);;All files (*)",
        )
        if path:
            update_open_history(path)
            self.choose(path)


def _config_of(kind: type[Recipe], path: Path) -> Any:
    load_engine()
    from unmurk.plugin.restorers import model_of

    return model_of(kind(weights=path)).config
