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


def test_a_wrapper_refuses_a_clash_of_settings_and_the_wrong_order():
    with pytest.raises(tdax.InputError, match="have a setting 'beta'"):
        tdax.atdmc(tdax.atdmc(tdax.TD()))
    with pytest.raises(tdax.InputError, match="average must wrap"):
        tdax.atdmc(tdax.average(tdax.TD()))
