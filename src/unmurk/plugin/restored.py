"""A stack that is restored as it is read."""

import threading
from typing import TYPE_CHECKING, Any

from unmurk.pixels import Pixels, check_dtype
from unmurk.plugin.recipes import Recipe, Restore
from unmurk.plugin.stack import Place, Stack
from unmurk.plugin.startup import load_engine

if TYPE_CHECKING:
    from unmurk.plugin.restorers import Restorer


class RestoredStack(Stack):
    """A source stack with a recipe applied. Making one loads and reads nothing."""

    activity = "Restoring"

    def __init__(self, source: Stack, recipe: Recipe) -> None:
        check_dtype(source.dtype)
        super().__init__(source.shape, source.dtype, source.is_rgb)
        self.source, self.recipe = source, recipe
        if isinstance(recipe, Restore):
            self.preview_pixels = 640 * 360
        self._restorer: Restorer | None = None
        self._loading = threading.Lock()

    @property
    def white_level(self) -> float:
        return self.source.white_level

    @property
    def restorer(self) -> "Restorer":
        """The part that needs torch, which the window's thread must never ask for."""
        with self._loading:
            if self._restorer is None:
                load_engine()
                from unmurk.plugin.restorers import restorer_for

                self._restorer = restorer_for(self.source, self.recipe)
            return self._restorer

    def close(self) -> None:
        super().close()
        self.source.close()

    def __copy__(self) -> "RestoredStack":
        twin = object.__new__(RestoredStack)
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return RestoredStack, (self.source, self.recipe)

    def _render(self, place: Place, shrink: int) -> Pixels:
        return self.restorer.picture(place, shrink)
