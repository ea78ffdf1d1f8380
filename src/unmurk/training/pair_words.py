"""The words with which file and folder names say which half of a pair they are."""

import re
import unicodedata
from typing import Literal

from unmurk.tasks import Task

Side = Literal["degraded", "clean"]
Words = tuple[str, ...]

_DEGRADED: dict[Task | None, str] = {
    None: "input inputs degraded lq before",
    "haze": "haze hazy hazed fog foggy mist misty smoke smoky",
    "rain": "rain rainy",
    "low-light": "low lowlight dark underexposed",
}
_CLEAN: dict[Task | None, str] = {
    None: "target targets gt gts groundtruth groundtruths gtruth truth clear clean "
    "high normal bright hq label labels reference references ref original originals "
    "after",
    "haze": "nohaze nonhazy hazefree nofog fogfree",
    "rain": "norain nonrain rainfree",
    "low-light": "normallight welllit",
}
_MEANINGS: dict[str, tuple[Side, Task | None]] = {
    **{w: ("degraded", task) for task, ws in _DEGRADED.items() for w in ws.split()},
    **{w: ("clean", task) for task, ws in _CLEAN.items() for w in ws.split()},
}
DEGRADED_WORDS = {word for word, (side, _) in _MEANINGS.items() if side == "degraded"}


def folded(name: str) -> str:
    """Return a name without its letter case, in one Unicode form."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold())


def words_of(name: str) -> Words:
    """Split a name into numbers and words. "No_Rain" and the like stay one word."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    words: list[str] = []
    for word in re.findall(r"\d+(?:\.\d+)?|[^\d\s_.()\[\]-]+", folded(spaced)):
        if words and words[-1] + word in _MEANINGS:
            words[-1] += word
        else:
            words.append(word)
    return tuple(words)


def side_of(word: str) -> Side | None:
    return _MEANINGS[word][0] if word in _MEANINGS else None


def task_of(word: str) -> Task | None:
    return _MEANINGS[word][1] if word in _MEANINGS else None


def label_of(name: str) -> str:
    """Return the word that says which half this is, or "" if there is none.

    It comes last, as in `high_street_hazy`, or else first, or else anywhere.
    """
    words = words_of(name)
    return next(filter(side_of, (*words[-1:], *words)), "")
