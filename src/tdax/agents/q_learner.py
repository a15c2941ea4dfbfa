"""Deep Q-learning from four parts: a network, a target rule, a source of batches, an explorer."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax

from tdax.agents.exploration import EpsilonGreedy
from tdax.agents.modules import Variables
from tdax.agents.networks import QNetwork
from tdax.agents.replay import Replay, Source
from tdax.agents.targets import QTarget, TargetState
from tdax.core.agent import Agent, Metrics, Step
from tdax.core.errors import InputError
from tdax.core.flow import PyTree, seldom
from tdax.core.problem import Obs, Problem
from tdax.core.settings import Default, internal, static
from tdax.core.spaces import bare, forbid
from tdax.updates.descent import Trained
from tdax.updates.q_learning import Params

_PARTS = {"q_network": QNetwork, "target": QTarget, "replay": Source, "explorer": EpsilonGreedy}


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


class _TakesItsPartsSettings(type):
    """Lets `DQN(epsilon=0.2)` stand for `DQN().set(epsilon=0.2)`."""

    def __call__(cls: Any, **given: Any) -> Any:
        own = {field.name for field in dataclasses.fields(cls)} & given.keys()
        agent = super().__call__(**{name: given.pop(name) for name in own})
        return agent.set(**given) if given else agent


class QLearner(Agent[QState], metaclass=_TakesItsPartsSettings):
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

    q_network: QNetwork = internal(QNetwork(), traced=True)
    target: QTarget = internal(QTarget(), traced=True)
    replay: Source = internal(Replay(), traced=True)
    explorer: EpsilonGreedy = internal(EpsilonGreedy(), traced=True)
    gamma: float = Default(0.99)
    learning_rate: float = Default(1e-3)
    batch_size: int = static(32)
    updates: int = static(1)
    update_period: int | None = static(None)
    warm_up: int | None = static(None, low=0)
    optimizer: Any = static(None)
    reads_masks = True

    def __init_subclass__(cls, **options: Any) -> None:
        if sum(issubclass(base, QLearner) for base in cls.__bases__) > 1:
            raise InputError(
                f"{cls.__name__} would keep the parts of only one of its bases; "
                "combine parts instead, as in tdax.generated(tdax.FastDQN())"
            )
        for name in vars(cls).keys() & {"remember", "sample", "apply", "loss", "choose", "end"}:
            raise InputError(f"{cls.__name__}.{name} would never be called; override it in a part")
        super().__init_subclass__(**options)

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
        for name, kind in _PARTS.items():
            if not isinstance(part := getattr(self, name), kind):
                raise InputError(f"{name} must be a tdax.{kind.__name__}, not {part!r}")
        self.refuse_shared_names()
        parts = {name: getattr(self, name).bind(problem) for name in _PARTS}
        bound = self.replace(problem=problem, **parts)
        return bound.with_defaults({"update_period": 1, "warm_up": 0})

    @property
    def _optimizer(self) -> optax.GradientTransformation:
        chosen = self.optimizer or optax.adam
        return chosen(self.learning_rate) if callable(chosen) else chosen

    def init(self, key: jax.Array) -> QState:
        variables, statistics = self.q_network.init(key)
        q = Trained.start({"params": variables["params"]}, self._optimizer)
        rest = {name: value for name, value in variables.items() if name != "params"}
        target, replay = self.target.init(variables), self.replay.init(key)
        return QState(q, rest, statistics, target, replay, jnp.int32(0), jnp.zeros(()))

    def act(self, state: QState, obs: Obs, key: jax.Array) -> tuple[QState, jax.Array]:
        values = self.values(self.weights(state), obs)
        # The greedy value, since a network may mask an action with a huge negative one.
        action = self.explorer.choose(values, key)
        if jnp.shape(action) or not jnp.issubdtype(jnp.result_type(action), jnp.integer):
            raise InputError(f"{type(self.explorer).__name__}.choose must give one whole number")
        return state._replace(value=values.max()), action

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

    def is_due(self, steps: jax.Array) -> jax.Array:
        """Whether it learns after that many steps."""
        return (steps >= self.warm_up) & (steps % self.update_period == 0)

    def _descend(self, state: QState, replay: PyTree, bits: jax.Array, key: jax.Array) -> QState:
        def loss(params: Params) -> tuple[jax.Array, Variables]:
            value, changed = self._loss(params, state._replace(replay=replay), bits, dropout_key)
            return value / self.q_network.unit(state.statistics) ** 2, changed

        dropout_key = jax.random.fold_in(key, state.target.updates)
        gradient, changed = jax.grad(loss, has_aux=True)(state.q.params)
        state = state._replace(q=state.q.step(gradient, self._optimizer), batch_statistics=changed)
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

    def values(self, weights: tuple[Params, PyTree], obs: Obs) -> jax.Array:
        return forbid(self.q_network.apply(*weights, self.problem.encode(obs)[None])[0], obs)

    def diagnose(self, state: QState, key: jax.Array) -> Metrics:
        loss, _ = self._loss(state.q.params, state, jax.random.bits(key, (256,), jnp.uint32), key)
        return {"q_loss": loss} | self.replay.diagnose(state.replay, key)
