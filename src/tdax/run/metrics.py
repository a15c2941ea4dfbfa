"""A user's own measurements of an agent, taken at each record by step."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Literal

import jax
import jax.numpy as jnp

from tdax.core.agent import Agent, Metrics
from tdax.core.errors import InputError
from tdax.core.flow import PyTree
from tdax.core.names import BY_STEP


@dataclasses.dataclass(frozen=True)
class Metric:
    """A number to record of any agent, for `Study(metrics={name: Metric(...)})`.

    Attributes:
        function: Gives one number from `(agent, state)`, in JAX. `agent.weights(state)` is what
            has been learned, and `agent.values(weights, obs)` its action values.
        better: `"higher"` or `"lower"`.
    """

    function: Callable[[Agent, PyTree], jax.Array]
    better: Literal["higher", "lower"]

    def __post_init__(self) -> None:
        if not callable(self.function) or self.better not in ("higher", "lower"):
            raise InputError("a Metric takes a function of (agent, state), and 'higher' or 'lower'")


def measure(metrics: Iterable[tuple[str, Metric]], agent: Agent, state: PyTree) -> Metrics:
    values = {}
    for name, metric in metrics:
        try:
            values[name] = value = metric.function(agent, state)
        except jax.errors.JAXTypeError as error:
            raise InputError(
                f"the metric {name} is compiled, so it needs jax.numpy and no if"
            ) from error
        if value is None or jnp.shape(value):
            raise InputError(f"the metric {name} must give one number, not {value!r:.60}")
    return {name + BY_STEP: jnp.asarray(value, float) for name, value in values.items()}
