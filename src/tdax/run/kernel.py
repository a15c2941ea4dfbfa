"""Compiles a whole loop into one native CPU function.

XLA's CPU runtime launches each operation of a loop apart, which for a small step
costs ten times the arithmetic. It can also emit a call as one function: the kernel.
A program goes there only if every operation in it is known to run there unchanged.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
from jax.experimental.scheduling_groups import xla_metadata_call
from jax.extend import core
from jax.extend.mlir import ir

from tdax.run import library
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
    exponential_minus_one floor fma gather iota is_finite lgamma log log_plus_one maximum minimum
    mulhi multiply negate next_after not optimization_barrier or pad popcnt power reduce
    reduce_window remainder reshape return reverse round_nearest_afz round_nearest_even rsqrt select
    shift_left shift_right_arithmetic shift_right_logical sign sine sinh slice sqrt square subtract
    tan tanh transpose while xor
    """.split()  # noqa: SIM905
)
_STRUCTURE = frozenset({"module", "func", "call", "mesh", "sharding_constraint"})
_EMPTY_ARRAY = re.compile(r"tensor<(\d+x)*0x")  # XLA turns one into an unused argument.
_one_call = xla_metadata_call(xla_cpu_small_call="true", inlineable="false")
# Makes a function give `(result, args[1:])`, from a kernel or not.
type Marker = Callable[[Callable[..., Any]], Callable[..., Any]]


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

    if plain:
        return Lowering(jaxpr, lowered(evaluate(jaxpr)), "plain XLA: asked for")
    try:
        options = _COMPILER_OPTIONS | (_DENSE_OPTIONS if dense else {})
        kernel = lowered(_one_call(evaluate(rewrite(jaxpr))), compiler_options=options)
        _check(kernel)
    except Unsuited as reason:
        flat = evaluate(rewrite(jaxpr, library.RULES))
        ordinary = lowered(flat, compiler_options=library.COMPILER_OPTIONS)
        return Lowering(jaxpr, ordinary, f"plain XLA: {reason}")
    return Lowering(jaxpr, kernel, "kernel")


def lower_in_pieces(function: Callable[..., Any], *args: Any, why_not: str = "") -> Lowering:
    """Lowers `function(as_kernel, *args)`, which has a callback between the pieces that it marks.

    They are kernels unless one is unsuited, or `why_not` is given. The first argument is donated.
    """

    def as_kernel(piece: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            jaxpr, shapes = jax.make_jaxpr(piece, return_shape=True)(*args)
            flat, tree = core.jaxpr_as_fun(rewrite(jaxpr)), jax.tree.structure(shapes)
            return _one_call(
                lambda *args: (jax.tree.unflatten(tree, flat(*jax.tree.leaves(args))), args[1:])
            )(*args)

        return call

    def as_it_is(piece: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args: (piece(*args), args[1:])

    def lowering(marker: Marker, path: str, **options: Any) -> Lowering:
        traced = jax.jit(partial(function, marker), donate_argnums=0, **options).trace(*args)
        return Lowering(traced.jaxpr, traced.lower(), path)

    try:
        if why_not:
            raise Unsuited(why_not)
        kernels = lowering(as_kernel, "kernel", compiler_options=_COMPILER_OPTIONS)
        _check(kernels.lowered, callbacks=1)
    except Unsuited as reason:
        return lowering(as_it_is, f"plain XLA: {reason}")
    return kernels


def _check(lowered: jax.stages.Lowered, callbacks: int = 0) -> None:
    text, others = lowered.as_text(), operations(lowered) - OPERATIONS
    if text.count("stablehlo.custom_call") == callbacks:
        others -= {"custom_call"}
    if others:
        raise Unsuited(f"the kernel has no {', '.join(sorted(others))}")
    if _EMPTY_ARRAY.search(text):
        raise Unsuited("the kernel has no empty arrays")


def operations(lowered: jax.stages.Lowered) -> set[str]:
    """The names of the operations in a program."""
    names = set()

    def note(operation: ir.Operation) -> ir.WalkResult:
        names.add(operation.name.partition(".")[2])
        return ir.WalkResult.ADVANCE

    module: Any = lowered.compiler_ir()
    module.operation.walk(note)
    return names - _STRUCTURE
