"""The Restore widget."""

from functools import partial
from typing import Any

from magicgui.widgets import Slider
from napari.layers import Image
from qtpy.QtCore import QTimer

from unmurk.plugin.background import Job
from unmurk.plugin.explanations import is_explanation
from unmurk.plugin.layers import LayerPicture, place_in_view
from unmurk.plugin.recipes import Recipe, Restore
from unmurk.plugin.sources import VideoStack
from unmurk.plugin.stack import Place, Stack
from unmurk.plugin.startup import load_engine
from unmurk.plugin.widgets.controls import compact, labelled, menu
from unmurk.plugin.widgets.treatment import TreatmentPanel
from unmurk.tasks import TASKS, Condition

_STEPS = 6
_DETECTION_DELAY_MS = 200
_LOOKS_CLEAN = (
    "This picture looks clean, so it is left as it is. Choose a task to override."
)


class RestoreWidget(TreatmentPanel):
    kind = Restore
    explanation = (
        "The model takes the picture to be T×B+D. Move the step slider to watch "  # noqa: RUF001
        "it find the clean picture B. T and D are the hidden layers below."
    )

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(
            napari_viewer,
            run_tip="Add a layer that DRM-IR restores as you view it, or update it.",
            explain_tip="Add this picture's T, D and B, with a slider for the steps.",
        )
        #: What the classifier makes of the picture in view.
        self.detected: Condition | None = None
        self._detection: Job[Condition] | None = None
        self._detection_timer = QTimer(self.native)
        self._detection_timer.setSingleShot(True)
        self._detection_timer.setInterval(_DETECTION_DELAY_MS)
        self._pair: tuple[LayerPicture, LayerPicture] | None = None
        self.task = menu(
            "Task",
            self._task_choices,
            "What to remove. Automatic decides by shot and skips clean ones.",
        )
        self.reference = menu(
            "Reference",
            {"Built in": False, "From layers": True},
            "A degraded and a clean picture of one scene, to show the model what to\n"
            "undo. A pair from your own camera and weather suits your footage best.",
        )
        self.degraded = menu(
            "Degraded",
            self._pair_choices,
            "The layer with the pair's degraded picture.",
        )
        self.clean = menu(
            "Clean", self._pair_choices, "The layer with the same scene, clean."
        )
        self.frames = menu(
            "Run on",
            {"Keyframes (fast)": "keyframes", "All frames (slow)": "all"},
            "Keyframes carries DRM-IR's correction to the frames between. All frames\n"
            "also removes noise. Rain always needs all frames.",
        )
        self.steps = compact(
            Slider(
                label="Steps",
                value=_STEPS,
                min=1,
                max=_STEPS,
                tooltip="How often the model refines its result. Fewer are faster.",
            )
        )
        self._pair_rows = [labelled(self.degraded), labelled(self.clean)]
        self._frames_row = labelled(self.frames)

        for control in (self.task, self.frames, self.steps):
            control.changed.connect(self._on_setting)
        for control in (self.reference, self.degraded, self.clean):
            control.changed.connect(self._on_reference)
        self._detection_timer.timeout.connect(self._detect)
        self.viewer.dims.events.current_step.connect(self._detect_soon)
        self._lay_out(
            [
                labelled(self.task),
                labelled(self.reference),
                *self._pair_rows,
                self._frames_row,
                labelled(self.steps),
            ],
            [],
        )
        self._on_reference()

    def recipe(self) -> Restore:
        return Restore(
            task=self.task.value,
            reference=self._pair,
            steps=self.steps.value,
            frames=self.frames.value,
            strength=self.strength.value,
            device=self.device.value,
            weights=self.weights.value,
        )

    def run(self) -> None:
        self._take_pair()
        super().run()

    def _fill(self, recipe: Recipe) -> None:
        super()._fill(recipe)
        assert isinstance(recipe, Restore)
        self.task.value, self.frames.value = recipe.task, recipe.frames
        self._fit_steps()
        self.steps.value = recipe.steps or int(self.steps.max)
        self.reference.value = recipe.reference is not None
        self._pair = recipe.reference

    def _task_choices(self, _menu: object = None) -> list[tuple[str, str]]:
        found = f": {self.detected.replace('-', ' ')}" if self.detected else ""
        tasks = [(task.replace("-", " ").capitalize(), task) for task in TASKS]
        return [(f"Automatic{found}", "auto"), *tasks]

    def _pair_choices(self, _menu: object = None) -> list[tuple[str, Any]]:
        layers = [
            (each.name, each)
            for each in self.viewer.layers
            if isinstance(each, Image) and not is_explanation(each)
        ]
        return [("Choose a layer", None), *layers]

    def _take_pair(self) -> None:
        pair = self.degraded.value, self.clean.value
        if self.reference.value and None not in pair:
            self._pair = LayerPicture(pair[0]), LayerPicture(pair[1])

    def _on_reference(self) -> None:
        for line in self._pair_rows:
            line.visible = self.reference.value
        last, self._pair = self._pair, None
        self._take_pair()
        if last or self._pair:
            self._on_setting()
        if self.reference.value and not self._pair:
            self.status.value = (
                "The built-in pair is used until you choose both layers."
            )

    def _on_layer(self) -> None:
        super()._on_layer()
        source = self.layer.value
        self._frames_row.visible = bool(source) and isinstance(source.data, VideoStack)
        self._detect_soon()

    def _on_weights(self) -> None:
        self._fit_steps()
        super()._on_weights()

    def _fit_steps(self) -> None:
        """Offer as many steps as the chosen model has."""
        config, was_most = self.weights.config, self.steps.value == self.steps.max
        with self.steps.changed.blocked():
            self.steps.max = config.steps if config else _STEPS
            if was_most:
                self.steps.value = self.steps.max

    def _on_setting(self) -> None:
        super()._on_setting()
        self._show_detected(self.detected)

    def _detect_soon(self) -> None:
        if self._detection:
            self._detection.cancel()
        self._detection_timer.start()

    def _detect(self) -> None:
        source = self.layer.value
        if source is None:
            self._show_detected(None)
            return
        place = place_in_view(source, self.viewer)
        self._detection = self.in_background(
            partial(_condition, self._source_stack(), place, self.device.value),
            self._show_detected,
            # Running will report it.
            lambda _error: self._show_detected(None),
        )

    def _show_detected(self, condition: Condition | None) -> None:
        self.detected = condition
        self.task.native.setItemText(0, self._task_choices()[0][0])
        is_left_alone = condition == "clean" and self.task.value == "auto"
        if is_left_alone or self.status.value == _LOOKS_CLEAN:
            self.status.value = _LOOKS_CLEAN if is_left_alone else ""

    def _close(self) -> None:
        super()._close()
        self._detection_timer.stop()
        self.viewer.dims.events.current_step.disconnect(self._detect_soon)


def _condition(source: Stack, place: Place, device: str) -> Condition:
    load_engine()
    from unmurk.plugin.shots import shots_of

    return shots_of(source).condition(source, place, device)
