"""What Dehaze and Restore have in common: a layer in, a live layer out."""

from functools import partial
from typing import Any, ClassVar

from magicgui.widgets import CheckBox, PushButton, Widget
from napari.layers import Image
from qtpy.QtCore import QTimer

from unmurk.errors import UnmurkError
from unmurk.plugin.explanations import Part, explain, is_explanation, part_layer
from unmurk.plugin.layers import (
    is_made_from,
    place_in_view,
    recipe_of,
    restored_layer,
    update_layer,
)
from unmurk.plugin.live import live
from unmurk.plugin.player import PatientPlayer
from unmurk.plugin.recipes import Recipe
from unmurk.plugin.restored import RestoredStack
from unmurk.plugin.sources import is_same_array, levels_of
from unmurk.plugin.stack import Place, Stack
from unmurk.plugin.widgets.controls import (
    compare_box,
    device_menu,
    labelled,
    main_button,
    row,
    strength_slider,
)
from unmurk.plugin.widgets.panel import PLUGIN, Panel
from unmurk.plugin.widgets.weights import WeightsChooser

_NO_LAYER = "Open a video or a picture, or try File > Open Sample > Unmurk."


class TreatmentPanel(Panel):
    kind: ClassVar[type[Recipe]]
    #: How to read the layers that Explain adds.
    explanation: ClassVar[str]

    def __init__(self, viewer: Any, run_tip: str, explain_tip: str) -> None:
        super().__init__(viewer)
        self._is_filling = False
        self._failure: str | None = None
        self._source: Stack | None = None
        self._shown_recipe: Recipe | None = None
        self._player = PatientPlayer(self.viewer, self.screen, self.native)
        self.weights = WeightsChooser(self, self.kind, self._on_weights)
        self.strength = strength_slider()
        self.run_button = main_button(self.kind.method.title(), run_tip)
        self.compare = compare_box()
        self.explain_button = PushButton(text="Explain", tooltip=explain_tip)
        self.export_button = PushButton(
            text="Export video…",
            tooltip="Write the result as a video file.\n"
            "Save a single picture with File > Save Selected Layers.",
        )
        self.device = device_menu()
        self.play_every_frame = CheckBox(
            text="Play every frame",
            tooltip="Play as fast as the frames are ready. napari's play button\n"
            "keeps the clip's rate instead, and skips frames that are late.",
        )

        self.strength.changed.connect(self._on_setting)
        self.device.changed.connect(self._on_setting)
        self.run_button.changed.connect(self.run)
        self.compare.changed.connect(self._on_compare)
        self.explain_button.changed.connect(self._explain)
        self.export_button.changed.connect(self._open_export)
        self.play_every_frame.changed.connect(self._on_play)
        self._player.ended.connect(self._on_played)
        self.screen.changed.connect(self._on_screen)
        self.screen.wipe.target_changed.connect(self._on_screen)

    def _lay_out(self, usual: list[Widget], rare: list[Widget]) -> None:
        actions = row(self.explain_button, self.export_button)
        super()._lay_out(
            [
                *usual,
                self.weights.row,
                labelled(self.strength),
                self.run_button,
                self.compare,
                actions,
            ],
            [*rare, labelled(self.device), self.play_every_frame],
        )
        self._show_device(self.device.value)

    @property
    def result(self) -> Image | None:
        """The layer that running again updates. Its duplicates keep their settings."""
        source = self.layer.value
        made = (each for each in self.viewer.layers if self._is_result(each))
        return next(
            (each for each in made if source and is_made_from(each, source)), None
        )

    def recipe(self) -> Recipe:
        return self.kind(
            strength=self.strength.value,
            device=self.device.value,
            weights=self.weights.value,
        )

    def run(self) -> None:
        """Add the result, or bring it up to date with its source and the settings."""
        self._apply(reread=True)

    def _fill(self, recipe: Recipe) -> None:
        """Set the controls to a layer's recipe."""
        self.weights.show(recipe.weights)
        self.strength.value = recipe.strength
        if recipe.device in self.device.choices:
            self.device.value = recipe.device

    def _apply(self, reread: bool) -> None:
        source, result = self.layer.value, self.result
        if source is None:
            return
        self.status.value = ""
        try:
            self._shown_recipe = recipe = self.recipe()
            if result is None:
                self.viewer.add_layer(restored_layer(source, recipe))
            else:
                update_layer(result, source, recipe, reread=reread)
                if not result.visible:
                    result.visible = True
        except UnmurkError as error:
            self.show_error(UnmurkError(f"{source.name}: {error}"))
        self._uncover()

    def _uncover(self) -> None:
        """Hide any explanations, which lie on top of the result."""
        for layer in filter(is_explanation, self.viewer.layers):
            layer.visible = False
        if self.status.value == self.explanation:
            self.status.value = ""

    def _bring_up_result(self) -> None:
        if self.result is None or not self.result.visible:
            self.run()
        self._uncover()

    def _source_stack(self) -> Stack:
        """Return the stack last used for the layer, which knows its white and shots."""
        result = self.result
        stack = levels_of(result or self.layer.value)[0]
        if result and isinstance(stack, RestoredStack):
            return stack.source
        if not (self._source and is_same_array(self._source, stack)):
            self._source = stack
        return self._source

    def _is_result(self, layer: Any) -> bool:
        return isinstance(layer, Image) and type(recipe_of(layer)) is self.kind

    def _accepts(self, layer: Any) -> bool:
        return super()._accepts(layer) and not self._is_result(layer)

    def _on_setting(self) -> None:
        self._show_device(self.device.value)
        if self.result is not None and not self._is_filling:
            self._apply(reread=False)

    def _on_weights(self) -> None:
        self._on_setting()

    def _on_active(self) -> None:
        active = self.viewer.layers.selection.active
        if self._is_result(active):
            for source in self.layer.choices:
                if is_made_from(active, source):
                    self.layer.value = source
        # Another widget's result is a source only for those who ask for it.
        elif not (isinstance(active, Image) and recipe_of(active)):
            super()._on_active()

    def _on_layer(self) -> None:
        source, result, self._source = self.layer.value, self.result, None
        for control in (self.run_button, self.compare, self.explain_button):
            control.enabled = source is not None
        is_stack = source is not None and source.ndim > 2
        self.export_button.enabled = self.play_every_frame.enabled = is_stack
        if source is None or self.status.value == _NO_LAYER:
            self.status.value = "" if source else _NO_LAYER
        recipe = result and recipe_of(result)
        if recipe and recipe is not self._shown_recipe:
            self._shown_recipe, self._is_filling = recipe, True
            self._fill(recipe)
            self._is_filling = False
        self._on_screen()

    def _on_screen(self) -> None:
        shown = live(self.result)
        with self.compare.changed.blocked():
            self.compare.value = shown is not None and self.screen.wipe.target is shown
        failure = shown.failure if shown else None
        if failure or self.status.value == self._failure:
            self.status.value = failure or ""
        self._failure = failure

    def _on_compare(self, is_on: bool) -> None:
        if is_on:
            self._bring_up_result()
        self.screen.wipe.follow(live(self.result) if is_on else None)
        self._on_screen()

    def _on_play(self, is_on: bool) -> None:
        if is_on:
            self._player.start(self.layer.value)
        else:
            self._player.stop()

    def _on_played(self) -> None:
        self.play_every_frame.value = False

    def _open_export(self) -> None:
        self._bring_up_result()
        self.viewer.layers.selection.active = self.result
        dock, _ = self.viewer.window.add_plugin_dock_widget(
            PLUGIN, "Export video", tabify=True
        )
        dock.show()
        dock.raise_()

    def _explain(self) -> None:
        source = self.layer.value
        place = place_in_view(source, self.viewer)
        self.status.value = "Explaining this picture…"
        self.in_background(
            partial(explain, self._source_stack(), place, self.recipe()),
            partial(self._add_parts, source, place),
        )

    def _add_parts(self, source: Image, place: Place, parts: list[Part]) -> None:
        self.status.value = ""
        if source not in self.viewer.layers:
            return
        self.screen.wipe.follow(None)
        for layer in list(filter(is_explanation, self.viewer.layers)):
            self.viewer.layers.remove(layer)

        # One at a time, as napari takes a while over each.
        def add(index: int) -> None:
            if self.is_closed or source not in self.viewer.layers:
                return
            layer = self.viewer.add_layer(part_layer(parts[index], source, place))
            if index == len(parts) - 1:
                self.status.value = self.explanation
            else:
                layer.visible = False
                QTimer.singleShot(10, partial(add, index + 1))

        add(0)

    def _close(self) -> None:
        super()._close()
        self._player.stop()
        self.screen.changed.disconnect(self._on_screen)
        self.screen.wipe.target_changed.disconnect(self._on_screen)
        if self.compare.value:
            self.screen.wipe.follow(None)
