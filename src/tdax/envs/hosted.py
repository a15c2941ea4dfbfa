"""Gymnasium environments, which Python steps on the host, outside any compiled program."""

import dataclasses
import functools
import operator
import pickle
from collections.abc import Callable, Iterator
from copy import deepcopy

import cloudpickle
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments.environment import EnvParams

from tdax.core.code import code_hash
from tdax.core.errors import InputError, describe, unknown
from tdax.core.flow import PyTree
from tdax.core.problem import Obs, Problem
from tdax.core.spaces import Masked, Space, bare, is_array, keys_of, leaves_of

DEFAULT_LIMIT = 10_000  # For an environment that has none.
_TRIAL_STEPS = 100


class Maker:
    """Makes copies of an environment, and gives its spaces as a gymnax environment would."""

    def __init__(self, make: Callable[[], gymnasium.Env], sample: gymnasium.Env) -> None:
        self.make, self._spaces = make, (sample.action_space, sample.observation_space)

    def action_space(self, params: object = None) -> Space:
        return self._spaces[0]

    def observation_space(self, params: object = None) -> Space:
        return self._spaces[1]


def make_gymnasium(name: str, **arguments: object) -> gymnasium.Env:
    try:
        return gymnasium.make(name, disable_env_checker=True, **arguments)
    except gymnasium.error.NameNotFound:
        raise unknown("Gymnasium environment", name, gymnasium.registry) from None
    except Exception as error:
        cause = describe(error).partition(" was raised from the environment creator")[0]
        raise InputError(f"Gymnasium cannot make {name}: {cause}") from error


def layers(env: gymnasium.Env) -> Iterator[gymnasium.Env]:
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers(env.env)


def time_limit(env: gymnasium.Env) -> int:
    limits = (each for each in layers(env) if isinstance(each, gymnasium.wrappers.TimeLimit))
    return min((each._max_episode_steps for each in limits), default=DEFAULT_LIMIT)


@dataclasses.dataclass(frozen=True, eq=False)
class HostedProblem(Problem):
    """A Gymnasium environment. `env` is its `Maker`.

    Attributes:
        gives_masks: Whether its `info` holds an `action_mask`.
        source: What its copies are made from, beside their own classes and attributes.
        new_limit: Whether `max_steps` replaces the limit of its `TimeLimit`.
    """

    gives_masks: bool = False
    source: object = None
    new_limit: bool = False
    hosted = True

    @classmethod
    def of(
        cls, make: Callable[[], gymnasium.Env], sample: gymnasium.Env, source: object
    ) -> HostedProblem:
        """The problem of the environments that `make` gives. `sample` is one, and is closed."""
        with sample:
            name = sample.spec.id if sample.spec else type(sample.unwrapped).__name__
            try:
                _, info = first = sample.reset(seed=0)
                if not isinstance(first, tuple) or not isinstance(info, dict):
                    raise TypeError(f"it gave {first!r:.40}")
                maker, masks = Maker(make, sample), "action_mask" in info
            except Exception as error:
                raise InputError(
                    f"{name} needs both spaces, and a reset(seed=...) that gives (obs, info); "
                    f"it raised {describe(error)}"
                ) from error
        return cls(name, maker, EnvParams(time_limit(sample)), gives_masks=masks, source=source)

    def with_max_steps(self, max_steps: int) -> HostedProblem:
        return dataclasses.replace(super().with_max_steps(max_steps), new_limit=True)

    @property
    def masked(self) -> bool:
        return self.gives_masks and self.use_masks

    def blank_obs(self) -> Obs:
        def zeros(space: Space) -> jax.Array:
            if not is_array(space):
                raise InputError(
                    f"{self.name} has observations of a {type(space).__name__} space, which have "
                    "no fixed shape; wrap it to give arrays"
                )
            return jnp.zeros(space.shape, jax.dtypes.canonicalize_dtype(space.dtype))

        obs = jax.tree.map(zeros, leaves_of(self.env.observation_space()))
        return Masked(obs, jnp.zeros(self.num_actions, bool)) if self.masked else obs

    @functools.cached_property
    def obs_size(self) -> int:
        """The numbers in an observation with its mask."""
        return sum(leaf.size for leaf in jax.tree.leaves(jax.eval_shape(self.blank_obs)))

    def typed(self, action: PyTree) -> PyTree:
        """`action` in NumPy's and Python's types, since Gymnasium's spaces refuse JAX's."""

        def typed(space: Space, part: np.ndarray) -> object:
            return np.array(part, space.dtype) if space.shape else int(part)

        return jax.tree.map(typed, leaves_of(self.env.action_space()), action)

    @functools.cached_property
    def own_actions(self) -> list[PyTree]:
        return [self.typed(self.actions.decode(number)) for number in range(self.num_actions)]

    @functools.cached_property
    def places(self) -> list[tuple[list[object], slice]]:
        """The keys that lead to each array of an observation, and its place in a row of numbers."""
        leaves = jax.tree.leaves_with_path(bare(jax.eval_shape(self.blank_obs)))
        ends = np.cumsum([leaf.size for _, leaf in leaves]).tolist()
        pairs = zip(leaves, ends, strict=True)
        return [(keys_of(path), slice(end - leaf.size, end)) for (path, leaf), end in pairs]

    def check(self) -> None:
        self.trial  # noqa: B018

    @functools.cached_property
    def trial(self) -> Trial:
        try:
            return _try_out(self)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"a trial of {self.name} met {describe(error)}; step must give (obs, reward, "
                "terminated, truncated, info), and obs every part of its space"
            ) from error


class Copy:
    """One run's environment. It writes observations, with any mask, into rows of numbers."""

    length: int  # Of the episode so far.

    def __init__(self, problem: HostedProblem, pickled: bytes | None = None) -> None:
        self._problem, self._actions, self._limit = problem, problem.own_actions, problem.max_steps
        self._places, self._masked = problem.places, problem.masked
        self.env, self.length = pickle.loads(pickled) if pickled else (problem.env.make(), 0)
        if problem.sticky and not pickled:
            self.env = gymnasium.wrappers.StickyAction(self.env, problem.sticky)
        for layer in layers(self.env) if problem.new_limit else ():
            if isinstance(layer, gymnasium.wrappers.TimeLimit):
                layer._max_episode_steps = self._limit

    def pickled(self) -> bytes:
        return cloudpickle.dumps((self.env, self.length))

    def reset(self, row: np.ndarray, seed: int | None = None) -> None:
        self.length = 0
        self._write(row, *self.env.reset(seed=seed))

    def step(self, row: np.ndarray, action: int) -> tuple[float, bool, bool]:
        """The reward, and whether the episode has terminated or been cut."""
        own = self._actions[action]  # An environment may change an array that it is given.
        return self.apply(row, own if type(own) is int else deepcopy(own))

    def apply(self, row: np.ndarray, action: PyTree) -> tuple[float, bool, bool]:
        """`step`, for an action in the environment's own form."""
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.length += 1
        self._write(row, obs, info, terminated)
        return float(reward), bool(terminated), bool(truncated) or self.length >= self._limit

    def _write(
        self, row: np.ndarray, obs: Obs, info: dict[str, PyTree], last: bool = False
    ) -> None:
        for keys, place in self._places:
            part = np.asarray(functools.reduce(operator.getitem, keys, obs) if keys else obs)
            if part.size != place.stop - place.start:
                raise InputError(
                    f"an observation of {self._problem.name} has an array of shape {part.shape}, "
                    f"where its space has {place.stop - place.start} numbers"
                )
            row[place] = part.ravel()
        if self._masked:
            actions, name = self._problem.actions, self._problem.name
            row[place.stop :] = 1 if last else actions.read_mask(info["action_mask"], name)


@dataclasses.dataclass(frozen=True)
class Trial:
    """What some random steps showed of an environment.

    Attributes:
        identity: Changes with its code and attributes. None if those do not fix its runs.
        resumable: Whether a pickled copy goes on as the original does, as Box2D's do not.
    """

    identity: str | None
    resumable: bool


def _try_out(problem: HostedProblem) -> Trial:
    def started() -> tuple[Copy, np.ndarray]:
        (copy := Copy(problem)).reset(row := np.zeros(problem.obs_size), 0)
        return copy, row

    def attributes(copy: Copy) -> list[dict[str, str | None]]:
        own = ({n: x for n, x in vars(each).items() if n != "env"} for each in layers(copy.env))
        return [{name: code_hash(value) for name, value in each.items()} for each in own]

    (copy, row), (twin, twin_row) = started(), started()
    with copy.env, twin.env:
        # An attribute that differs between two copies, such as a time, says nothing of the runs.
        pairs = zip(attributes(copy), attributes(twin), strict=True)
        shared = [sorted(one.items() & other.items()) for one, other in pairs]
        seen = _wander(problem, copy, row)
        repeatable = seen == _wander(problem, twin, twin_row)
        try:
            restored = Copy(problem, copy.pickled())
        except Exception:  # Pickling runs the environment's own methods.
            return Trial(None, False)
        with restored.env:
            expected = _wander(problem, copy, row.copy())
            try:
                resumable = _wander(problem, restored, row) == expected
            except Exception:
                resumable = False
    classes = [type(each) for each in layers(copy.env)]
    identity = code_hash((problem.source, problem.new_limit, classes, shared, seen))
    return Trial(identity if repeatable else None, resumable and repeatable)


def _wander(problem: HostedProblem, copy: Copy, row: np.ndarray) -> bytes:
    """All that some random steps show. Refuses observations that leave their space."""
    rng, seen, shapes = np.random.default_rng(0), [], jax.eval_shape(problem.blank_obs)
    for _ in range(_TRIAL_STEPS):
        leaves = [row[place] for _, place in problem.places]
        problem.refuse_outside(jax.tree.unflatten(jax.tree.structure(bare(shapes)), leaves))
        allowed = row[-problem.num_actions :] if problem.masked else np.ones(problem.num_actions)
        outcome = copy.step(row, int(rng.choice(np.flatnonzero(allowed))))
        if any(outcome[1:]):
            copy.reset(row)
        seen.append(np.append(row, outcome))
    return np.stack(seen).tobytes()
