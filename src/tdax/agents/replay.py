"""Where a Q-learner's batches come from."""

import jax
import jax.numpy as jnp

from tdax.agents.pool import Pool
from tdax.core.agent import ForProblem, Metrics, Step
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
    """Uniform samples of the latest `pool_size` steps. Observations are kept in their own type."""

    pool_size: int = static(5000)

    def init(self, key: jax.Array) -> Pool[Step]:
        obs, flag = self.problem.blank_obs(), jnp.array(False)
        return Pool.empty(self.pool_size, Step(obs, jnp.int32(0), jnp.zeros(()), obs, flag, flag))

    def add(self, state: Pool[Step], step: Step) -> Pool[Step]:
        return state.add(step)

    def real(self, state: Pool[Step]) -> Pool[Batch]:
        return state.seen_through(self._encode)

    def _encode(self, steps: Step) -> Batch:
        obs, next_obs = map(jax.vmap(self.problem.encode_with_mask), (steps.obs, steps.next_obs))
        return Batch(obs, steps.action, steps.reward, next_obs, steps.terminated)

    def sample(self, state: Pool[Step], bits: jax.Array, gamma: float) -> tuple[Batch, jax.Array]:
        return self.real(state).sample(bits), jnp.full(len(bits), gamma)


class NStepReplay(Replay):
    """Transitions that span `n_step` steps, or fewer at an episode's end or the newest step."""

    n_step: int = static(3)

    def sample(self, state: Pool[Step], bits: jax.Array, gamma: float) -> tuple[Batch, jax.Array]:
        pool, steps = self.real(state), state.columns
        place, newest = pool.choose(bits).astype(jnp.int32), (pool.added - 1) % self.pool_size
        first = pool.read(place)
        reward, discount = first.reward, jnp.full(len(bits), gamma)
        for _ in range(self.n_step - 1):
            goes_on = ~steps.terminated[place] & ~steps.truncated[place] & (place != newest)
            place = (place + goes_on) % self.pool_size
            reward += jnp.where(goes_on, discount * steps.reward[place], 0)
            discount *= jnp.where(goes_on, gamma, 1)
        last = pool.read(place)
        return last._replace(obs=first.obs, action=first.action, reward=reward), discount
