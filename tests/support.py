"""Small environments with known values, and ways to drive tdax from tests."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np

import tdax


def sparse(x):
    index = np.argsort(-abs(x), kind="stable")[:2]
    return tdax.Sparse(jnp.asarray(index), jnp.asarray(x[index]), len(x))


def states_after(learner, steps, encode=jnp.asarray):
    """The learner's state after each of `steps`."""
    update, end = jax.jit(learner.update), jax.jit(learner.end_episode)
    state, states = learner.init(encode(steps[0].x)), []
    for step in steps:
        next_x = encode(step.next_x)
        state = update(state, tdax.Transition(encode(step.x), step.r, next_x, step.rho))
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


def command(*arguments):
    return [sys.executable, "-m", "tdax", *map(str, arguments)]


def run_command(*arguments, **options):
    return subprocess.run(
        command(*arguments), capture_output=True, text=True, timeout=240, **options
    )
