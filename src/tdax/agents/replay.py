"""Where a Q-learner's batches come from."""

from typing import Self, cast

import jax
import jax.numpy as jnp

from tdax.agents.pool import Pool
from tdax.core.agent import ForProblem, Metrics, Step
from tdax.core.problem import Problem
from tdax.core.settings import static
from tdax.updates.q_learning import Batch


class Source[State](ForProblem):
    """A source of batches, with a state of its own."""

    def init(self, key: jax.Array) -> State:
        raise NotImplementedError

    def add(self, state: State, step: Step) -> State:
        """The state after a real step."""
        raise NotImplementedError

    def sample(self, state: State, bits: jax.Array, gamma: float) -> tuple[Batch, jax.Array]:
        """A transition for each of the `[n]` random unsigned integers, and its discount."""
        raise NotImplementedError

    def real(self, state: State) -> Pool[Batch]:
        """The real one-step transitions that it holds, for a generator to learn from."""
        raise NotImplementedError

    def end_episode(self, state: State, key: jax.Array) -> State:
        return state

    def diagnose(self, state: State, key: jax.Array) -> Metrics:
        return {}


class Replay(Source[Pool[Step]]):
    """Uniform samples of the latest `pool_size` steps. Observations are kept as `pack` gives."""

    pool_size: int | None = static(None)

    def bind(self, problem: Problem) -> Self:
        return super().bind(problem).with_defaults({"pool_size": 5000})

    def init(self, key: jax.Array) -> Pool[Step]:
        obs, flag = self.problem.pack(self.problem.blank_obs()), jnp.array(False)
        row = Step(obs, jnp.int32(0), jnp.zeros(()), obs, flag, flag)
        return Pool.empty(cast(int, self.pool_size), row)

    def add(self, state: Pool[Step], step: Step) -> Pool[Step]:
        obs, next_obs = map(self.problem.pack, (step.obs, step.next_obs))
        return state.add(step._replace(obs=obs, next_obs=next_obs))

    def real(self, state: Pool[Step]) -> Pool[Batch]:
        return state.seen_through(self._encode)

    def _encode(self, steps: Step) -> Batch:
        obs, next_obs = map(jax.vmap(self.problem.unpack), (steps.obs, steps.next_obs))
        return Batch(obs, steps.action, steps.reward, next_obs, steps.terminated)

    def sample(self, state: Pool[Step], bits: jax.Array, gamma: float) -> tuple[Batch, jax.Array]:
        return self.real(state).sample(bits), jnp.full(len(bits), gamma)


class NStepReplay(Replay):
    """Transitions that span `n_step` steps, 3 by default, or fewer at an end or the newest step."""

    n_step: int | None = static(None)

    def bind(self, problem: Problem) -> Self:
        return super().bind(problem).with_defaults({"n_step": 3})

    def sample(self, state: Pool[Step], bits: jax.Array, gamma: float) -> tuple[Batch, jax.Array]:
        pool, steps = self.real(state), state.columns
        place, newest = pool.choose(bits).astype(jnp.int32), (pool.added - 1) % pool.capacity
        first = pool.read(place)
        reward, discount = first.reward, jnp.full(len(bits), gamma)
        for _ in range(cast(int, self.n_step) - 1):
            goes_on = ~steps.terminated[place] & ~steps.truncated[place] & (place != newest)
            place = (place + goes_on) % pool.capacity
            reward += jnp.where(goes_on, discount * steps.reward[place], 0)
            discount *= jnp.where(goes_on, gamma, 1)
        last = pool.read(place)
        return last._replace(obs=first.obs, action=first.action, reward=reward), discount
