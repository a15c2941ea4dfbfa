"""Large products and convolutions, in the forms that XLA's CPU libraries run fast.

They serve programs that are too large for the kernel, such as a network on a grid.
"""

import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tdax.run.rewrites import PRODUCT, is_plain_product, rules_from

COMPILER_OPTIONS = {
    "xla_cpu_copy_insertion_use_region_analysis": True,
    "xla_cpu_multi_thread_eigen": False,  # Each core has a run of its own.
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
_MOST_SLICES = 64
_ALONG_COLUMNS, _ALONG_ROWS = ((((axis,), (axis,)), ((), ())) for axis in (0, 1))
_CONVOLUTION = (
    "window_strides padding lhs_dilation rhs_dilation dimension_numbers feature_group_count "
    "batch_group_count precision preferred_element_type"
)


def _accepts_product(a: Any, b: Any, *, dimension_numbers: Any, **params: Any) -> bool:
    if not (a.ndim == b.ndim == 2 and is_plain_product(a, b, **params)):
        return False
    if dimension_numbers == _ALONG_COLUMNS:
        return a.shape[0] >= 32
    return dimension_numbers == _ALONG_ROWS and a.shape[0] < b.shape[0] < a.shape[1]


def _product(a: jax.Array, b: jax.Array, *, dimension_numbers: Any, **_: Any) -> jax.Array:
    """The faster library wants a left side that is already turned, and the smaller on the right."""
    if dimension_numbers == _ALONG_COLUMNS:
        return lax.optimization_barrier(a.T) @ b
    return lax.optimization_barrier(b @ a.T).T


def _in_order(x: Any, kernel: Any, numbers: lax.ConvDimensionNumbers) -> tuple[Any, Any]:
    """As `[batch, *space, inputs]` and `[*window, inputs, outputs]`."""
    (batch, inputs, *space), (outputs, kernel_inputs, *window), _ = numbers
    return x.transpose(batch, *space, inputs), kernel.transpose(*window, kernel_inputs, outputs)


def _accepts_convolution(x: Any, kernel: Any, **params: Any) -> bool:
    return (
        params["feature_group_count"] == params["batch_group_count"] == 1
        and is_plain_product(x, kernel, **params)
        and min(_counts(x, kernel, **params)) in range(1, _MOST_SLICES + 1)
    )


def _counts(x: Any, kernel: Any, **params: Any) -> tuple[int, int]:
    """The places in the window, and those in the output."""
    _, kernel_spec, out_spec = params["dimension_numbers"]
    shapes = (jax.ShapeDtypeStruct(each.shape, each.dtype) for each in (x, kernel))
    out = jax.eval_shape(lambda *both: lax.conv_general_dilated(*both, **params), *shapes)
    return (
        math.prod(kernel.shape[axis] for axis in kernel_spec[2:]),
        math.prod(out.shape[axis] for axis in out_spec[2:]),
    )


def _convolution(x: jax.Array, kernel: jax.Array, **params: Any) -> jax.Array:
    """A convolution as one product with shifted copies of `x`. XLA's own is far slower."""
    numbers, strides, gaps = (
        params[name] for name in ("dimension_numbers", "window_strides", "rhs_dilation")
    )
    in_window, in_output = _counts(x, kernel, **params)
    x, kernel = _in_order(x, kernel, numbers)
    edges = [
        (*pad, n - 1) for pad, n in zip(params["padding"], params["lhs_dilation"], strict=True)
    ]
    x, window = (
        lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), *edges, (0, 0, 0)]),
        kernel.shape[:-2],
    )
    sizes = zip(x.shape[1:-1], window, gaps, strides, strict=True)
    space = [(n - (k - 1) * gap - 1) // stride + 1 for n, k, gap, stride in sizes]
    kernel = kernel.reshape(-1, kernel.shape[-1])
    if in_window <= in_output:
        out = _shifted(x, window, gaps, space, strides).reshape(-1, len(kernel)) @ kernel
        out = out.reshape(len(x), *space, -1)
    else:  # A weight gradient. Its copies are the forward pass's, so XLA makes them once.
        copies = _shifted(jnp.swapaxes(x, 0, -1), space, strides, window, gaps)
        kernel = jnp.moveaxis(kernel.reshape(*window, x.shape[-1], -1), -2, 0)
        out = jnp.tensordot(copies, kernel, [tuple(range(x.ndim - 1))] * 2)
        out = jnp.moveaxis(out.reshape(*space, len(x), -1), -2, 0)
    order = [numbers.out_spec[0], *numbers.out_spec[2:], numbers.out_spec[1]]
    return jnp.moveaxis(out, range(out.ndim), order)


def _shifted(x: jax.Array, shifts: Any, gaps: Any, space: Any, strides: Any) -> jax.Array:
    """`[n, *space, shifts * channels]`: a copy of `x` for each shift, side by side."""

    def copy(shift: tuple[int, ...]) -> jax.Array:
        spans = zip(shift, gaps, space, strides, strict=True)
        cuts = (slice(at * gap, at * gap + (n - 1) * by + 1, by) for at, gap, n, by in spans)
        return x[:, *cuts]

    return jnp.concatenate(list(map(copy, itertools.product(*map(range, shifts)))), -1)


RULES = rules_from(
    (lax.dot_general_p, PRODUCT, _accepts_product, _product),
    (lax.conv_general_dilated_p, _CONVOLUTION, _accepts_convolution, _convolution),
)
