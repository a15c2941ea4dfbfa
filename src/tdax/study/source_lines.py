"""One line for an error that is the user's to mend, with the study file's line if there is one."""

import contextlib
import traceback
from collections.abc import Iterable, Iterator

from tdax.core.errors import InputError

study_files: set[str] = set()
# JAX's own advice is about `jit`, which a user of tdax does not call.
_ADVICE = {
    "boolean conversion of traced array": "this code is compiled; branch with jnp.where, not if",
    "Shapes must be 1D sequences": (
        "a shape is traced; declare a setting that fixes a size with "
        "flax.struct.field(pytree_node=False, default=...)"
    ),
}


def _last_place(frames: Iterable[traceback.FrameSummary]) -> str:
    places = [f"{f.filename}:{f.lineno}" for f in frames if f.filename in study_files]
    return places[-1] if places else ""


def current_place() -> str:
    """The line of a study file that is running, if any."""
    return _last_place(traceback.extract_stack()) if study_files else ""


@contextlib.contextmanager
def defined_at(place: str) -> Iterator[None]:
    """Blames errors on `place`, unless a study file's own code raised them."""
    try:
        yield
    except Exception as error:
        vars(error).setdefault("place", place)
        raise


def explain(error: Exception) -> str | None:
    """The place and the cause. None for what looks like a fault of tdax's."""
    place = _last_place(traceback.extract_tb(error.__traceback__)) or getattr(error, "place", "")
    if isinstance(error, SyntaxError) and error.filename in study_files:
        return f"{error.filename}:{error.lineno}: SyntaxError: {error.msg}"
    cause = str(error).strip().partition("\n")[0]
    cause = next((advice for sign, advice in _ADVICE.items() if sign in cause), cause)
    if isinstance(error, InputError | OSError):
        return f"{place}: {cause}" if place else cause
    return f"{place}: {type(error).__name__}: {cause}" if place else None
