"""The degradations that DRM-IR knows."""

from typing import Literal, get_args

Task = Literal["haze", "rain", "low-light"]
Condition = Literal["haze", "rain", "low-light", "clean"]

TASKS: tuple[Task, ...] = get_args(Task)
CONDITIONS: tuple[Condition, ...] = get_args(Condition)
