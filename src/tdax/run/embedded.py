"""Runs the CPU kernel from inside a user's own `jit` and `vmap`.

The kernel needs compiler options that only an outermost program can have. So it is compiled apart,
and the user's program calls it back.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters import partial_eval

from tdax.core.flow import PyTree
from tdax.core.problem import is_key
from tdax.run import kernel


def in_turn(run: Callable[[jax.Array], PyTree], key: jax.Array, lanes: int, dense: bool) -> PyTree:
    """`run(key)`. Under `vmap`, the runs take turns, `lanes` at a time."""
    closed, shapes = jax.make_jaxpr(run, return_shape=True)(key)
    # A user's traced values, such as a swept step size, become arguments beside the key.
    flat, values = (
        core.jaxpr_as_fun(partial_eval.convert_constvars_jaxpr(closed)),
        [*closed.consts, key],
    )
    passed = [at for at, x in enumerate(values) if x is key or isinstance(x, jax.core.Tracer)]
    numbers = [
        jax.random.key_data(values[at]) if is_key(values[at]) else values[at] for at in passed
    ]

    def one(*own: jax.Array) -> list[jax.Array]:
        given = {
            at: jax.random.wrap_key_data(x, impl=jax.random.key_impl(values[at]))
            if is_key(values[at])
            else x
            for at, x in zip(passed, own, strict=True)
        }
        return flat(*(given.get(at, x) for at, x in enumerate(values)))

    def block(_: tuple[()], *columns: jax.Array) -> list[jax.Array]:
        return jax.lax.map(lambda own: one(*own), columns, batch_size=lanes if lanes > 1 else None)

    blank = [jax.ShapeDtypeStruct((lanes, *x.shape), x.dtype) for x in numbers]
    compiled = functools.cache(kernel.lower(block, (), *blank, dense=dense).lowered.compile)
    x64 = jax.config.read("jax_enable_x64")

    def on_the_host(*arrays: jax.Array) -> list[np.ndarray]:
        batch = arrays[0].shape[:-1]
        count = math.prod(batch)
        columns = [
            np.ascontiguousarray(x).view(like.dtype).reshape(count, *like.shape[1:])
            for x, like in zip(arrays, blank, strict=True)
        ]
        places = np.resize(np.arange(count), (-(-count // lanes), lanes))
        with jax.enable_x64(x64):
            blocks = [compiled()((), *(x[own] for x in columns))[0] for own in places]
        results = (np.concatenate(parts)[:count] for parts in zip(*blocks, strict=True))
        return [x.reshape(*batch, -1).view(np.uint8) for x in results]

    # As bytes, since a callback would narrow a float64.
    outputs, tree = jax.tree.flatten(shapes)
    sizes = [jax.ShapeDtypeStruct((x.size * x.dtype.itemsize,), np.uint8) for x in outputs]
    given = (jnp.ravel(x).view(np.uint8) for x in numbers)
    results = jax.pure_callback(on_the_host, sizes, *given, vmap_method="broadcast_all")
    pairs = zip(results, outputs, strict=True)
    return jax.tree.unflatten(tree, [x.view(like.dtype).reshape(like.shape) for x, like in pairs])
