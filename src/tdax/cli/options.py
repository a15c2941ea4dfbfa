"""The values of options, from the text that was typed. It imports little, so `--help` is quick."""

from typing import Any

from tdax.core.errors import InputError


def seeds(text: str | None) -> dict[str, Any]:
    if text is None:
        return {}
    try:
        numbers = [int(part) for part in text.split(":", 1)]
    except ValueError:
        raise InputError(f"--seeds takes a count N or a range A:B, not {text!r}") from None
    return {"seeds": range(*numbers) if len(numbers) == 2 else numbers[0]}


def ends(option: str, text: str | None) -> tuple[float | None, float | None] | None:
    if text is None:
        return None
    try:
        low, high = (float(part) if part.strip() else None for part in text.split(":"))
    except ValueError:
        raise InputError(f"{option} takes A:B, A: or :B, not {text!r}") from None
    return low, high


def grid(option: str, texts: list[str] | None) -> dict[str, list[Any]]:
    from tdax.agents.registry import parse_value

    values: dict[str, list[Any]] = {}
    for text in texts or []:
        name, _, given = (part.strip() for part in text.partition("="))
        if not given or name in values:
            raise InputError(f"write each {option} once, as NAME=V or NAME=V,V, not {text!r}")
        values[name] = [parse_value(value) for value in given.split(",")]
    return values


def score(text: str | None) -> Any:
    from tdax.analysis.scores import Mean

    if text is None:
        return None
    variable, _, first = text.partition(":")
    if first and not first.isdecimal():
        raise InputError(f"--score takes VARIABLE or VARIABLE:FIRST, such as rmse:91, not {text!r}")
    return Mean(variable, int(first or 1))
