"""What a data folder holds: clean photographs, and pairs for which task."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from unmurk.engine.detection import detect
from unmurk.errors import UnmurkError
from unmurk.media.stills import read_still
from unmurk.tasks import TASKS, Task
from unmurk.training.folders import PathPair, paired_sets, pictures_in, task_hint
from unmurk.training.matching import listed
from unmurk.training.pair_words import label_of, side_of
from unmurk.training.twins import find_twins

# All pictures are held in memory, at about 1.4 MB each.
MOST_PICTURES = 10_000
_IF_CLEAN = "If they are clean, put them in a folder named clean"


class PairedFiles(NamedTuple):
    name: str
    task: Task
    pairs: list[PathPair]


@dataclass(frozen=True)
class Contents:
    root: Path
    photos: list[Path]
    sets: list[PairedFiles]

    @classmethod
    def of(cls, root: Path, given: Task | None = None) -> "Contents":
        """List a folder. `given` is the task of pairs that lie in no task's folder.

        Photographs are those in `clean/`, or all pictures where there are no pairs.
        """
        if not root.is_dir():
            raise UnmurkError(f"{root}: not a folder")
        found = paired_sets(root)
        in_pairs = {path for pairs in found.values() for pair in pairs for path in pair}
        if found or (root / "clean").is_dir():
            photos = pictures_in(root / "clean")
            photos = photos if in_pairs.isdisjoint(photos) else []
        else:
            photos = _only_photographs(root)
        if not found:
            _refuse_unnamed_pairs(root)
        count = len(photos) + 2 * sum(map(len, found.values()))
        if count > MOST_PICTURES:
            raise UnmurkError(
                f"{root}: {count} pictures, and at most {MOST_PICTURES} can be learnt"
            )

        grouped: defaultdict[tuple[str, Task], list[PathPair]] = defaultdict(list)
        for folder, pairs in found.items():
            task = _task(root, folder, pairs, given)
            # Folders of one scene each could hold nothing out, so they make one set.
            name = _name(root, folder) if len(pairs) > 1 else f"{task} pairs"
            grouped[name, task] += pairs
        names = Counter(name for name, _ in grouped)
        sets = [
            PairedFiles(name if names[name] == 1 else f"{task}/{name}", task, pairs)
            for (name, task), pairs in grouped.items()
        ]
        return cls(root, photos, sets)

    def model_needed(self, task: str | None) -> str:
        """Choose the pyramid network, unless the task or the pairs are not haze."""
        return "pyramid" if task in (None, "haze") and self._has_haze else "drm-ir"

    def check_teaches(self, model: str) -> None:
        if model == "pyramid" and not self._has_haze:
            raise UnmurkError(
                f"{self.root}: these are {self.sets[0].task} pairs, "
                "and the pyramid network clears only haze: use --model drm-ir"
            )

    @property
    def _has_haze(self) -> bool:
        """Clean photographs count, since haze is added to them."""
        tasks = {each.task for each in self.sets}
        return bool(self.photos) or not tasks or "haze" in tasks


def _only_photographs(root: Path) -> list[Path]:
    photos = pictures_in(root)
    if not photos:
        raise UnmurkError(f"{root}: no pictures in this folder")
    # Taken for clean, these would teach the model to leave their weather in.
    for folder in sorted({path.parent.resolve() for path in photos}):
        if _says_degraded(folder.name):
            raise UnmurkError(
                f"{folder}: no folder of targets goes with these pictures. {_IF_CLEAN}"
            )
    inputs = [path for path in photos if _says_degraded(path.stem)]
    if 2 * len(inputs) > len(photos) and not _is_named_clean(root):
        raise UnmurkError(f"{listed(inputs)}: no targets go with these. {_IF_CLEAN}")
    return photos


def _refuse_unnamed_pairs(root: Path) -> None:
    pictures = pictures_in(root)
    if _is_named_clean(root) or pictures == pictures_in(root / "clean"):
        return
    if twins := find_twins(pictures):
        raise UnmurkError(
            f"{listed(twins)} look like a pair, but no name says which is the target: "
            f"put the halves in folders named input and target. {_IF_CLEAN}"
        )


def _says_degraded(name: str) -> bool:
    return side_of(label_of(name)) == "degraded"


def _is_named_clean(folder: Path) -> bool:
    return folder.resolve().name.lower() == "clean"


def _name(root: Path, folder: Path) -> str:
    parts = [part for part in folder.relative_to(root).parts if part not in TASKS]
    name = "/".join(parts) or folder.resolve().name
    return f"{name} pairs" if name == "clean" else name


def _task(root: Path, folder: Path, pairs: list[PathPair], given: Task | None) -> Task:
    top = folder.relative_to(root).parts[:1]
    named = next((task for task in TASKS if (task,) == top), None)
    if task := named or given or task_hint(folder):
        return task
    some = pairs[:: len(pairs) // 8 + 1]
    verdicts = Counter(detect(read_still(degraded).pixels) for degraded, _ in some)
    verdict, votes = verdicts.most_common(1)[0]
    if verdict == "clean" or 2 * votes <= len(some):
        raise UnmurkError(f"{folder}: can't tell what these pairs show; give --task")
    return verdict
