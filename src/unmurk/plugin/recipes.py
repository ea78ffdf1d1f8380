"""The settings of a restored layer, named as in the Python functions."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

from unmurk.settings import check_choice, check_strength
from unmurk.tasks import TASKS


@dataclass(frozen=True, kw_only=True)
class Recipe:
    #: The function, and the command, that these are the settings of.
    method: ClassVar[str]
    #: What the result is called, after its source's name.
    participle: ClassVar[str]

    strength: float = 1.0
    device: str = "auto"
    weights: Any = None

    def __post_init__(self) -> None:
        check_strength(self.strength)

    @property
    def weights_time(self) -> int | None:
        """When the user's weights were last written, if there are any."""
        try:
            return (
                None if self.weights is None else Path(self.weights).stat().st_mtime_ns
            )
        except OSError:
            # Restoring will name the cause.
            return None

    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def record(self) -> dict[str, Any]:
        """Return the settings as plain values, for a layer's metadata."""
        settings = {name: _plain(value) for name, value in self.settings().items()}
        return {"method": self.method, **settings}


@dataclass(frozen=True, kw_only=True)
class Dehaze(Recipe):
    method = "dehaze"
    participle = "dehazed"


@dataclass(frozen=True, kw_only=True)
class Restore(Recipe):
    method = "restore"
    participle = "restored"

    task: str = "auto"
    reference: Any = None
    steps: int | None = None
    frames: str = "keyframes"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("task", self.task, ["auto", *TASKS])
        check_choice("frames setting", self.frames, ["keyframes", "all"])


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple | list):
        return [_plain(each) for each in value]
    is_array = hasattr(value, "dtype")
    return f"array of shape {value.shape}" if is_array else str(value)
