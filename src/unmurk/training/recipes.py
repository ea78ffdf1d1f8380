"""Recipes: which model to train, in what size, and through which stages."""

import tomllib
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
_LARGEST_BATCH = 1024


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
        if set(tables) != set(FINE_TUNING[model]):
            stages = ", ".join(f"[{stage}]" for stage in FINE_TUNING[model])
            raise ValueError(f"a {model} recipe has model, [config], {stages}")
        return Recipe(
            model,
            {stage: _schedule(stage, tables[stage]) for stage in FINE_TUNING[model]},
            _settings(MODELS[model].config_type, config),
        )
    except (ValueError, TypeError, AttributeError) as error:
        raise UnmurkError(f"{path}: not a usable recipe ({error})") from error


def _schedule(stage: str, table: dict[str, Any]) -> Schedule:
    keys = [each.name for each in fields(Schedule)]
    for key, value in table.items():
        if key not in keys:
            raise ValueError(f"[{stage}] can't have {key}: use {', '.join(keys)}")
        if type(value) not in (int, float):
            raise ValueError(f"[{stage}] {key} must be a number, not {value!r}")
    if not {"steps", "learning_rate"} <= set(table):
        raise ValueError(f"[{stage}] needs steps and learning_rate")
    schedule = Schedule(**table)
    counts = schedule.steps, schedule.batch, schedule.uses, schedule.seed + 1
    if not (_are_counts(counts) and 0 < schedule.learning_rate < 1):
        raise ValueError(
            f"[{stage}] needs whole numbers above 0, and a learning_rate from 0 to 1"
        )
    if schedule.batch > _LARGEST_BATCH:
        raise ValueError(f"[{stage}] can have a batch of at most {_LARGEST_BATCH}")
    return schedule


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
