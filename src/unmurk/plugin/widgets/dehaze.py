"""The Dehaze widget."""

from typing import Any

from unmurk.plugin.recipes import Dehaze
from unmurk.plugin.widgets.treatment import TreatmentPanel


class DehazeWidget(TreatmentPanel):
    kind = Dehaze
    explanation = (
        "K is the gain on detail, bright where the haze was thick. The hidden Taylor "
        "terms, coarse to fine, add up to the result."
    )

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(
            napari_viewer,
            run_tip="Add a layer that is dehazed as you view it, or update it.",
            explain_tip="Add this picture's Taylor terms, and their attention map K.",
        )
        self._lay_out([], [])
