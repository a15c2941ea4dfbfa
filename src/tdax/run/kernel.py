"""Compiles a whole loop into one native CPU function.

XLA's CPU runtime launches each operation of a loop apart, which for a small step
costs ten times the arithmetic. It can also emit a call as one function: the kernel.
A program goes there only if every operation in it is known to run there unchanged.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax.experimental.scheduling_groups import xla_metadata_call
from jax.extend import core
from jax.extend.mlir import ir

from tdax.run.rewrites import Unsuited, rewrite

_COMPILER_OPTIONS = {
    "xla_cpu_copy_insertion_use_region_analysis": True,
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_prefer_vector_width": 512,
}
# A loop is vectorised only if left whole. These leave any of 32 turns so, but slow other agents.
_DENSE_OPTIONS = {
    "xla_backend_optimization_level": 2,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}
# tests/test_kernel.py compares each of these with plain XLA.
OPERATIONS = frozenset(
    """
    abs acos acosh add and asin asinh atan atan2 atanh bitcast_convert broadcast_in_dim case cbrt
    ceil clamp compare concatenate constant convert cosh cosine count_leading_zeros digamma divide
    dot_general dynamic_slice dynamic_update_slice erf erf_inv erfc exponential
    exponential_minus_one floor gather iota is_finite lgamma log log_plus_one maximum minimum mulhi
    multiply negate next_after not optimization_barrier or pad popcnt power reduce reduce_window
    remainder reshape return reverse round_nearest_afz round_nearest_even rsqrt select shift_left
    shift_right_arithmetic shift_right_logical sign sine sinh slice sqrt square subtract tan tanh
    transpose while xor
    """.split()  # noqa: SIM905
)
_STRUCTURE = frozenset({"module", "func", "call", "mesh", "sharding_constraint"})
_EMPTY_ARRAY = re.compile(r"tensor<(\d+x)*0x")  # XLA turns one into an unused argument.


class Lowering(NamedTuple):
    """`path` is `kernel`, or else how the program runs and why."""

    jaxpr: core.Jaxpr
    lowered: jax.stages.Lowered
    path: str = ""


def lower(
    function: Callable[..., Any], *args: Any, dense: bool = False, plain: bool = False
) -> Lowering:
    """Lowers `function` for the CPU: as one kernel, unless it is unsuited or `plain` is set.

    The first argument is donated. The result is `(function(*args), args[1:])`,
    because XLA aborts on a kernel that has an unused argument.
    `dense` says that the work is mostly arithmetic on short vectors.
    """
    jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*args)

    def lowered(flat: Callable[..., Any], **options: Any) -> jax.stages.Lowered:
        def call(*args: Any) -> Any:
            result, rest = flat(jax.tree.leaves(args[0]), jax.tree.leaves(args[1:]))
            return jax.tree.unflatten(jax.tree.structure(shapes), result), rest

        return jax.jit(call, donate_argnums=0, **options).lower(*args)

    def evaluate(jaxpr: Any) -> Callable[..., Any]:
        return lambda first, rest: (core.jaxpr_as_fun(jaxpr)(*first, *rest), rest)

    try:
        if plain:
            raise Unsuited("asked for")
        as_kernel = xla_metadata_call(xla_cpu_small_call="true", inlineable="false")
        options = _COMPILER_OPTIONS | (_DENSE_OPTIONS if dense else {})
        kernel = lowered(as_kernel(evaluate(rewrite(jaxpr))), compiler_options=options)
        if others := operations(kernel) - OPERATIONS:
            raise Unsuited(f"the kernel has no {', '.join(sorted(others))}")
        if _EMPTY_ARRAY.search(kernel.as_text()):
            raise Unsuited("the kernel has no empty arrays")
    except Unsuited as reason:
        return Lowering(jaxpr, lowered(evaluate(jaxpr)), f"plain XLA: {reason}")
    return Lowering(jaxpr, kernel, "kernel")


def operations(lowered: jax.stages.Lowered) -> set[str]:
    """The names of the operations in a program."""
    names = set()

    def note(operation: ir.Operation) -> ir.WalkResult:
        names.add(operation.name.partition(".")[2])
        return ir.WalkResult.ADVANCE

    module: Any = lowered.compiler_ir()
    module.operation.walk(note)
    return names - _STRUCTURE
