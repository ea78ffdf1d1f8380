"""Recipes: which model to train, in what size, and through which stages."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from unmurk.errors import UnmurkError
from unmurk.media.output import check_input
from unmurk.models.classifier import Classifier
from unmurk.models.drmir.estimator import Estimator
from unmurk.models.drmir.network import Drmir
from unmurk.models.pyramid import PyramidNet
from unmurk.models.weights import Model
from unmurk.training.schedule import Schedule

MODELS: dict[str, type[Model]] = {
    kind.name: kind for kind in (PyramidNet, Estimator, Drmir, Classifier)
}
# Each model's stages, in order, with schedules that take a few minutes on a CPU.
FINE_TUNING = {
    "pyramid": {"pyramid": Schedule(4000, 2e-4)},
    "estimator": {"estimator": Schedule(1500, 1e-4)},
    "drm-ir": {
        "estimator": Schedule(1000, 1e-4),
        "unfolding": Schedule(500, 1e-4, batch=6, uses=4),
    },
    "classifier": {"classifier": Schedule(2000, 5e-4, batch=32, uses=12)},
}
# Stages that a recipe may add at the end.
_OPTIONAL = {"pyramid": ["footage"]}
_RANGES: dict[str, tuple[str, Callable[[float], bool]]] = {
    "steps": ("a whole number above 0", lambda n: _are_counts((n,))),
    "learning_rate": ("between 0 and 1", lambda rate: 0 < rate < 1),
    "batch": ("a whole number from 1 to 1024", lambda n: _are_counts((n, 1025 - n))),
    "uses": ("a whole number above 0", lambda n: _are_counts((n,))),
    "seed": ("a whole number from 0 up", lambda n: _are_counts((n + 1,))),
    "falling": ("above 0 and at most 1", lambda share: 0 < share <= 1),
    "kept": ("at least 0 and below 1", lambda share: 0 <= share < 1),
}


@dataclass(frozen=True)
class Recipe:
    """`config` holds the settings in which a model made from scratch differs."""

    model: str
    stages: dict[str, Schedule]
    config: dict[str, Any] = field(default_factory=dict)


def read_recipe(path: Path) -> Recipe:
    """Read a TOML file with a `model`, its `[config]` and a table for each stage."""
    try:
        tables = tomllib.loads(check_input(path).read_text("utf-8-sig"))
        model, config = tables.pop("model", None), tables.pop("config", {})
        if model not in MODELS:
            raise ValueError(f"model must be one of {', '.join(MODELS)}")
        stages = _stages(model, tables)
        return Recipe(
            model,
            {stage: _schedule(stage, tables[stage]) for stage in stages},
            _settings(MODELS[model].config_type, config),
        )
    except (ValueError, TypeError, AttributeError) as error:
        raise UnmurkError(f"{path}: not a usable recipe ({error})") from error


def _stages(model: str, tables: dict[str, Any]) -> list[str]:
    needed, optional = list(FINE_TUNING[model]), _OPTIONAL.get(model, [])
    known = needed + optional
    for name, table in tables.items():
        if name not in known or not isinstance(table, dict):
            listed = ", ".join(f"[{each}]" for each in ["config", *known])
            raise ValueError(f"{name} is not one of the tables {listed}")
    for name in needed:
        if name not in tables:
            raise ValueError(f"a {model} recipe needs [{name}]")
    return [name for name in known if name in tables]


def _schedule(stage: str, table: dict[str, Any]) -> Schedule:
    for key, value in table.items():
        if key not in _RANGES:
            raise ValueError(f"[{stage}] can't have {key}: use {', '.join(_RANGES)}")
        if type(value) not in (int, float):
            raise ValueError(f"[{stage}] {key} must be a number, not {value!r}")
        allowed, fits = _RANGES[key]
        if not fits(value):
            raise ValueError(f"[{stage}] {key} must be {allowed}, not {value}")
    if not {"steps", "learning_rate"} <= set(table):
        raise ValueError(f"[{stage}] needs steps and learning_rate")
    return Schedule(**table)


def _settings(config_type: type[Any], table: dict[str, Any]) -> dict[str, Any]:
    defaults = {each.name: each.default for each in fields(config_type)}
    settings = {k: tuple(v) if isinstance(v, list) else v for k, v in table.items()}
    for key, value in settings.items():
        if key not in defaults or not _can_replace(value, defaults[key]):
            raise ValueError(f"[config] can't have {key} = {table[key]}")
    return settings


def _can_replace(value: Any, default: Any) -> bool:
    """Only a setting that is empty or 0 by default may be so."""
    if type(value) is not type(default):
        return False
    if type(value) is tuple:
        return _are_counts(value) and bool(value or not default)
    return type(value) is not int or value >= min(default, 1)


def _are_counts(values: tuple[Any, ...]) -> bool:
    return all(type(value) is int and value > 0 for value in values)
