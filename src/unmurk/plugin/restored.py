"""A stack that is restored as it is read."""

import shutil
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from tempfile import TemporaryDirectory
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
        self._restorer: tuple[Hashable, Restorer] | None = None
        self._loading = threading.Lock()

    @property
    def white_level(self) -> float:
        return self.source.white_level

    @property
    def edition(self) -> Hashable:
        return self.source.edition, self.recipe.weights_time

    @property
    def restorer(self) -> "Restorer":
        """The part that needs torch, which the window's thread must never ask for."""
        with self._loading:
            edition = self.edition
            if self._restorer is None or self._restorer[0] != edition:
                load_engine()
                from unmurk.plugin.restorers import restorer_for

                self._restorer = edition, restorer_for(self.source, self.recipe)
            return self._restorer[1]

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


@contextmanager
def with_fixed_weights(stack: Stack) -> Iterator[Stack]:
    """Yield the stack as it is now, however its weights files change meanwhile."""
    if not isinstance(stack, RestoredStack):
        yield stack
        return
    with (
        with_fixed_weights(stack.source) as source,
        fixed_weights(stack.recipe) as recipe,
    ):
        is_same = source is stack.source and recipe is stack.recipe
        yield stack if is_same else RestoredStack(source, recipe)


@contextmanager
def fixed_weights(recipe: Recipe) -> Iterator[Recipe]:
    """Yield the recipe with a copy of the user's weights, which nothing rewrites."""
    if recipe.weights is None:
        yield recipe
        return
    load_engine()
    from unmurk.plugin.restorers import model_of

    # A fault is then told under the name of the user's file, not of its copy.
    model_of(recipe)
    with TemporaryDirectory() as folder:
        yield replace(recipe, weights=shutil.copy(recipe.weights, folder))
