"""Flax modules of either API as pure functions, with a mode for training and one for acting."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import errors

from tdax.core.errors import InputError
from tdax.core.flow import PyTree
from tdax.core.problem import Problem

type Variables = dict[str, PyTree]  # `params`, and any that a forward pass updates.
# The arguments that set a mode, and their values in training.
_MODES = {"train": True, "training": True, "deterministic": False, "use_running_average": False}
_LAYER_MODES = {nn.Dropout: "deterministic", nn.BatchNorm: "use_running_average"}


def adapt(network: Any, problem: Problem) -> Linen | NNX:
    """`network` is a linen module, or a function or class that makes a module of either kind."""
    if isinstance(network, nn.Module):
        return Linen(network)
    from flax import nnx  # Only here, since it slows every start.

    if isinstance(network, nnx.Module) or not callable(network):
        raise InputError(
            "network must be a linen module, or a function that makes a module. An nnx module "
            "would give every seed the same weights, so write lambda rngs: Net(..., rngs=rngs)"
        )
    # An nnx class hides its own signature behind its metaclass's.
    init = partial(network.__init__, None) if isinstance(network, type) else network  # type: ignore[misc]
    wanted = inspect.signature(init).parameters
    known = {"obs_shape": problem.obs_shape, "actions": problem.num_actions}
    for name, parameter in wanted.items():
        if parameter.default is parameter.empty and name not in (*known, "rngs"):
            raise InputError(
                f"network asks for {name!r}; it may ask for obs_shape, actions and rngs"
            )
    given = {name: value for name, value in known.items() if name in wanted}
    if "rngs" in wanted:
        return NNX(lambda key: network(**given, rngs=nnx.Rngs(key)))
    if not isinstance(module := network(**given), nn.Module):
        raise InputError("network must make a linen module, or take rngs and make an nnx one")
    return Linen(module)


def _mode(call: Callable[..., Any], training: bool) -> dict[str, Any]:
    wanted = inspect.signature(call).parameters
    return {name: value == training for name, value in _MODES.items() if name in wanted}


class Linen:
    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def _layers_in(self, training: bool) -> Any:
        """Sets the mode of layers that are told none, as those in a `Sequential` are."""

        def intercept(call: Callable[..., Any], args: Any, named: Any, context: Any) -> Any:
            name = _LAYER_MODES.get(type(context.module))
            if name and context.method_name == "__call__" and len(args) == 1:
                unset = named.get(name) is None and getattr(context.module, name) is None
                named = named | {name: not training} if unset else named
            return call(*args, **named)

        return nn.intercept_methods(intercept)

    def init(self, key: jax.Array, obs: jax.Array) -> Variables:
        with self._layers_in(False):
            return dict(self.module.init(key, obs, **_mode(self.module.__call__, False)))

    def apply(
        self, variables: Variables, obs: jax.Array, key: jax.Array | None
    ) -> tuple[jax.Array, Variables]:
        """The outputs, and the variables that are not `params`. With a `key`, it is training."""
        training, changing = key is not None, sorted(variables.keys() - {"params"})
        rngs = None if key is None else {"params": key}  # Any other stream falls back on this one.
        try:
            with self._layers_in(training):
                result: Any = self.module.apply(
                    variables,
                    obs,
                    rngs=rngs,
                    mutable=changing if training else [],
                    **_mode(self.module.__call__, training),
                )
        except errors.InvalidRngError, errors.ModifyScopeVariableError:
            raise InputError(
                "network draws random numbers or updates its statistics even when it acts; give "
                "its __call__ an argument train, and do those only if that is true"
            ) from None
        return result


class NNX:
    """The variables are lists of arrays, in the module's own order."""

    def __init__(self, make: Callable[[jax.Array], Any]) -> None:
        self._make = make

    def _split(self, module: Any) -> tuple[Any, ...]:
        from flax import nnx

        return nnx.split(module, nnx.RngState, nnx.Param, ...)

    def init(self, key: jax.Array, obs: jax.Array) -> Variables:
        _, _, params, rest = self._split(self._make(key))
        return {"params": jax.tree.leaves(params), "statistics": jax.tree.leaves(rest)}

    def apply(
        self, variables: Variables, obs: jax.Array, key: jax.Array | None
    ) -> tuple[jax.Array, Variables]:
        from flax import nnx

        # Its streams of keys are kept. Its fresh weights are never used, so XLA never draws them.
        fresh = self._make(jax.random.key(0) if key is None else key)
        graph, streams, *like = self._split(fresh)
        held = (
            jax.tree.unflatten(jax.tree.structure(own), list(map(jnp.asarray, variables[name])))
            for own, name in zip(like, ("params", "statistics"), strict=True)
        )
        module = nnx.merge(graph, streams, *held)
        (module.eval if key is None else module.train)()
        outputs = module(obs, **_mode(module.__call__, key is not None))
        return outputs, {"statistics": jax.tree.leaves(self._split(module)[3])}
