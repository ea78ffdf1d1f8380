"""What the command shows, and how it ends."""

import logging
import os
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import NoReturn

import typer

from unmurk.errors import UnmurkError, UnmurkWarning
from unmurk.media.address import safe_name

_CONTROL_CHARACTERS = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff]")
# They log harmless remarks, and faults that are reported as errors anyway.
_CHATTY_LOGGERS = ("imagecodecs", "tifffile")
_WHAT_IS_KEPT = "only finished files are kept"


class _Stopped(KeyboardInterrupt):
    """A request to end, which unwinds and cleans up as Ctrl-C does."""


def one_line(text: str) -> str:
    """Spell out the characters in a file's name that would steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)


def without_secrets(text: str) -> str:
    """Make safe each URL of the command line, wherever it was put by mistake."""
    words = (word.partition("=")[2] if word[:2] == "--" else word for word in sys.argv)
    for url in words:
        if safe_name(url) == url or os.path.lexists(url):
            continue
        for quoted in (url, repr(url)[1:-1], str(Path(url))):
            text = text.replace(quoted, safe_name(url))
    return text


def say(text: str) -> None:
    print(one_line(text), flush=True)


def complain(kind: str, text: object) -> None:
    print(one_line(without_secrets(f"{kind}: {text}")), file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


@contextmanager
def plain_reports() -> Iterator[None]:
    """Show warnings and failures as single lines, and set the exit status.

    A note on a KeyboardInterrupt says what is kept, where that is not the usual.
    """
    for name in _CHATTY_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="always", category=UnmurkWarning):
            warnings.showwarning = lambda message, *_, **__: complain(
                "warning", message
            )
            yield
    except UnmurkError as error:
        complain("error", "; ".join([str(error), *getattr(error, "__notes__", [])]))
        raise typer.Exit(1) from None
    except MemoryError:
        complain("error", "not enough memory")
        raise typer.Exit(1) from None
    except KeyboardInterrupt as stop:
        complain("stopped", getattr(stop, "__notes__", [_WHAT_IS_KEPT])[-1])
        number = stop.args[0] if isinstance(stop, _Stopped) else signal.SIGINT
        raise typer.Exit(128 + number) from None


def clean_up_on_termination() -> None:
    """Let a kill, or a closed terminal, remove unfinished files."""

    def stop(number: int, _frame: FrameType | None) -> NoReturn:
        raise _Stopped(number)

    for number in signal.Signals:
        # Under nohup a hang-up is ignored, and must stay so.
        is_fatal = signal.getsignal(number) == signal.SIG_DFL
        if number.name in ("SIGTERM", "SIGHUP") and is_fatal:
            signal.signal(number, stop)
