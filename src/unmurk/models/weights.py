"""Weights files: safetensors that carry their own configuration, and no pickle."""

import json
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from unmurk.errors import UnmurkError
from unmurk.media.output import check_input, complete_file

# 2 and 3 added settings to DRM-IR. Without them, a file means what it did.
FORMAT_VERSION = 3
SHIPPED = Path(__file__).with_name("trained")


class Model(nn.Module):
    """A network that a frozen dataclass of settings describes in full."""

    name: ClassVar[str]
    config_type: ClassVar[type[Any]]

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config


M = TypeVar("M", bound=Model)


def shipped_weights(kind: type[Model]) -> Path:
    return SHIPPED / f"{kind.name}.safetensors"


def save_model(model: Model, path: Path, *, overwrite: bool = False) -> None:
    """Write a model in half precision, which loses nothing that shows."""
    tensors = {
        key: (value.half() if value.is_floating_point() else value).cpu().contiguous()
        for key, value in model.state_dict().items()
    }
    description = {
        "format": FORMAT_VERSION,
        "model": model.name,
        "config": asdict(model.config),
        "checksum": checksum_of(tensors),
    }
    with complete_file(path, overwrite=overwrite) as partial:
        partial.write_bytes(save(tensors, {"unmurk": json.dumps(description)}))


def load_model(kind: type[M], path: Path | None = None) -> M:
    """Read a model of this kind onto the CPU: by default the one that ships."""
    path = check_input(path or shipped_weights(kind))
    if path.suffix == ".resume":
        raise UnmurkError(
            f"{path}: a checkpoint of unfinished training, not weights; "
            "run the same train command again to finish it"
        )
    try:
        with safe_open(path, "pt") as file:
            description = json.loads((file.metadata() or {}).get("unmurk", "null"))
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        _check_description(description, kind, path)
        settings = {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in description["config"].items()
        }
        # On the meta device no configuration can claim more memory than its file.
        with torch.device("meta"):
            model = kind(kind.config_type(**settings))
        model.load_state_dict(tensors, assign=True)
        if description["checksum"] != checksum_of(tensors):
            raise ValueError("its checksum is wrong")
    except (SafetensorError, ValueError, LookupError, TypeError, RuntimeError) as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise UnmurkError(f"{path}: damaged weights file ({cause})") from error
    return model.float().eval()


def checksum_of(tensors: dict[str, Tensor]) -> int:
    """Safetensors notices a file cut short, but not one with changed bytes."""
    return zlib.crc32(
        b"".join(tensors[key].cpu().numpy().tobytes() for key in sorted(tensors))
    )


def _check_description(description: Any, kind: type[Model], path: Path) -> None:
    if description is None:
        raise UnmurkError(f"{path}: these weights were not made by unmurk")
    if description["format"] > FORMAT_VERSION:
        raise UnmurkError(f"{path}: these weights need a newer release of unmurk")
    if description["model"] != kind.name:
        raise UnmurkError(
            f"{path}: these are {description['model']} weights, "
            f"and {kind.name} weights are needed"
        )
