"""Checks on settings, which every front shares. They need no heavy import."""

from collections.abc import Collection
from numbers import Real

from unmurk.errors import UnmurkError

MAX_STRENGTH = 2.0
# For how long a live source that breaks off is tried again.
RECONNECT_SECONDS = 30.0


def check_strength(strength: float) -> float:
    if not (isinstance(strength, Real) and 0 <= float(strength) <= MAX_STRENGTH):
        raise UnmurkError(
            f"strength must be from 0 to {MAX_STRENGTH:g}, not {strength!r}"
        )
    return float(strength)


def check_live_times(reconnect: float, duration: float | None) -> None:
    if not (isinstance(reconnect, Real) and float(reconnect) >= 0):
        raise UnmurkError(f"reconnect must be 0 or more seconds, not {reconnect!r}")
    if not (duration is None or (isinstance(duration, Real) and float(duration) > 0)):
        raise UnmurkError(f"duration must be above 0 seconds, not {duration!r}")


def check_choice(setting: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise UnmurkError(f"unknown {setting} {value!r}: use {', '.join(choices)}")
