"""Finding pictures, and pairs of pictures, in folders."""

from collections import defaultdict
from pathlib import Path

from unmurk.errors import UnmurkError
from unmurk.media.suffixes import STILL_SUFFIXES

DEGRADED_NAMES = {"input", "hazy", "haze", "low", "rain", "rainy"}
_CLEAN_NAMES = {"target", "gt", "clear", "clean", "high", "norain"}

PathPair = tuple[Path, Path]


def pictures_in(folder: Path) -> list[Path]:
    """Return the pictures in and below a folder, less hidden ones, in name order."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in STILL_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def paired_sets(root: Path) -> dict[Path, list[PathPair]]:
    """Return the (degraded, clean) pairs of each paired folder in or below `root`."""
    if not root.is_dir():
        return {}
    children = sorted(
        child
        for child in root.iterdir()
        if child.is_dir() and not child.name.startswith(".")
    )
    degraded, clean = (
        [child for child in children if child.name.lower() in names and _is_flat(child)]
        for names in (DEGRADED_NAMES, _CLEAN_NAMES)
    )
    if not (degraded and clean):
        return {
            folder: pairs
            for child in children
            for folder, pairs in paired_sets(child).items()
        }
    if len(degraded) + len(clean) > 2:
        names = ", ".join(folder.name for folder in degraded + clean)
        raise UnmurkError(f"{root}: can't tell which two of {names} are the pair")
    return {root: _pairs(degraded[0], clean[0])}


def _is_flat(folder: Path) -> bool:
    return any(path.suffix.lower() in STILL_SUFFIXES for path in folder.iterdir())


def _pairs(degraded: Path, clean: Path) -> list[PathPair]:
    targets: defaultdict[str, list[Path]] = defaultdict(list)
    for path in pictures_in(clean):
        targets[path.stem.lower()].append(path)
    pairs = []
    for path in pictures_in(degraded):
        matches = targets[path.stem.lower()]
        if not matches:
            raise UnmurkError(f"{path}: {clean} has no picture of the same name")
        if len(matches) > 1:
            names = " and ".join(str(match) for match in matches)
            raise UnmurkError(f"{path}: both {names} could be its target")
        pairs.append((path, matches[0]))
    return pairs
