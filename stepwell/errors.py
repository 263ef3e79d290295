"""The errors that users see as one message and an exit status."""

import difflib
from collections.abc import Iterable


class StepwellError(Exception):
    exit_status = 1


class InputError(StepwellError):
    """A wrong config or input."""

    exit_status = 2


class MissingSetting(InputError):
    """A setting that the chosen option needs, and that has no default."""


class KeyNotInOption(InputError):
    """A key that the chosen option lacks. Another trial of a sweep may have it."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


class TrainingFailed(StepwellError):
    """Training began and could not go on."""


class Stopped(StepwellError):
    """Training was cut short by a signal or the time limit, and can be resumed."""

    def __init__(self, message: str, exit_status: int = 1) -> None:
        super().__init__(message)
        self.exit_status = exit_status


def nearest(word: str, options: Iterable[str]) -> str | None:
    by_lower = {option.lower(): option for option in options}
    close = difflib.get_close_matches(word.lower(), by_lower)
    # An abbreviation is likelier than a slip.
    close.sort(key=lambda option: not option.startswith(word.lower()))
    return by_lower[close[0]] if close else None


def suggest(word: str, options: Iterable[str], label: str = "Options") -> str:
    """The end of a message about an unknown `word`: its nearest spelling, and the options."""
    names = sorted(options)
    close = nearest(word, names)
    guess = f"Did you mean '{close}'? " if close else ""
    shown = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return f"{guess}{label}: {shown or 'none'}"


def describe(error: BaseException) -> str:
    """Another library's error as one line, without the context that Keras wraps around it."""
    text = str(getattr(error, "message", error)).partition("Arguments received by")[0]
    lines = [
        line.strip() for line in text.replace("\x1b[1m", "").replace("\x1b[0m", "").split("\n")
    ]
    lines = [line for line in lines if line and not line.startswith("Exception encountered")]
    cause = " ".join(lines)
    return f"{type(error).__name__}: {cause if len(cause) < 500 else '...' + cause[-500:]}"
