"""Makes JAX read a user's code as it is now."""

import contextlib
import itertools

import jax

_context, _counter = jax.make_user_context(), itertools.count()


def afresh(needed: bool = True) -> contextlib.AbstractContextManager[object]:
    """A context in which JAX reuses no earlier trace.

    JAX keeps the trace of a jitted function, such as gymnax's `reset`, by its identity.
    It would miss a change to an attribute or a global that the function reads.
    """
    return _context(next(_counter)) if needed else contextlib.nullcontext()
