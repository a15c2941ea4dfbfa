"""PQN (Gallici et al., 2024): Q(λ) on short rollouts from many environments, with no replay."""

from typing import NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import optax

from tdax.agents.exploration import EpsilonGreedy, FallingEpsilonGreedy
from tdax.agents.modules import Variables
from tdax.agents.network_agent import NetworkAgent
from tdax.agents.networks import QNetwork
from tdax.core.agent import Metrics, Step
from tdax.core.errors import InputError
from tdax.core.flow import PyTree, when
from tdax.core.problem import Obs, Problem
from tdax.core.settings import Default, internal, number, static
from tdax.core.spaces import bare, forbid
from tdax.updates.descent import Trained
from tdax.updates.q_learning import Params, lambda_returns, pick

_ENVS, _STEPS_A_ROLLOUT, _EXPLORING_SHARE = 128, 4096, 0.1


class Rollout(NamedTuple):
    """Each column is `[rollout, envs, ...]`."""

    obs: PyTree
    action: jax.Array
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    value: jax.Array  # The greedy value of `obs`.
    later: jax.Array  # That of the next observation, where the next row does not have it.


class PQNState(NamedTuple):
    q: Trained
    batch_statistics: Variables
    statistics: PyTree
    rollout: Rollout
    rounds: jax.Array  # Steps of each environment.
    value: jax.Array  # Of each environment's last observation.


class PQN(NetworkAgent[PQNState]):
    """PQN, with the settings that its authors give for MinAtar.

    Attributes:
        envs: Environments in a run: 128, or 1 for Gymnasium's and for a continuing task.
        rollout: Steps of each between two rounds of learning. By default 4,096 in all.
        epochs: Passes over a rollout, whose targets stay fixed.
        minibatches: Updates in a pass.
        lam: The λ of the returns.
        schedule_steps: `learning_rate` falls to 0 over so many steps, and the chance of exploring
            to `epsilon` over a tenth of them. By default a study's `steps`, or else ten million.
    """

    q_network: QNetwork = internal(QNetwork(layer_norm=True, filter_norm=True), traced=True)
    explorer: EpsilonGreedy = internal(FallingEpsilonGreedy(epsilon=0.05), traced=True)
    learning_rate: float = Default(5e-4)
    lam: float = 0.65
    schedule_steps: float = number(Default(1e7), low=1)
    envs: int | None = static(None)
    rollout: int | None = static(None)
    epochs: int = static(2)
    minibatches: int = static(32)

    @property
    def environments(self) -> int:
        return cast(int, self.envs)

    @property
    def first_update(self) -> int:
        return self.environments * cast(int, self.rollout)

    def bind(self, problem: Problem) -> Self:
        one = problem.hosted or problem.continuing
        own = self.with_defaults({"envs": 1 if one else _ENVS})
        if one and own.environments > 1:
            raise InputError(f"a run has one copy of {problem.name}; leave envs at 1")
        kind = type(self.q_network)
        if (kind.observe, kind.observe_reward) != (QNetwork.observe, QNetwork.observe_reward):
            raise InputError(f"PQN keeps no statistics, which {kind.__name__} needs")
        rollout = own.rollout or max(1, _STEPS_A_ROLLOUT // own.environments)
        if rollout * own.environments % self.minibatches:
            raise InputError(
                f"minibatches must divide a rollout's {rollout * own.environments} steps, which "
                "are envs times rollout"
            )
        own = own.replace(rollout=rollout)
        return super(PQN, own.falling_over(_EXPLORING_SHARE * self.schedule_steps)).bind(problem)

    def at(self, step: jax.Array | int) -> Self:
        now, left = super().at(step), jnp.maximum(1 - step / self.schedule_steps, 0)
        own_schedule = callable(self.learning_rate)
        return now if own_schedule else now.replace(learning_rate=now.learning_rate * left)

    def default_optimizer(self, rate: float) -> optax.GradientTransformation:
        return optax.chain(optax.clip_by_global_norm(10), optax.radam(rate))

    def init(self, key: jax.Array) -> PQNState:
        variables, statistics = self.q_network.init(key)
        q = Trained.start({"params": variables.pop("params")}, self._optimizer)
        obs, zero, flag = (
            self.problem.pack(self.problem.blank_obs()),
            jnp.zeros(()),
            jnp.array(False),
        )
        rollout = jax.tree.map(
            lambda x: jnp.zeros((self.rollout, self.envs, *x.shape), x.dtype),
            Rollout(obs, jnp.int32(0), zero, flag, flag, zero, zero),
        )
        return PQNState(q, variables, statistics, rollout, jnp.int32(0), rollout.value[0])

    def weights(self, state: PQNState) -> tuple[Params, PyTree]:
        return state.q.params | state.batch_statistics, state.statistics

    def _each[T](self, tree: T) -> T:
        """With an axis for the environments, which the engine leaves out for only one."""
        return tree if self.environments > 1 else jax.tree.map(lambda x: jnp.asarray(x)[None], tree)

    def _values(self, state: PQNState, obs: Obs) -> jax.Array:
        encoded = jax.vmap(self.problem.encode)(obs)
        return forbid(self.q_network.apply(*self.weights(state), encoded), obs)

    def act(self, state: PQNState, obs: Obs, key: jax.Array) -> tuple[PQNState, jax.Array]:
        values = self._values(state, self._each(obs))
        actions = jax.vmap(self.explore)(values, jax.random.split(key, self.environments))
        actions = actions.astype(jnp.int32)
        return state._replace(value=values.max(1)), actions if self.environments > 1 else actions[0]

    def update(self, state: PQNState, step: Step, key: jax.Array) -> tuple[PQNState, Metrics]:
        step, place = self._each(step), state.rounds % len(state.rollout.value)
        full = place + 1 == len(state.rollout.value)
        later = when(
            full | step.truncated.any(),
            lambda _: self._values(state, step.next_obs).max(1),
            state.value,
        )
        obs, flags = jax.vmap(self.problem.pack)(step.obs), (step.terminated, step.truncated)
        row = Rollout(obs, step.action, step.reward, *flags, state.value, later)
        rollout = jax.tree.map(
            lambda column, new: jax.lax.dynamic_update_index_in_dim(column, new, place, 0),
            state.rollout,
            row,
        )
        learned = when(
            full,
            lambda both: self._learn(both, state.statistics, rollout, key),
            (state.q, state.batch_statistics),
        )
        state = PQNState(*learned, state.statistics, rollout, state.rounds + 1, state.value)
        return state, {"value": abs(state.value).max()}

    def _learn(self, both: PyTree, statistics: PyTree, rows: Rollout, key: jax.Array) -> PyTree:
        following = jnp.concatenate([rows.value[1:], rows.later[-1:]])
        later = jnp.where(rows.truncated, rows.later, following)
        ends = rows.terminated, rows.truncated
        returns = lambda_returns(rows.reward, later, *ends, self.gamma, self.lam)
        samples = jax.tree.map(
            lambda x: x.reshape(-1, *x.shape[2:]), (rows.obs, rows.action, returns)
        )

        def descend(both: PyTree, draw: tuple[jax.Array, jax.Array]) -> tuple[PyTree, None]:
            (q, batch_statistics), (places, dropout_key) = both, draw
            obs, action, target = jax.tree.map(lambda x: x[places], samples)

            def loss(params: Params) -> tuple[jax.Array, Variables]:
                passes: list[Variables] = []
                network = self.q_network.replace(training=(dropout_key, passes))
                seen = bare(jax.vmap(self.problem.unpack)(obs))
                taken = pick(network.apply(params | batch_statistics, statistics, seen), action)
                return optax.l2_loss(taken, target).mean(), batch_statistics | next(
                    iter(passes), {}
                )

            gradient, changed = jax.grad(loss, has_aux=True)(q.params)
            return (q.step(gradient, self._optimizer), changed), None

        order_key, dropout_key = jax.random.split(key)
        places = jnp.tile(jnp.arange(returns.size), (self.epochs, 1))
        places = jax.random.permutation(order_key, places, 1, independent=True)
        places = places.reshape(self.epochs * self.minibatches, -1)
        return jax.lax.scan(descend, both, (places, jax.random.split(dropout_key, len(places))))[0]
