"""Matching each degraded picture to its target, by their names."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from unmurk.errors import UnmurkError
from unmurk.training.pair_words import Side, Words, folded, side_of, words_of

PathPair = tuple[Path, Path]

_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "eval"}
_NAMED_IN_A_MESSAGE = 4


@dataclass(frozen=True, eq=False)
class Member:
    """A picture in one half of a paired folder."""

    path: Path
    side: Side
    #: The folders between the half and the picture.
    below: tuple[str, ...] = ()

    @cached_property
    def place(self) -> tuple[str, ...]:
        names = (words_of(name) for name in self.below)
        return tuple(
            _key([word for word in words if side_of(word) != self.side] or words)
            for words in names
        )

    @cached_property
    def readings(self) -> list[Words]:
        """Its name, whole and without a word that only says which half it is in."""
        words = words_of(self.path.stem)
        labels = [at for at, word in enumerate(words) if side_of(word) == self.side]
        return [words, *(words[:at] + words[at + 1 :] for at in labels)]


Keys = Callable[[Member], Iterable[str]]
Matches = dict[Member, list[Member]]


def find_matches(inputs: list[Member], targets: list[Member]) -> Matches:
    """Return the possible targets of each input that has any."""
    matches: Matches = {}
    for keys in (_name, _unlabelled, _unpadded):
        # With `low_tide` missing, its input must not take `high_tide` from another.
        taken = {target for found in matches.values() for target in found}
        matches |= _look_up(
            [each for each in inputs if each not in matches],
            keys,
            [each for each in targets if each not in taken],
            keys,
        )
    # Where some names match whole, `IMG_1_2` is no variant of `IMG_1`, but a stray.
    matches = matches or _variants(inputs, targets)
    # A subfolder that is named after a target may hold the variants of that scene.
    places = {target.place for target in targets}
    nested = [each for each in inputs if each.place not in places]
    by_folder = _look_up(nested, _subfolder, targets, _unlabelled)
    return _widened(matches, by_folder) if matches else by_folder


def match(inputs: list[Member], targets: list[Member], where: Path) -> list[PathPair]:
    """Pair every input, or name the files that stand in the way."""
    matches = find_matches(inputs, targets)
    if missing := [each.path for each in inputs if each not in matches]:
        raise UnmurkError(f"{listed(missing)}: no target of that name in {where}")
    users: defaultdict[Member, list[Member]] = defaultdict(list)
    for each, found in matches.items():
        if len(found) > 1:
            names = listed([target.path for target in found])
            raise UnmurkError(f"{each.path}: {names} could each be its target")
        users[found[0]].append(each)
    for target, sharers in users.items():
        _check_sharing(target, sharers)
    return [(each.path, matches[each][0].path) for each in inputs]


def listed(paths: Sequence[Path]) -> str:
    names = [str(path) for path in paths[:_NAMED_IN_A_MESSAGE]]
    if len(paths) > len(names):
        names.append(f"{len(paths) - len(names)} more")
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _check_sharing(target: Member, inputs: list[Member]) -> None:
    """Variants of a scene share a target. Namesakes may be different scenes."""
    seen: dict[tuple[str, ...], Member] = {}
    for each in inputs:
        place = [name for name in each.place if name not in _SPLITS]
        twin = seen.setdefault((*place, folded(each.path.stem)), each)
        if twin is not each:
            names = listed([twin.path, each.path])
            raise UnmurkError(f"{target.path}: {names} could each be its input")


def _variants(inputs: list[Member], targets: list[Member]) -> Matches:
    """Match `0001_0.8_0.2` to `0001`: the scene comes first, then how it was made."""
    by_start = _look_up(inputs, _starts, targets, _unlabelled)
    by_end = _look_up(inputs, _ends, targets, _unlabelled)
    # If the ends name more scenes than the starts, the scene may well come last.
    if len(by_end) == len(inputs) and _scenes(by_end) > _scenes(by_start):
        return _widened(by_start, by_end)
    return by_start


def _widened(matches: Matches, rivals: Matches) -> Matches:
    return {
        each: list(dict.fromkeys(found + rivals.get(each, [])))
        for each, found in matches.items()
    }


def _scenes(matches: Matches) -> int:
    return len({target for found in matches.values() for target in found})


def _look_up(
    inputs: list[Member], input_keys: Keys, targets: list[Member], target_keys: Keys
) -> Matches:
    """Look in the input's own subfolder, or if the targets have none such, above it."""
    if not inputs:
        return {}
    index: defaultdict[tuple[str, ...], list[Member]] = defaultdict(list)
    for target in targets:
        for key in set(target_keys(target)):
            index[(*target.place, key)].append(target)
    places = {target.place for target in targets}
    matches: Matches = {}
    for each in inputs:
        place = each.place
        while place and place not in places:
            place = place[:-1]
        keys = input_keys(each)
        found = [target for key in keys for target in index.get((*place, key), [])]
        if found:
            matches[each] = list(dict.fromkeys(found))
    return matches


def _key(words: Iterable[str]) -> str:
    """Join words so that `MyLake` is `mylake`, but `1_23` is not `12_3`."""
    return "".join(f"/{word}/" if word[0].isdecimal() else word for word in words)


def _name(member: Member) -> list[str]:
    return [folded(member.path.stem)]


def _unlabelled(member: Member) -> list[str]:
    return [_key(words) for words in member.readings]


def _unpadded(member: Member) -> list[str]:
    return [
        _key(str(int(word)) if word.isdecimal() else word for word in words)
        for words in member.readings
    ]


def _subfolder(member: Member) -> Iterable[str]:
    return member.place[-1:]


def _starts(member: Member) -> list[str]:
    return [_key(w[:cut]) for w in member.readings for cut in range(1, len(w))]


def _ends(member: Member) -> list[str]:
    return [_key(w[cut:]) for w in member.readings for cut in range(1, len(w))]
