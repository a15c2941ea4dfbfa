"""Finite MDPs on gymnax's interface, which solve for their own exact values."""

from collections.abc import Callable, Collection, Sequence, Set
from typing import Any, Self

import gymnasium
import jax
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from numpy.typing import ArrayLike
from scipy.sparse import csgraph

from tdax.core.blas import one_thread
from tdax.core.errors import InputError
from tdax.core.tables import Table, Tabulated, choose, lookup
from tdax.envs import toy_text
from tdax.envs.hosted import make_gymnasium

_LEAK = 1e-10  # Keeps sums over an endless episode finite, and their ratios as they are.


@struct.dataclass
class FiniteState(environment.EnvState):
    index: jax.Array


class FiniteMDP(Tabulated):
    """An MDP with `S` states and `A` actions, with features and a policy to evaluate.

    Observations are state indices.

    Args:
        transitions: `[S, A, S]` probabilities. Rows of terminal states are ignored.
        rewards: `[S, A]` or `[S, A, S]`.
        features: `[S, d]`. One-hot by default. For linear learners it may be a function, which
            draws them for each seed from a NumPy generator.
        target: `[S, A]`, the policy to evaluate. Uniform by default.
        behaviour: `[S, A]`, the policy that acts. The target by default.
        start: A state, or `[S]` probabilities.
        terminal: The states that end an episode. With none, the task is continuing.
        gamma: The discount of agents that set none. At 1, network agents keep their 0.99.
        cut: For a continuing task, the chance that entering a state ends an episode
            while the stream goes on: a variable discount. A number or `[S]`.
        initial_weights: `[d]`, for linear learners; in control, for each action. Zero by default.
        weighting: `[S]`, how much each state counts in the errors. By default the RMSE counts
            non-terminal states equally, and the RMSPBE by the behaviour policy's visits.
        max_steps: The time limit. By default 10,000, or windows of 100 if nothing ever stops.
        name: For titles and result files.
    """

    # If any, prediction learns the values of these episodic MDPs, from the stream of this one.
    questions: Sequence[FiniteMDP] = ()

    def __init__(
        self,
        transitions: ArrayLike,
        rewards: ArrayLike,
        features: ArrayLike | Callable[[np.random.Generator], ArrayLike] | None = None,
        target: ArrayLike | None = None,
        behaviour: ArrayLike | None = None,
        *,
        start: int | ArrayLike = 0,
        terminal: Collection[int] = (),
        gamma: float = 1.0,
        cut: float | ArrayLike = 0.0,
        initial_weights: ArrayLike | None = None,
        weighting: ArrayLike | None = None,
        max_steps: int | None = None,
        name: str = "finite-mdp",
    ) -> None:
        moves = _table("transitions", transitions, ("S", "A", "S"))
        S, A = moves.shape[:2]
        if S != A == moves.shape[2]:
            raise InputError(
                f"transitions must be in the order states, actions, states, and "
                f"{list(moves.shape)} looks like actions, states, states; "
                "give transitions.swapaxes(0, 1)"
            )
        self.live = ~np.isin(np.arange(S), _states("terminal", terminal, S))
        if not self.live.any():
            raise InputError("every state is terminal; leave at least one out of terminal")
        self.continuing = bool(self.live.all())
        self.transitions = self._distribution("transitions", moves, (S, A, S))
        paid = _table("rewards", rewards, (S, A), (S, A, S))
        self.rewards = np.broadcast_to(paid.reshape(S, A, -1), (S, A, S))
        if callable(features):
            self.draw, features = features, features(np.random.default_rng(0))
        self.features = _table("features", np.eye(S) if features is None else features, (S, "d"))
        uniform = np.full((S, A), 1 / A)
        self.target = self._distribution("target", uniform if target is None else target, (S, A))
        acting = self.target if behaviour is None else behaviour
        self.behaviour = self._distribution("behaviour", acting, (S, A))
        for state, action in np.argwhere((self.target > 0) & (self.behaviour == 0)):
            raise InputError(
                f"the target policy takes action {action} in state {state} and the behaviour "
                "policy never does; give that action some probability in behaviour"
            )
        if np.ndim(start) == 0:
            start = np.arange(S) == _states("start", start, S)
        self.start = _normalised("start", _table("start", start, (S,)))
        if self.start[~self.live].any():
            raise InputError("start includes a terminal state; start somewhere else")
        cuts = _table("cut", cut, (), (S,))
        if not 0 <= gamma <= 1 or cuts.min() < 0 or cuts.max() > 1:
            raise InputError(f"gamma and cut must lie in [0, 1], not {gamma} and {cuts.max()}")
        if cuts.any() and not self.continuing:
            raise InputError("cut is for continuing tasks; remove it or the terminal states")
        self.stop = np.where(self.live, cuts, 1.0)
        d = self.features.shape[1]
        weights = np.zeros(d) if initial_weights is None else initial_weights
        self.initial_weights = _table("initial_weights", weights, (d,))
        self.weighting = (
            None if weighting is None else _shares(_table("weighting", weighting, (S,)))
        )
        self.gamma, self._name = gamma, name
        self._max_steps = (10_000 if self.stop.any() else 100) if max_steps is None else max_steps

    @classmethod
    def from_gymnasium(cls, env: str | gymnasium.Env, **options: Any) -> Self:
        """The table of a toy-text environment, such as `"FrozenLake-v1"`, with its time limit.

        States keep their numbers, and one terminal state is added. Outcomes that lead to the same
        state pay their mean reward. `options` are the constructor's, such as `gamma` and `target`.
        """
        if isinstance(env, str):
            env = make_gymnasium(env.removeprefix("gymnasium:"))
        return cls(**toy_text.arrays_of(env) | options)

    def features_of(self, seed: int) -> Table:
        """The `[S, d]` features that this seed learns with."""
        if self.draw is None:
            return self.features
        return _table("features", self.draw(np.random.default_rng(seed)), self.features.shape)

    def _distribution(self, name: str, value: ArrayLike, shape: tuple[int, ...]) -> Table:
        table = _table(name, value, shape)
        table[~self.live] = table[self.live][:1]
        return _normalised(name, table)

    @property
    def rho(self) -> Table:
        """The `[S, A]` importance ratios."""
        taken = self.behaviour > 0
        return np.divide(self.target, self.behaviour, out=np.ones(taken.shape), where=taken)

    @property
    def reach(self) -> float:
        """1 over the least chance that an action has under the likelier policy. ABTD needs it."""
        likelier = np.maximum(self.target, self.behaviour)[self.live]
        return max([1 / likelier[likelier > 0].min(), *(each.reach for each in self.questions)])

    def chain(self, policy: Table) -> tuple[Table, Table]:
        """Under `policy`: the `[S, S]` moves that do not end the episode, and mean rewards."""
        joint = (policy * self.live[:, None])[..., None] * self.transitions
        return joint.sum(1) * (1 - self.stop), (joint * self.rewards).sum((1, 2))

    @one_thread()
    def values(self, gamma: float | None = None) -> Table:
        """The target policy's exact state values, shape `[S]`."""
        gamma = self.gamma if gamma is None else gamma
        moves, reward = self.chain(self.target)
        if gamma == 1:
            exits = np.flatnonzero(moves.sum(1) < 1 - 1e-12)
            to_exit = csgraph.dijkstra(moves.T > 0, indices=exits, min_only=True)
            for state in np.flatnonzero(np.isinf(to_exit)):
                raise InputError(
                    f"from state {state} the target policy never ends, so with gamma = 1 it has no "
                    "value; set gamma below 1, add a terminal state or a cut, or use NAME+average"
                )
        return np.linalg.solve(np.eye(len(reward)) - gamma * moves, reward)

    @one_thread()
    def differential_values(self) -> tuple[Table, float]:
        """A continuing task's `[S]` differential values, with mean zero, and its reward rate."""
        moves, reward = self.chain(self.target)
        S = len(reward)
        system = np.block([[np.eye(S) - moves, np.ones((S, 1))], [np.ones((1, S)), np.zeros(1)]])
        if self.stop.any() or np.linalg.matrix_rank(system) <= S:
            raise InputError(
                "average reward needs a continuing task with one recurrent class and no cuts; "
                "use a discount instead"
            )
        solution = np.linalg.solve(system, np.append(reward, 0))
        return solution[:-1], float(solution[-1])

    @one_thread()
    def visits(self) -> Table:
        """The share of steps that the behaviour policy takes from each state, shape `[S]`."""
        moves = np.einsum("sa,sat->st", self.behaviour, self.transitions) * self.live
        visits = np.linalg.solve(np.eye(len(moves)) - (1 - _LEAK) * moves.T, self.start)
        return np.maximum(visits, 0) / visits.sum()

    def length_spread(self) -> float:
        """The standard deviation of an episode's length, as a share of its mean."""
        if not self.stop.any():
            return 0.0
        moves = (1 - _LEAK) * self.chain(self.behaviour)[0]
        mean = np.linalg.solve(np.eye(len(moves)) - moves, np.ones(len(moves)))
        square = np.linalg.solve(np.eye(len(moves)) - moves, 2 * mean - 1)
        return float(np.sqrt(max(self.start @ square / (self.start @ mean) ** 2 - 1, 0)))

    def step_env(
        self, key: jax.Array, state: FiniteState, action: jax.Array, params: Any
    ) -> tuple[jax.Array, FiniteState, jax.Array, jax.Array, dict[str, Any]]:
        # Only reachable successors are listed, so a step does not slow as S grows.
        most = int((self.transitions > 0).sum(-1).max())
        successors = np.argsort(self.transitions == 0, -1, kind="stable")[..., :most]
        odds = np.take_along_axis(self.transitions, successors, -1)
        paid = np.take_along_axis(self.rewards, successors, -1)
        move, cut = jax.random.uniform(key, (2,))
        pair = state.index * self.num_actions + action
        outcome = pair * most + choose(odds.reshape(-1, most), pair, move)
        index = lookup(successors.astype(np.int32).ravel(), outcome)
        if np.isin(self.stop, (0, 1)).all():
            ended = lookup(self.stop[successors].ravel() == 1, outcome)
        else:
            ended = cut < lookup(self.stop, index)
        return index, FiniteState(state.time + 1, index), lookup(paid.ravel(), outcome), ended, {}

    def reset_env(self, key: jax.Array, params: Any) -> tuple[jax.Array, FiniteState]:
        possible = np.flatnonzero(self.start).astype(np.int32)
        index = lookup(possible, choose(self.start[None, possible], 0, jax.random.uniform(key)))
        return index, FiniteState(0, index)

    @property
    def default_params(self) -> environment.EnvParams:
        return environment.EnvParams(self._max_steps)

    @property
    def name(self) -> str:
        return self._name

    @property
    def num_actions(self) -> int:
        return self.transitions.shape[1]

    def action_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(len(self.transitions))


def _table(name: str, value: ArrayLike, *shapes: tuple[int | str, ...]) -> Table:
    """A finite array with one of `shapes`, in which a letter stands for any size."""
    try:
        table = np.array(value, dtype=np.float64)
    except TypeError, ValueError:
        raise InputError(f"{name} must be a rectangular array of numbers") from None
    if not table.size or not any(
        len(shape) == table.ndim
        and all(isinstance(n, str) or n == m for n, m in zip(shape, table.shape, strict=True))
        for shape in shapes
    ):
        wanted = " or ".join(f"[{', '.join(map(str, shape))}]" for shape in shapes)
        raise InputError(f"{name} must have shape {wanted}, not {list(table.shape)}")
    if not np.isfinite(table).all():
        raise InputError(f"{name} holds NaN or infinity; every entry must be finite")
    return table


def _normalised(name: str, table: Table) -> Table:
    totals = table.sum(-1, keepdims=True)
    for *row, _ in np.argwhere((abs(totals - 1) > 1e-5) | (table < 0)):
        where = str(list(map(int, row))) if row else ""
        raise InputError(
            f"{name}{where} must be probabilities, at least 0 and with sum 1; "
            f"their sum is {totals[tuple(row)][0]:g} and the least is {table[tuple(row)].min():g}"
        )
    return table / totals


def _shares(weighting: Table) -> Table:
    if weighting.min() < 0 or not weighting.any():
        raise InputError("weighting must be at least 0 in every state, and above 0 in some")
    return weighting / weighting.sum()


def _states(name: str, value: Any, count: int) -> Table:
    states = np.asarray(sorted(value) if isinstance(value, Set) else value)
    if states.dtype == bool or not np.isin(states, np.arange(count)).all():
        raise InputError(f"{name} must give states by number, from 0 to {count - 1}, not {states}")
    return states
