"""`auto`: its two rules against transcriptions, and what it promises."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
import transcriptions
from gymnax.environments import environment, spaces
from support import slow, sparse, weights_after
from tdax.experiments.generated_mdps import random_mdp
from transcriptions import random_steps

import tdax
from tdax.agents.registry import bind, parse_agent


def test_prediction_equals_its_transcription(float64):
    steps = random_steps(7, 80)
    found = weights_after(tdax.auto(tdax.TD(gamma=0.9)), steps)[-1]
    np.testing.assert_allclose(found, transcriptions.auto_prediction(steps, 0.9), atol=1e-10)


def test_control_equals_its_transcription(float64):
    def bits(x):
        return 1.0 * (x > 0)

    steps = random_steps(7, 60, off_policy=False)
    steps, gamma = [s._replace(x=bits(s.x), next_x=bits(s.next_x)) for s in steps], 0.9
    w, D = np.zeros((2, 5))
    ends = [0, *(t + 1 for t, step in enumerate(steps) if step.ended)]
    for number, episode in enumerate(steps[a:b] for a, b in itertools.pairwise(ends)):
        seen, e = [], 0
        for x, r, y, *_ in episode:
            e = np.where(x, x, gamma * 0.6 * e)
            w = w + (r + gamma * w @ y - w @ x) * e / 2 / (1 + 0.26 * number)
            seen.append((x, r + gamma * w @ y - w @ x, w @ x, w @ y))
        C, G = 0, seen[-1][-1]
        for x, error, v, v_next in seen[::-1]:
            G = v + error + gamma * 0.89 * (G - v_next)
            C = C + (G - v) * x
        d = sum(2 * step.x for step in episode)
        D = np.where(d > 0, 0.99 * D + d, D)
        share = np.minimum(1, np.where(C > 0, 2, 0.5) * d / np.maximum(D, 1e-99))
        w = w + share * C / np.maximum(d, 1e-99)
    found = weights_after(tdax.auto(tdax.Sarsa(gamma=gamma)), steps)[-1]
    np.testing.assert_allclose(found, w, atol=1e-10)


@pytest.mark.parametrize("encode", [jnp.asarray, slow(sparse)])
@pytest.mark.parametrize("name", ["td", "sarsa", *map(slow, ("gtd", "tdrc", "mc", "lstd"))])
def test_no_unit_of_a_feature_or_of_reward_matters(float64, name, encode):
    steps, units = random_steps(8), np.array([1e-4, 3, 1, 700, 0.02])
    scaled = [s._replace(x=s.x * units, next_x=s.next_x * units, r=s.r * 1e5) for s in steps]
    learner = parse_agent(f"{name}+auto")[0]
    expected, found = (
        weights_after(learner.for_features(np.array([own[0].x, own[0].x + own[1].x])), own, encode)
        for own in (steps, scaled)
    )
    np.testing.assert_allclose(found * units / 1e5, expected, atol=1e-9)


@pytest.mark.optimised
def test_control_learns_with_gaussians_on_a_space_without_bounds():
    class Line(environment.Environment):
        default_params = environment.EnvParams(max_steps_in_episode=200)

        def reset_env(self, key, params):
            return jnp.zeros(1), environment.EnvState(time=0)

        def step_env(self, key, state, action, params):  # Its `time` serves as its place.
            at = jnp.maximum(state.time + 2 * action - 1, 0)
            return jnp.array([at / 20]), state.replace(time=at), -1.0, at >= 20, {}

        def action_space(self, params):
            return spaces.Discrete(2)

    sarsa = tdax.Sarsa(features=lambda obs: jnp.exp(-50 * (obs[0] - jnp.linspace(0, 1, 11)) ** 2))
    runs = tdax.compare(Line(), [tdax.auto(sarsa)], seeds=10, episodes=100)
    assert runs.steps.isel(episode=slice(50, None)).mean(skipna=False) < 30  # The least is 20.


def test_a_study_is_as_free_of_units_in_float32():
    mdp, rng = random_mdp(2001), np.random.default_rng(0)
    units = 10 ** rng.uniform(-6, 6, mdp.features.shape[1])
    policies = {"target": mdp.target, "behaviour": mdp.behaviour, "gamma": mdp.gamma}
    policies["terminal"] = np.flatnonzero(~mdp.live)
    scaled = tdax.FiniteMDP(mdp.transitions, mdp.rewards * 1e12, mdp.features * units, **policies)
    plain, found = (
        tdax.compare(each, ["td+auto"], steps=500, every=100).rmse_by_step for each in (mdp, scaled)
    )
    np.testing.assert_allclose(found / 1e12, plain, 1e-2)


def test_it_keeps_a_users_settings_and_ignores_a_problems():
    def chosen(agent):
        return bind(parse_agent(agent)[0], tdax.make_problem("random-walk")).learner.chosen

    assert chosen("tdc+auto") == {"alpha", "eta", "lam"}
    assert chosen("tdc+auto:lam=0") == {"alpha", "eta"}
    assert chosen(tdax.auto(tdax.TD(alpha=0.1))) == {"lam"}


@pytest.mark.optimised
def test_it_follows_a_change_of_rewards():
    rng, ring = np.random.default_rng(0), np.eye(5)
    states = np.cumsum(rng.integers(2, size=23_001)) % 5
    reward = np.where(np.arange(23_000) < 20_000, 1, -1) * (states[:-1] == 0) + rng.normal(
        0, 0.1, 23_000
    )
    logged = tdax.Transition(ring[states[:-1]], reward, ring[states[1:]])
    values = np.linalg.solve(ring - 0.4 * (ring + np.roll(ring, 1, 1)), -ring[0])
    w = tdax.learn(tdax.auto(tdax.TD(gamma=0.8)), logged, np.zeros(23_000))["w"]
    np.testing.assert_allclose(w, values, atol=0.1 * abs(values).max())


@pytest.mark.optimised
def test_it_stays_bounded_where_td_diverges():
    runs = tdax.compare("baird", ["td+auto", "td:alpha=0.01"], steps=20_000, whole_runs=True)
    assert runs.diverged.sum("seed").values.tolist() == [0, 10]
