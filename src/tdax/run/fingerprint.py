"""What identifies a program, so that stored runs are reused only for the code that made them."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import partial_eval

from tdax.core.errors import InputError
from tdax.run.kernel import Lowering

# A call that leaves XLA may run anything. These are JAX's own, and depend on their operands alone.
_CALL = re.compile(r'custom_call @"?([\w.]+)')
_PURE_CALL = re.compile(r"lapack_|cu(solver|blas|sparse|_threefry|_lu)|hip|mhlo\.|Sharding$")


class Digest(NamedTuple):
    """`complete` is false if the program depends on more than `text` covers, as on a callback."""

    text: str
    complete: bool


def digest(programs: list[Lowering], device_kind: str, own_calls: int = 0) -> Digest:
    """A hash of the programs' operations and constants, the release of JAX and the device.

    `own_calls` counts the callbacks that are tdax's, and that its caller accounts for.
    """
    total, calls = hashlib.sha256(f"{jax.__version__} {device_kind}".encode()), 0
    for program in programs:
        text = program.lowered.as_text()
        total.update(text.encode())
        calls += sum(not _PURE_CALL.match(name) for name in _CALL.findall(text))
        # The text alone is not enough, since JAX may leave a large constant out of it.
        # Dead code is dropped first, since it depends on what the process has traced before.
        live, *_ = partial_eval.dce_jaxpr_consts(program.jaxpr, [True] * len(program.jaxpr.outvars))
        for constant in _constants(live):
            if isinstance(constant, jax.Ref):
                raise InputError(
                    "the environment or an agent uses a Ref that was made outside it, which all "
                    "runs would share; use an array, or keep the value in its state"
                )
            if jax.dtypes.issubdtype(jax.typeof(constant).dtype, jax.dtypes.prng_key):
                total.update(np.asarray(jax.random.key_data(constant)).tobytes())
            else:
                total.update(np.asarray(constant).tobytes())
    return Digest(total.hexdigest(), calls <= own_calls)


def _constants(jaxpr: core.Jaxpr) -> Iterator[Any]:
    yield from jaxpr.consts
    used = [*jaxpr.outvars, *(operand for eqn in jaxpr.eqns for operand in eqn.invars)]
    yield from (operand.val for operand in used if isinstance(operand, core.Literal))
    for inner in core.subjaxprs(jaxpr):
        yield from _constants(inner)
