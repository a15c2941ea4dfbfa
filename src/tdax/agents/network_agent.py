"""What the agents that hold action values in a network share."""

import dataclasses
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import optax

from tdax.agents.exploration import EpsilonGreedy
from tdax.agents.networks import QNetwork
from tdax.core.agent import Agent
from tdax.core.errors import InputError
from tdax.core.flow import PyTree
from tdax.core.problem import Obs, Problem
from tdax.core.settings import Default, internal, static
from tdax.core.spaces import forbid
from tdax.updates.q_learning import Params


class _TakesItsPartsSettings(type):
    """Lets `DQN(epsilon=0.2)` stand for `DQN().set(epsilon=0.2)`."""

    def __call__(cls: Any, **given: Any) -> Any:
        own = {field.name for field in dataclasses.fields(cls)} & given.keys()
        agent = super().__call__(**{name: given.pop(name) for name in own})
        return agent.set(**given) if given else agent


class NetworkAgent[State](Agent[State], metaclass=_TakesItsPartsSettings):
    """A network, an explorer and an optimiser. It takes its parts' settings as its own."""

    q_network: QNetwork = internal(QNetwork(), traced=True)
    explorer: EpsilonGreedy = internal(EpsilonGreedy(), traced=True)
    gamma: float = Default(0.99)
    learning_rate: float = Default(1e-3)
    optimizer: Any = static(None)
    part_kinds: ClassVar[dict[str, type]] = {"q_network": QNetwork, "explorer": EpsilonGreedy}
    reads_masks = True

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name in (settings := self.settings()):
            return settings[name]
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def bind(self, problem: Problem) -> Self:
        if isinstance(self.optimizer, tuple) and not isinstance(self.learning_rate, Default):
            raise InputError(
                "learning_rate cannot reach an optimiser that is already built; "
                "pass a function of the rate, such as optimizer=optax.rmsprop"
            )
        for name, kind in self.part_kinds.items():
            if not isinstance(part := getattr(self, name), kind):
                raise InputError(f"{name} must be a tdax.{kind.__name__}, not {part!r}")
        self.refuse_shared_names()
        parts = {name: getattr(self, name).bind(problem) for name in self.part_kinds}
        return self.replace(problem=problem, **parts)

    @property
    def first_update(self) -> int:
        """The steps that a run takes before it learns anything."""
        return 1

    def falling_over(self, steps: float) -> Self:
        """With that default for `explore_steps`, unless `epsilon` has the user's own schedule."""
        own = callable(self.settings().get("epsilon"))
        return self.with_defaults({"explore_steps": 0 if own else steps})

    def default_optimizer(self, rate: float) -> optax.GradientTransformation:
        return optax.adam(rate)

    @property
    def _optimizer(self) -> optax.GradientTransformation:
        chosen = self.optimizer or self.default_optimizer
        return chosen(self.learning_rate) if callable(chosen) else chosen

    def explore(self, values: jax.Array, key: jax.Array) -> jax.Array:
        action = self.explorer.choose(values, key)
        if jnp.shape(action) or not jnp.issubdtype(jnp.result_type(action), jnp.integer):
            raise InputError(f"{type(self.explorer).__name__}.choose must give one whole number")
        return action

    def values(self, weights: tuple[Params, PyTree], obs: Obs) -> jax.Array:
        return forbid(self.q_network.apply(*weights, self.problem.encode(obs)[None])[0], obs)
