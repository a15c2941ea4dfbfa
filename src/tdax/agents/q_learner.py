"""Deep Q-learning from four parts: a network, a target rule, a source of batches, an explorer."""

from typing import Any, NamedTuple, Self, cast

import jax
import jax.numpy as jnp

from tdax.agents.modules import Variables
from tdax.agents.network_agent import NetworkAgent
from tdax.agents.replay import Replay, Source
from tdax.agents.targets import QTarget, TargetState
from tdax.core.agent import Metrics, Step
from tdax.core.errors import InputError
from tdax.core.flow import PyTree
from tdax.core.lanes import seldom
from tdax.core.problem import Obs, Problem
from tdax.core.settings import internal, static
from tdax.core.spaces import bare, forbid
from tdax.updates.descent import Trained
from tdax.updates.q_learning import Params


class QState(NamedTuple):
    q: Trained
    batch_statistics: Variables  # The network's variables that gradients do not move.
    statistics: PyTree  # The network's, of its inputs.
    target: TargetState
    replay: PyTree
    steps: jax.Array
    value: jax.Array  # Of the last observation that it acted on.

    @property
    def variables(self) -> Variables:
        return self.q.params | self.batch_statistics


class QLearner(NetworkAgent[QState]):
    """A Q-learner made of parts, whose settings it also takes as its own.

    Attributes:
        q_network: A `QNetwork`, which holds the values.
        target: A `QTarget`, which says what they are trained towards.
        replay: A `Source` of batches, such as `Replay`.
        explorer: An `EpsilonGreedy`, or a subclass with another `choose`.
        updates: Updates at each step that has any.
        update_period: Steps from one such step to the next.
        warm_up: Steps before the first.
        optimizer: An optax optimiser, or a function from `learning_rate` to one. Adam by default.
    """

    target: QTarget = internal(QTarget(), traced=True)
    replay: Source = internal(Replay(), traced=True)
    batch_size: int = static(32)
    updates: int = static(1)
    update_period: int | None = static(None)
    warm_up: int | None = static(None, low=0)
    part_kinds = NetworkAgent.part_kinds | {"target": QTarget, "replay": Source}

    def __init_subclass__(cls, **options: Any) -> None:
        if sum(issubclass(base, QLearner) for base in cls.__bases__) > 1:
            raise InputError(
                f"{cls.__name__} would keep the parts of only one of its bases; "
                "combine parts instead, as in tdax.generated(tdax.FastDQN())"
            )
        for name in vars(cls).keys() & {"remember", "sample", "apply", "loss", "choose", "end"}:
            raise InputError(f"{cls.__name__}.{name} would never be called; override it in a part")
        super().__init_subclass__(**options)

    def bind(self, problem: Problem) -> Self:
        return super().bind(problem).with_defaults({"update_period": 1, "warm_up": 0})

    def init(self, key: jax.Array) -> QState:
        variables, statistics = self.q_network.init(key)
        q = Trained.start({"params": variables["params"]}, self._optimizer)
        rest = {name: value for name, value in variables.items() if name != "params"}
        target, replay = self.target.init(variables), self.replay.init(key)
        return QState(q, rest, statistics, target, replay, jnp.int32(0), jnp.zeros(()))

    def act(self, state: QState, obs: Obs, key: jax.Array) -> tuple[QState, jax.Array]:
        values = self.values(self.weights(state), obs)
        # The greedy value, since a network may mask an action with a huge negative one.
        return state._replace(value=values.max()), self.explore(values, key)

    def update(self, state: QState, step: Step, key: jax.Array) -> tuple[QState, Metrics]:
        steps, seen = state.steps + 1, self.problem.encode(step.next_obs)
        statistics = self.q_network.observe(state.statistics, seen, steps)
        state = state._replace(
            statistics=self.q_network.observe_reward(statistics, step, self.gamma),
            replay=self.replay.add(state.replay, step),
            steps=steps,
        )

        def learn(changing: QState) -> QState:
            def once(own: QState, bits: jax.Array) -> tuple[QState, None]:
                return self._descend(own, state.replay, bits, key), None

            bits = jax.random.bits(key, (self.updates, self.batch_size), jnp.uint32)
            return jax.lax.scan(once, changing, bits)[0]

        # The pool is only read, so it stays out of the condition, which might copy it.
        rest = state._replace(replay=None)
        always = self.update_period == 1 and not self.warm_up
        rest = learn(rest) if always else seldom(self.is_due(steps), learn, rest)
        return rest._replace(replay=state.replay), {"value": state.value}

    @property
    def first_update(self) -> int:
        return cast(int, self.warm_up)

    def is_due(self, steps: jax.Array) -> jax.Array:
        """Whether it learns after that many steps."""
        period = self.period_at(steps)
        return (steps >= cast(int, self.warm_up)) & (steps % period == 0)

    def period_at(self, steps: jax.Array) -> jax.Array | int:
        return cast(int, self.update_period)

    def after(self, updates: jax.Array) -> Self:
        """A copy with the settings for the next update."""
        return self

    def _descend(self, state: QState, replay: PyTree, bits: jax.Array, key: jax.Array) -> QState:
        def loss(params: Params) -> tuple[jax.Array, Variables]:
            value, changed = self._loss(params, state._replace(replay=replay), bits, dropout_key)
            return value / self.q_network.unit(state.statistics) ** 2, changed

        dropout_key = jax.random.fold_in(key, state.target.updates)
        gradient, changed = jax.grad(loss, has_aux=True)(state.q.params)
        state = state._replace(
            q=state.q.step(gradient, self.after(state.target.updates)._optimizer),
            batch_statistics=changed,
        )
        return state._replace(target=self.target.follow(state.target, state.variables))

    def _loss(
        self, params: Params, state: QState, bits: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, Variables]:
        """The loss on one batch, and the batch statistics after it."""
        passes: list[Variables] = []
        training = self.q_network.replace(training=(key, passes))
        batch, discount = self.replay.sample(state.replay, bits, self.gamma)
        online, target = params | state.batch_statistics, state.target.params or state.variables

        def apply(params: Params, obs: Obs) -> jax.Array:
            # Whatever makes the target is in the mode for acting.
            network = self.q_network if params is target or obs is batch.next_obs else training
            return forbid(network.apply(params, state.statistics, bare(obs)), obs)

        loss = self.target.loss(online, target, apply, batch, discount)
        return loss, state.batch_statistics | next(iter(passes), {})

    def end_episode(self, state: QState, key: jax.Array) -> QState:
        return state._replace(replay=self.replay.end_episode(state.replay, key))

    def weights(self, state: QState) -> tuple[Params, PyTree]:
        return state.variables, state.statistics

    def diagnose(self, state: QState, key: jax.Array) -> Metrics:
        loss, _ = self._loss(state.q.params, state, jax.random.bits(key, (256,), jnp.uint32), key)
        return {"q_loss": loss} | self.replay.diagnose(state.replay, key)
