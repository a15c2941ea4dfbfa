"""PQN, and runs with several environments."""

import itertools

import flax.linen as nn
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from support import fork, slow

import tdax
from tdax.agents.registry import bind
from tdax.run.reference import plain_rounds

SMALL = {"envs": 3, "rollout": 4, "minibatches": 2, "width": 4, "depth": 1}


def test_a_rollout_makes_the_update_of_a_numpy_transcription(float64):
    options = {"envs": 3, "rollout": 14, "minibatches": 1, "epochs": 1, "lam": 0.5, "gamma": 0.9}
    agent = tdax.PQN(**options, network=nn.Dense(2, use_bias=False), optimizer=optax.sgd(0.1))
    agent = bind(agent, tdax.make_problem("CartPole-v1", 6, theta_threshold_radians=0.06))
    first, *moments = itertools.islice(plain_rounds(agent, tdax.seed_key(0)), 15)
    steps, w = [moment.step for moment in moments], first.state.q.params["params"]["kernel"]
    assert any(s.terminated.any() for s in steps)
    assert any((s.truncated & ~s.terminated).any() for s in steps[:-1])
    gradient, G = np.zeros((4, 2)), None
    for obs, action, reward, next_obs, terminated, truncated in steps[::-1]:
        later = (next_obs @ w).max(1)
        tail = later if G is None else np.where(truncated, later, (later + G) / 2)
        G = reward + 0.9 * ~terminated * tail
        gradient += obs.T @ (np.eye(2)[action] * (obs @ w - G[:, None])) / 42
    found = moments[-1].state.q.params["params"]["kernel"]
    np.testing.assert_allclose(found, w - 0.1 * gradient, atol=1e-7)


@pytest.mark.optimised
@pytest.mark.parametrize("executor", [{}, slow({"lanes": 2}), slow({"plain_xla": True})])
def test_a_study_counts_the_plain_rounds_step_by_step(float64, executor):
    steps, every = 152, 19  # Both fall inside rounds.
    method = tdax.PQN(**SMALL, schedule_steps=200)
    agent = bind(method, tdax.make_problem("CartPole-v1", 13))
    _, *moments = itertools.islice(plain_rounds(agent, tdax.seed_key(1)), 52)
    rewards = np.array([moment.step.reward for moment in moments])
    ended = np.array([moment.step.terminated | moment.step.truncated for moment in moments])
    totals, returns, ends = np.zeros(3), [], []
    for step in range(steps):
        totals[step % 3] += rewards.flat[step]
        if ended.flat[step]:
            returns.append(totals[step % 3])
            ends.append(step + 1)
            totals[step % 3] = 0
    options = {"steps": steps, "every": every, "max_steps": 13, "keep_weights": True}
    runs = tdax.compare("CartPole-v1", [method], seeds=2, **options, **executor).isel(
        agent=0, seed=1
    )
    np.testing.assert_array_equal(runs.episode_return.dropna("episode"), returns)
    counts = np.diff(np.searchsorted(ends, range(-every, steps + 1, every), "right"))
    np.testing.assert_array_equal(runs.episodes_by_step, counts)
    learned = ravel_pytree(agent.weights(moments[steps // 3 - 1].state))[0]
    np.testing.assert_allclose(runs.weights, learned, 1e-7, 1e-8)


@pytest.mark.optimised
@pytest.mark.slow
def test_it_learns_a_probes_values_and_stops_at_the_episodes_asked_for():
    agent = tdax.PQN(**SMALL | {"envs": 150, "depth": 0}, gamma=0.8, learning_rate=0.05, lam=0)
    agent = agent.set(epsilon=1, schedule_steps=60_000)
    runs = tdax.compare(fork(), [agent], seeds=1, episodes=40_001, keep_weights=True)
    assert runs.steps.count() == 40_001
    bias, kernel = np.split(runs.weights.values.ravel(), [2])
    np.testing.assert_allclose(kernel.reshape(-1, 2)[:2] + bias, [[0.3, 0.8], [1, -1]], atol=0.05)


def test_its_schedules_span_a_studys_steps():
    prepared = tdax.Study("CartPole-v1", [tdax.PQN(**SMALL)], steps=1000).prepare()
    (job,) = prepared._plan.jobs.values()
    rates = [(job.agent.at(n).learning_rate, job.agent.at(n).epsilon) for n in (0, 50, 500)]
    np.testing.assert_allclose(rates, [(5e-4, 1), (4.75e-4, 0.525), (2.5e-4, 0.05)], 1e-5)


@pytest.mark.parametrize(
    ("env", "agent", "message"),
    [
        ("CartPole-v1", "pqn:minibatches=5", "must divide a rollout's 4096 steps"),
        ("gymnasium:CartPole-v1", "pqn:envs=2", "leave envs at 1"),
        ("CartPole-v1", "pqn:filters=8", r"rows, columns, channels"),
        ("CartPole-v1", tdax.PQN(q_network=tdax.ScaledQNetwork()), "keeps no statistics"),
    ],
)
def test_bad_settings_are_refused(env, agent, message):
    with pytest.raises(tdax.InputError, match=message):
        tdax.Study(env, [agent]).prepare()
