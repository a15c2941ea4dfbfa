"""The one error that users are meant to see."""

import difflib
from collections.abc import Iterable
from numbers import Integral


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the mend."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one."""
    by_lower_case = {each.lower(): each for each in known}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    if nearest:
        return InputError(f"unknown {kind} {name!r}; did you mean {by_lower_case[nearest[0]]!r}?")
    return InputError(f"unknown {kind} {name!r}; choose from {', '.join(by_lower_case.values())}")


def describe(error: Exception) -> str:
    """An error that a user's code raised, in one line."""
    return f"{type(error).__name__}: {str(error).strip().partition('\n')[0]}"


def check_count(name: str, value: object, low: int = 1, high: int = 10**9) -> None:
    """Refuses anything but a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
