"""Finding pictures, and pairs of pictures, in folders."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from unmurk.errors import UnmurkError, UnmurkWarning
from unmurk.media.suffixes import is_still
from unmurk.tasks import Task
from unmurk.training.matching import Member, find_matches, listed, match
from unmurk.training.matching import PathPair as PathPair
from unmurk.training.pair_words import (
    DEGRADED_WORDS,
    Side,
    Words,
    folded,
    label_of,
    side_of,
    task_of,
    words_of,
)

DEGRADED_NAMES = DEGRADED_WORDS

# Archivers and file servers keep thumbnails and resource forks in these.
_SYSTEM_FOLDERS = {"__macosx", "@eadir", "$recycle.bin", "#recycle"}
_FILLERS = {"data", "set"} | {
    noun + ending
    for noun in ("image", "img", "picture", "pic", "photo", "frame")
    for ending in ("", "s")
}


def pictures_in(folder: Path) -> list[Path]:
    """Return the pictures in and below a folder, less hidden ones, in name order."""
    return sorted(path for each in _read(folder).walk() for path in each.pictures)


def paired_sets(root: Path) -> dict[Path, list[PathPair]]:
    """Return the (degraded, clean) pairs of each paired folder in or below `root`.

    An input with no target, or with a choice of them, is an error. Spare targets, and
    folders of inputs that have no targets at all, are left out with a warning.
    """
    search = _Search()
    search.visit(_read(root))
    if search.sets and search.left_out:
        message = f"{listed(search.left_out)}: left out, for lack of a partner"
        warnings.warn(message, UnmurkWarning, stacklevel=2)
    return dict(sorted(search.sets.items()))


def task_hint(folder: Path) -> Task | None:
    """Return the task that the names of a folder's pairs imply, if they agree."""
    search = _Search()
    search.visit(_read(folder))
    tasks = {
        _task_of_pair(pair, home)
        for home, pairs in search.sets.items()
        for pair in pairs
    }
    return tasks.pop() if len(tasks) == 1 else None


def _task_of_pair(pair: PathPair, home: Path) -> Task | None:
    halves = [path.relative_to(home).with_suffix("").parts[0] for path in pair]
    names = [*halves, *(path.stem for path in pair)]
    return next(filter(None, (task_of(label_of(name)) for name in names)), None)


@dataclass(eq=False)
class _Folder:
    path: Path
    pictures: list[Path] = field(default_factory=list)
    #: Only those with pictures somewhere in them.
    children: list["_Folder"] = field(default_factory=list)

    @property
    def label(self) -> str:
        return label_of(self.path.name)

    @property
    def qualifier(self) -> Words:
        """What else its name says: "train" of `train_hazy_images`."""
        words = words_of(self.path.name)
        return tuple(w for w in words if not side_of(w) and w not in _FILLERS)

    def walk(self) -> Iterator["_Folder"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def members(self, side: Side) -> list[Member]:
        depth = len(self.path.parts)
        return [
            Member(path, side, each.path.parts[depth:])
            for each in self.walk()
            for path in each.pictures
        ]


def _read(path: Path, above: tuple[Path, ...] = ()) -> _Folder:
    """List a folder. Links are followed, unless they lead back up."""
    folder = _Folder(path)
    try:
        if not path.is_dir() or path.resolve() in above:
            return folder
        above = *above, path.resolve()
        for entry in sorted(path.iterdir()):
            if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_FOLDERS:
                continue
            if entry.is_dir():
                child = _read(entry, above)
                if child.pictures or child.children:
                    folder.children.append(child)
            elif is_still(entry):
                folder.pictures.append(entry)
    except OSError as error:
        raise UnmurkError(
            f"{path}: can't read this folder ({error.strerror})"
        ) from error
    return folder


@dataclass
class _Search:
    sets: dict[Path, list[PathPair]] = field(default_factory=dict)
    left_out: list[Path] = field(default_factory=list)

    def visit(self, folder: _Folder) -> None:
        halves = _halves(folder)
        for degraded, clean in halves:
            inputs, targets = degraded.members("degraded"), clean.members("clean")
            self._add(folder.path, inputs, targets, clean.path)
        used = {half.path for pair in halves for half in pair}
        if folder.path not in used and (loose := _loose_halves(folder)):
            self._add(folder.path, *loose, folder.path)
        for child in folder.children:
            if child.path not in used:
                known = len(self.sets)
                self.visit(child)
                if side_of(child.label) == "degraded" and len(self.sets) == known:
                    self.left_out.append(child.path)

    def _add(
        self, home: Path, inputs: list[Member], targets: list[Member], where: Path
    ) -> None:
        pairs = match(inputs, targets, where)
        self.sets.setdefault(home, []).extend(pairs)
        used = {target for _, target in pairs}
        self.left_out += [each.path for each in targets if each.path not in used]


def _halves(folder: _Folder) -> list[tuple[_Folder, _Folder]]:
    """Return the subfolders that hold inputs, each with the one of its targets."""
    clean = _candidates(folder, "clean")
    degraded = [
        each
        for each in _candidates(folder, "degraded")
        if clean and (_mirrors(each, clean) or not _holds_pairs(each))
    ]
    groups: defaultdict[Words, tuple[list[_Folder], list[_Folder]]]
    groups = defaultdict(lambda: ([], []))
    for side, folders in enumerate([degraded, clean]):
        for each in folders:
            groups[() if each.path == folder.path else each.qualifier][side].append(
                each
            )
    matched = [group for group in groups.values() if all(group)]
    # `hazy_train` goes with a plain `GT`, but "rain forest" not with "high alps".
    if not matched and degraded and clean and () in groups:
        matched = [(degraded, clean)]
    for inputs, targets in matched:
        if len(inputs) + len(targets) > 2:
            names = ", ".join(each.path.name for each in inputs + targets)
            raise UnmurkError(
                f"{folder.path}: can't tell which two of {names} are the pair"
            )
    return [(inputs[0], targets[0]) for inputs, targets in matched]


def _candidates(folder: _Folder, side: Side) -> list[_Folder]:
    """Return the subfolders named for a side, or else those whose pictures all are."""
    named = [each for each in folder.children if side_of(each.label) == side]
    unnamed = [each for each in folder.children if not each.label]
    return named or [
        each
        for each in (_Folder(folder.path, folder.pictures), *unnamed)
        if each.pictures
        and all(side_of(label_of(path.stem)) == side for path in each.pictures)
    ]


def _mirrors(degraded: _Folder, clean: list[_Folder]) -> bool:
    def names(folder: _Folder) -> set[str]:
        return {
            folded("/".join([*each.below, each.path.stem]))
            for each in folder.members("clean")
        }

    return any(names(degraded) & names(each) for each in clean)


def _holds_pairs(folder: _Folder) -> bool:
    """Tell `haze/`, with pairs somewhere inside, from a folder of hazy pictures."""
    # Below `hazy/`, "low" and "high" say how thick the haze is.
    degrees = {"high", "normal"} if task_of(folder.label) != "low-light" else set()
    for each in folder.walk():
        labels = {child.label for child in each.children}
        labels |= {label_of(path.stem) for path in each.pictures}
        sides = {side_of(label) for label in labels - degrees}
        if sides >= {"degraded", "clean"} and (_halves(each) or _loose_halves(each)):
            return True
    return False


def _loose_halves(folder: _Folder) -> tuple[list[Member], list[Member]] | None:
    """Return the inputs and the targets, if they lie together in this folder."""
    sides: defaultdict[Side | None, list[Path]] = defaultdict(list)
    for path in folder.pictures:
        sides[side_of(label_of(path.stem))].append(path)
    degraded, clean, plain = sides["degraded"], sides["clean"], sides[None]
    # Among holiday photographs, `low_tide` and `high_tide` are no pair.
    if len(plain) > 2 * (len(degraded) + len(clean)):
        return None
    inputs = [Member(path, "degraded") for path in degraded or plain]
    targets = [Member(path, "clean") for path in clean or plain]
    is_plainly_paired = inputs and targets and not plain
    if is_plainly_paired or find_matches(inputs, targets):
        return inputs, targets
    return None
