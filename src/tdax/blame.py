"""One line for an error that is the user's to mend."""

import traceback

from tdax.errors import InputError

study_files: set[str] = set()


def explain(error: Exception) -> str | None:
    """The cause, after the last line of a study file that led to it. None for a fault of tdax's."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [(frame.filename, frame.lineno, frame.line) for frame in frames]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno, error.text))
    cause = str(error).strip().partition("\n")[0]
    if not isinstance(error, InputError | OSError):
        cause = f"{type(error).__name__}: {cause}"
    for file, number, source in reversed(places):
        if file in study_files:
            return f"{file}:{number}: {cause} (in `{(source or '').strip()}`)"
    return cause if isinstance(error, InputError | OSError) else None
