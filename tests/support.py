"""Small environments with known values, and ways to drive tdax from tests."""

import json
import math
import subprocess
import sys

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
import pytest
import xarray as xr
from gymnax.environments import environment, spaces
from transcriptions import MU

import tdax
from tdax.agents.registry import bind, parse_agent
from tdax.analysis.questions import Analysis
from tdax.run.executor import Executor, Stop
from tdax.run.loop import Loop


def sparse(x):
    index = np.argsort(-abs(x), kind="stable")[:2]
    return tdax.Sparse(jnp.asarray(index), jnp.asarray(x[index]), len(x))


def states_after(learner, steps, encode=jnp.asarray):
    """The learner's state after each of `steps`."""
    update, end = jax.jit(learner.update), jax.jit(learner.end_episode)
    state, states = learner.init(encode(steps[0].x)), []
    for step in steps:
        next_x = encode(step.next_x)
        state = update(
            state, tdax.Transition(encode(step.x), step.r, next_x, step.rho, step.rho * MU)
        )
        states.append(state := end(state, next_x) if step.ended else state)
    return states


def weights_after(learner, steps, encode=jnp.asarray):
    return np.array([state["w"] for state in states_after(learner, steps, encode)])


def corridor(length, gamma=0.9):
    """One action, which pays 1 and moves on. Features are one-hot."""
    successors = np.minimum(np.arange(length + 1) + 1, length)[:, None]
    rewards = np.ones((length + 1, 1))
    return tdax.FiniteMDP(np.eye(length + 1)[successors], rewards, terminal=[length], gamma=gamma)


def fork():
    """From 0, action 0 ends with 0.3 and action 1 leads to 1, where the actions pay 1 and -1."""
    successors = np.array([[2, 1], [2, 2], [2, 2]])
    return tdax.FiniteMDP(np.eye(3)[successors], [[0.3, 0], [1, -1], [0, 0]], terminal=[2])


class Toy(environment.Environment):
    """One state and one action. Step `t` pays `reward(t, key)`, from `t = first` to `steps - 1`."""

    def __init__(self, reward=lambda t, key: 1.0, steps=5):
        self.reward, self.steps, self.first = reward, steps, 0

    @property
    def default_params(self):
        return environment.EnvParams(self.steps)

    def observe(self, state, *_):
        return jnp.int32(0)

    def reset_env(self, key, params):
        state = environment.EnvState(self.first)
        return self.observe(state), state

    def step_env(self, key, state, action, params):
        reward, state = self.reward(state.time, key), environment.EnvState(state.time + 1)
        return self.observe(state), state, reward, state.time >= self.steps, {}

    def action_space(self, params=None):
        return spaces.Discrete(1)

    def observation_space(self, params=None):
        return spaces.Discrete(1)


def made_up(steps, survival=False, **attrs):
    """Runs of agents a, b, ... from `[agent, seed, episode]` steps, in which NaN is divergence.

    With four axes, the second is a setting `alpha` that counts from 0.
    """
    steps, dims = np.asarray(steps, float), ("agent", "alpha", "seed", "episode")
    dims = dims if steps.ndim == 4 else dims[:1] + dims[2:]
    labels = list("abcdef"[: len(steps)])
    return xr.Dataset(
        {
            "steps": (dims, steps),
            "episode_return": (dims, -steps),
            "rmse": (dims, steps),
            "diverged": (dims[:-1], np.isnan(steps).any(-1)),
        },
        {
            "agent": labels,
            "seed": np.arange(steps.shape[-2]),
            "episode": np.arange(steps.shape[-1]) + 1,
            "fingerprint": (
                dims[:-2],
                np.arange(math.prod(steps.shape[:-2])).reshape(steps.shape[:-2]),
            ),
            **({"alpha": np.arange(steps.shape[1])} if "alpha" in dims else {}),
        },
        {
            "max_steps": 100,
            "survival": survival,
            "value_bound": 1e6,
            "step_budget": 0,
            "episode_limit": steps.shape[-1],
        }
        | attrs,
    )


def made_up_suite(errors):
    """Runs of one episode on problems p, q, ... from `[agent, problem, seed]` errors."""
    runs = made_up(np.asarray(errors, float)[..., None]).rename(alpha="env")
    labels, facts = list("pqrstu"[: runs.sizes["env"]]), dict(runs.attrs)
    kinds = {"family": ("agent", runs.agent.values), "variant": ("agent", [""] * len(runs.agent))}
    analysis = Analysis(tdax.Mean("rmse"), tdax.Curves("rmse"), [])
    return runs.assign_coords(env=labels, **kinds).assign_attrs(
        problems=json.dumps(dict.fromkeys(labels, facts)),
        analysis=msgspec.json.encode(analysis).decode(),
        title="Made up",
    )


def command(*arguments):
    return [sys.executable, "-m", "tdax", *map(str, arguments)]


def run_command(*arguments, **options):
    return subprocess.run(
        command(*arguments), capture_output=True, text=True, timeout=240, **options
    )


def finish(agent, problem, episodes):
    """The bound agent, and its state after that many episodes of seed 0."""
    loop = Loop(bind(parse_agent(agent)[0], problem))

    @jax.jit
    def state():
        stop = Stop(10**6, episodes, 10**6)
        return Executor().advance(loop, loop.start(tdax.seed_key(0)), stop, episodes)[0].state

    return loop.agent, state()


def program_of(env, agent, **options):
    (job,) = tdax.Study(env, [agent], **options).prepare()._plan.jobs.values()
    return job.program


class Tabular(tdax.Agent):
    """A user's agent, with every optional method and a key in its state."""

    alpha: float = 0.5

    def init(self, key):
        q = jnp.zeros((len(self.problem.env.features), self.problem.num_actions))
        return {"q": q, "starts": 0, "key": key}

    def start_episode(self, state, obs, key):
        return state | {"starts": state["starts"] + 1, "key": key}

    def act(self, state, obs, key):
        noise = jax.random.normal(key, state["q"][obs].shape)
        return state, jnp.argmax(state["q"][obs] + noise + jax.random.normal(state["key"]) * noise)

    def update(self, state, step, key):
        q, at = state["q"], (step.obs, step.action)
        error = step.reward + 0.9 * ~step.terminated * q[step.next_obs].max() - q[at]
        q = q.at[at].add(self.alpha * jax.random.uniform(key) * error)
        return state | {"q": q}, {"td_error": abs(error), "value": q.max()}

    def end_episode(self, state, key):
        return state | {"q": state["q"] * jax.random.uniform(key, minval=0.9)}

    def weights(self, state):
        return state["q"]

    def values(self, weights, obs):
        return weights[obs]

    def measure(self, state):
        return {"starts": state["starts"], "largest": abs(state["q"]).max()}


def slow(*values):
    """A case of a parametrised test that only `make test-all` runs."""
    return pytest.param(*values, marks=pytest.mark.slow)
