import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import transcriptions
from hypothesis import given
from hypothesis import strategies as st
from support import sparse, weights_after
from transcriptions import random_steps

import tdax
from tdax.envs.chains import random_walk


@given(st.integers(0, 10**6), st.floats(0, 1), st.sampled_from([None, 1, 3, 64]))
def test_the_correction_is_the_forward_view_at_any_chunk_length(seed, gamma, chunk):
    steps = random_steps(seed, 12)
    episode = steps[: [step.ended for step in steps].index(True) + 1]
    with jax.enable_x64(True):
        plain = tdax.TD(alpha=0.3, lam=0.5, gamma=gamma)
        history = weights_after(plain, episode)
        learner = tdax.atdmc(plain, beta=0.7).replace(chunk=chunk)
        found = weights_after(learner, episode, sparse if chunk else jnp.asarray)[-1]
    values = [w @ step.x for w, step in zip(history, episode, strict=True)]
    C = transcriptions.forward_view(episode, values, history[-1] @ episode[-1].next_x, gamma)
    np.testing.assert_allclose(found, history[-1] + 0.7 * C, atol=1e-10)


@pytest.mark.slow
def test_the_default_is_unbiased_off_policy_and_equation_24_is_not():
    walk, settings = random_walk(), {"alpha": 0, "beta": 0.002, "gamma": 0.95}
    walk.features = np.eye(11, 10)  # The same span as its own, and far quicker to learn.
    agents = ["td+atdmc", "td+eq24"]
    runs = tdax.compare(
        walk, agents, seeds=200, episodes=3000, settings=settings, keep_weights=True
    )
    default, eq24 = runs.weights.mean("seed").values @ walk.features[:10].T
    np.testing.assert_allclose(default, walk.values(0.95)[:10], atol=0.015)
    assert walk.values(0.95)[0] == pytest.approx(0.209, abs=0.001)
    assert eq24[0] == pytest.approx(0.086, abs=0.015)


@pytest.mark.parametrize("control", [False, True])
def test_auto_equals_its_transcription(float64, control):
    steps, gamma = random_steps(7, 60, off_policy=not control), 0.9
    w, first, D, last = np.zeros((4, 5))
    ends = [0, *(t + 1 for t, step in enumerate(steps) if step.ended)]
    for episode in (steps[a:b] for a, b in itertools.pairwise(ends)):
        seen = []
        for x, r, y, rho, _ in episode:
            w = w + 0.1 * rho * (r + gamma * w @ y - w @ x) * x
            seen.append(
                (
                    x,
                    rho * (r + gamma * w @ y - w @ x),
                    0.99 if control else min(rho, 1),
                    w @ x,
                    w @ y,
                )
            )
        C, G = 0, seen[-1][-1]
        for x, error, c, v, v_next in seen[::-1]:
            G = v + error + gamma * c * (G - v_next)
            C = C + (G - v) * x
        d = sum(step.x * step.x.sum() for step in episode)
        on, full = d > 0, C / np.maximum(d, 1e-99)
        if control:
            D = D + d
            w = w + on * np.minimum(1, np.where(C > 0, 2, 0.5) * d / np.maximum(D, 1e-99)) * full
        else:
            D = np.maximum(D, d) if (C * last)[D > 0] @ (1 / D[D > 0]) > 0 else D + d
            share = np.minimum(1, 2 * d / np.maximum(D, 1e-99))
            first = w = np.where(on, first + share * (w - first + full), w)
            last = np.where(on, C, last)
    learner = tdax.auto((tdax.Sarsa if control else tdax.TD)(alpha=0.1, gamma=gamma))
    np.testing.assert_allclose(weights_after(learner, steps)[-1], w, atol=1e-10)


@pytest.mark.parametrize("rule", [tdax.TD, tdax.Sarsa])
@pytest.mark.parametrize(("reward", "feature"), [(100, 1), (1, 100)])
def test_auto_does_not_depend_on_scale(float64, rule, reward, feature):
    steps = random_steps(8)
    scaled = [s._replace(x=s.x * feature, next_x=s.next_x * feature, r=s.r * reward) for s in steps]
    found = weights_after(tdax.auto(rule(alpha=0.1 / feature**2)), scaled)
    expected = weights_after(tdax.auto(rule(alpha=0.1)), steps) * reward / feature
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_wrapper_refuses_a_clash_of_settings_and_the_wrong_order():
    with pytest.raises(tdax.InputError, match="have a setting 'beta'"):
        tdax.atdmc(tdax.atdmc(tdax.TD()))
    with pytest.raises(tdax.InputError, match="average must wrap"):
        tdax.atdmc(tdax.average(tdax.TD()))
