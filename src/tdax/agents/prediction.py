"""The agent that evaluates a finite MDP's target policy with a linear learner."""

import weakref
from numbers import Real
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from tdax.agents.exploration import own_uniform
from tdax.agents.linear import LinearAgent, LinearState
from tdax.core.agent import Metrics, Step
from tdax.core.blas import one_thread
from tdax.core.errors import InputError
from tdax.core.flow import computed_once
from tdax.core.problem import Problem
from tdax.core.settings import internal
from tdax.core.tables import Table, choose, lookup
from tdax.envs.finite import FiniteMDP
from tdax.updates.average import Average
from tdax.updates.learner import Learner, Transition
from tdax.updates.rules import LSTD

# LLVM vectorises a loop of 32 turns or more, so all but a few features are padded to a multiple.
FEW_FEATURES, VECTOR = 8, 32
type Errors = dict[str, tuple[Table, Table]]
_KEPT_BYTES = 10**7
_kept = weakref.WeakKeyDictionary[Problem, dict[object, tuple[Table, Errors]]]()


class Predictor(LinearAgent):
    """Follows the behaviour policy and measures the RMSE and the RMSPBE."""

    # Each error is the norm of `matrix @ w - vector`, worked out once in float64.
    errors: dict[str, tuple[jax.Array, jax.Array]] = internal(traced=True)
    padding: int = internal(0)

    @property
    def mdp(self) -> FiniteMDP:
        return self.problem.env

    def bind(self, problem: Problem) -> Self:
        mdp, gamma = problem.env, self.learner.core.gamma
        if not isinstance(mdp, FiniteMDP):
            raise InputError(
                f"{type(self.learner.core).__name__} evaluates the policy of a finite MDP, which "
                f"{problem.name} is not; use sarsa, dqn or grl there"
            )
        if problem.sticky:
            raise InputError("sticky actions change the exact values; leave them out in prediction")
        if not isinstance(gamma, Real):
            raise InputError("gamma sets the exact values, so in prediction it cannot be traced")
        d = mdp.features.shape[1]
        padding = -d % VECTOR if d > FEW_FEATURES and _ignores_zeros(self.learner) else 0
        return self.replace(problem=problem, padding=padding).for_seed(0)

    @property
    def draws_with(self) -> object:
        return self.mdp.draw

    def for_seed(self, seed: int) -> Self:
        gamma, differential = float(self.learner.core.gamma), isinstance(self.learner, Average)
        table, errors = _tables(self.problem, gamma, differential, seed)
        learner = self.learner.for_features(pad(table[self.mdp.live], self.padding))
        errors = {name: (pad(M, self.padding), y) for name, (M, y) in errors.items()}
        return self.replace(
            learner=learner,
            errors=errors,
            drawn=pad(table, self.padding) if self.draws_with else None,
        )

    def features(self, obs: jax.Array) -> jax.Array:
        return lookup(self.drawn if self.draws_with else pad(self.mdp.features, self.padding), obs)

    def init(self, key: jax.Array) -> LinearState:
        w = jnp.asarray(pad(self.mdp.initial_weights, self.padding), float)
        first = self.learner.init(x := jnp.zeros_like(w))
        return self.first_state(first | {"w": first["w"] + w}, x)

    def start_episode(self, state: LinearState, obs: jax.Array, key: jax.Array) -> LinearState:
        return state._replace(x=self.features(obs), action=self.behave(obs, key))

    def behave(self, obs: jax.Array, key: jax.Array) -> jax.Array:
        return choose(self.mdp.behaviour, obs, own_uniform(key))

    def update(self, state: LinearState, step: Step, key: jax.Array) -> tuple[LinearState, Metrics]:
        pair = step.obs * self.mdp.num_actions + step.action
        rho, pi = lookup(self.mdp.rho.ravel(), pair), lookup(self.mdp.target.ravel(), pair)
        x, *rest = self.transition(state, step, self.features(step.next_obs), rho)[:4]
        t = Transition(x, *map(computed_once, rest))._replace(pi=pi)
        return self.learn(state, t, step, self.behave(step.next_obs, key)), {}

    def measure(self, state: LinearState) -> Metrics:
        # Squares would leave float32's range with extreme rewards. A power of two rounds nothing.
        unit = 2.0 ** np.round(np.log2(self.problem.reward_scale or 1))
        return norms(self.errors, state.learner["w"], unit)

    def diagnose(self, state: LinearState, key: jax.Array) -> Metrics:
        """One draw of the TD target at the start state, and any reward rate."""
        reset_key, action_key, step_key = jax.random.split(key, 3)
        obs, start = self.problem.reset(reset_key)
        action = choose(self.mdp.target, obs, own_uniform(action_key))
        step = self.problem.step(step_key, start, action)
        later = jnp.where(step.terminated, 0, self.features(step.obs) @ state.learner["w"])
        rate = {name: own[0] for name, own in state.learner.items() if name == Average.slot}
        return {"td_target": step.reward + self.learner.core.gamma * later} | rate

    def weights(self, state: LinearState) -> jax.Array:
        return state.learner["w"][..., : self.mdp.features.shape[1]]


def norms(errors: dict[str, tuple[jax.Array, jax.Array]], w: jax.Array, unit: float) -> Metrics:
    return {name: unit * jnp.linalg.norm((M @ w - y) / unit) for name, (M, y) in errors.items()}


def _ignores_zeros(learner: Learner) -> bool:
    """Whether features that are always zero cost nothing. A user's rule might count them."""
    scalars = all(np.ndim(value) == 0 for value in learner.settings().values())
    return learner.core.own_class and not isinstance(learner.core, LSTD) and scalars


def pad(table: Table, count: int) -> Table:
    return np.concatenate([table, np.zeros((*table.shape[:-1], count))], -1)


def _tables(problem: Problem, gamma: float, differential: bool, seed: int) -> tuple[Table, Errors]:
    """A seed's features and errors. The latest are kept, since each cell of a grid asks again."""
    kept = _kept.setdefault(problem, {})
    if (key := (gamma, differential, seed)) not in kept:
        table = problem.env.features_of(seed)
        if len(kept) * table.nbytes > _KEPT_BYTES:
            kept.clear()
        kept[key] = table, error_terms(problem.env, table, gamma, differential)
    return kept[key]


@one_thread()
def error_terms(mdp: FiniteMDP, X: Table, gamma: float, differential: bool) -> Errors:
    moves, reward = mdp.chain(mdp.target)
    shares = mdp.live / mdp.live.sum() if mdp.weighting is None else mdp.weighting
    if differential:
        if gamma != 1:
            raise InputError(f"average reward has no discount; leave gamma at 1, not {gamma}")
        truth, rate = mdp.differential_values()
        # Values are defined up to a constant.
        estimate, truth, reward = X - shares @ X, truth - shares @ truth, reward - rate
    else:
        X = X * mdp.live[:, None]  # A terminal state's value is 0, whatever its features.
        truth, estimate = mdp.values(gamma), X
    # MSPBE = |b - A w|^2 under the inverse of the features' covariance.
    weighted = X.T * (mdp.visits() if mdp.weighting is None else mdp.weighting)
    spread, axes = np.linalg.eigh(weighted @ X)
    used = spread > 1e-12 * spread.max()
    whiten = (axes[:, used] / np.sqrt(spread[used])).T @ weighted
    # Every seed and question needs the same shapes, whatever the rank of its features.
    whiten = np.pad(whiten, ((0, (~used).sum()), (0, 0)))
    # A QR factor gives the same norms in no more rows than columns, however many states there are.
    short = np.linalg.qr(np.sqrt(shares)[:, None] * np.column_stack([estimate, truth]), "r")
    return {
        "rmse": (short[:, :-1], short[:, -1]),
        "rmspbe": (whiten @ (X - gamma * moves @ X), whiten @ reward),
    }
