"""Every executor against the plain loop of `run/reference.py`, compiled as users get them."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.flatten_util import ravel_pytree
from support import Tabular, slow

import tdax
from tdax.agents.registry import METHODS, WRAPPERS, bind, parse_agent
from tdax.core.lanes import masked
from tdax.envs.chains import random_walk
from tdax.run.reference import plain_run

STEPS, EVERY, MAX_STEPS, SEEDS = 150, 25, 13, 3
TINY = "width=4,depth=1,batch_size=4,pool_size=20"
GAN = "start_episode=2,refit_steps=2,refit_batch=2,generated=4,gan_width=2"


class Leaky(tdax.Sarsa):
    """A subclass that moves every weight at every step."""

    def update(self, s, t):
        return super().update(s, t) | {"w": 0.9 * s["w"] + s["e"] + 0.01}


class Drifting(tdax.DQN):
    """A subclass that also changes its state when it acts."""

    def act(self, state, obs, key):
        q = state.q._replace(params=jax.tree.map(jnp.sin, state.q.params))
        return super().act(state._replace(q=q), obs, key)


def off_policy():
    """The random walk, with a reward for every step, since few of these short episodes end."""
    mdp = random_walk()
    mdp.rewards = mdp.rewards - 0.1
    return mdp


CASES = {
    "td+atdmc": ("boyan-chain", tdax.atdmc(tdax.TD(alpha=optax.linear_schedule(0.5, 0.1, 99)))),
    "gtd+eq24": (off_policy(), "gtd+eq24:decay=0.1"),
    "gtd2+auto": ("continuing-chain-cut", "gtd2+auto"),
    "tdc+average": ("continuing-chain", "tdc+average:lam=0.5"),
    **{
        name: (off_policy(), f"{name}:lam=0.5")
        for name in ("tdrc", "htd", "etd", "true-online-td", "lstd", "swift-td", "proximal-gtd2")
    },
    "gtd2-lambda+adam": ("walk-inverted", "gtd2-lambda+adam:lam=0.5"),
    "vtrace+adagrad": ("collision", "vtrace+adagrad:lam=0.5"),
    "tree-backup+rmsprop": ("walk-tabular", "tree-backup+rmsprop:lam=0.5"),
    "abtd": ("walk-dependent", "abtd:lam=0.7"),
    "n-step-sarsa": ("cliff-walking", "n-step-sarsa"),
    "mc": ("continuing-chain", "mc"),
    "sarsa+atdmc": ("cartpole-atdmc", "sarsa+atdmc:tilings=2,tiles=2"),
    "true-online-sarsa": ("continuing-chain-cut", "true-online-sarsa:lam=0.5"),
    "q-learning": ("cartpole-atdmc", "q-learning:tilings=2,tiles=2,lam=0.5"),
    "expected-sarsa+auto": ("boyan-chain", "expected-sarsa+auto"),
    "dqn": (
        "cartpole-grl",
        f"dqn:{TINY},updates=2,double=true,target_period=3,warm_up=9,update_period=2",
    ),
    "pqn": ("cartpole-grl", "pqn:envs=1,rollout=8,minibatches=2,width=4,schedule_steps=200"),
    "grl": ("cartpole-grl", f"grl:{TINY},{GAN}".replace("depth=1", "depth=0")),
    "fast-dqn+generated": ("cartpole-grl", f"fast-dqn+generated:{TINY},{GAN},source=dynamics"),
    "Leaky": ("cartpole-grl", Leaky(tilings=2, tiles=1)),
    "Drifting": ("boyan-chain", Drifting(depth=0, batch_size=2, warm_up=0)),
    "Tabular": ("boyan-chain", Tabular()),
}


def test_the_cases_cover_every_agent_and_wrapper():
    assert {part for name in CASES for part in name.split("+")} >= {*METHODS, *WRAPPERS}


def by_the_plain_loop(agent, moments):
    """What a study should record of these moments, worked out in NumPy."""
    measure = jax.jit(agent.measure)
    measures = [measure(moment.state) for moment in moments]
    ends = [t for t, moment in enumerate(moments) if moment.closed is not None]
    rewards = np.array([moment.step.reward for moment in moments[1:]])
    each_step = {f"mean_{name}": [m[name] for m in measures[:-1]] for name in measures[0]}
    for name in moments[1].metrics.keys() - {"value"}:
        each_step[name] = [moment.metrics[name] for moment in moments[1:]]
    if agent.problem.continuing and "rmse" not in measures[0]:
        each_step["reward_rate"] = rewards
    expected = {
        "steps": np.diff([0, *ends]),
        "episode_return": [part.sum() for part in np.split(rewards, ends)[:-1]],
        "episodes_by_step": np.diff(
            np.searchsorted(ends, range(-EVERY, STEPS + 1, EVERY), "right")
        ),
        "weights": ravel_pytree(agent.weights(moments[-1].state))[0],
    }
    for name in measures[0]:
        expected[name] = [measure(moments[t].closed)[name] for t in ends]
        expected[f"{name}_by_step"] = [m[name] for m in measures[::EVERY]]
    for name, values in each_step.items():
        expected[name] = [part.mean() for part in np.split(np.array(values), ends)[:-1]]
        expected[f"{name}_by_step"] = [np.nan, *np.reshape(values, (-1, EVERY)).mean(1)]
    return expected


@pytest.mark.optimised
@pytest.mark.parametrize(
    ("case", "plain_xla"),
    [("Tabular", True), *((case, False) for case in ("td+atdmc", "sarsa+atdmc", "dqn", "Leaky"))]
    + [slow(case, True) for case in CASES if case != "Tabular"],
)
def test_every_executor_equals_the_plain_loop(float64, case, plain_xla):
    env, method = CASES[case]
    agent = bind(parse_agent(method)[0], tdax.make_problem(env, MAX_STEPS)).for_seed(1)
    moments = list(itertools.islice(plain_run(agent, tdax.seed_key(1)), STEPS + 1))
    expected = by_the_plain_loop(agent, moments)
    assert np.any(expected["weights"])
    options = {"steps": STEPS, "every": EVERY, "max_steps": MAX_STEPS, "keep_weights": True}
    for executor in ({}, {"lanes": 2}, {"plain_xla": True})[: 3 if plain_xla else 2]:
        # Only the kernel leans on how it is compiled.
        jax.config.update("jax_disable_most_optimizations", bool(executor) and not plain_xla)
        runs = tdax.compare(env, [method], seeds=SEEDS, **options, **executor).isel(agent=0, seed=1)
        for name, values in expected.items():
            found = runs[name].values[: len(values)]
            np.testing.assert_allclose(found, values, 1e-7, 1e-8, err_msg=f"{name} {executor}")
        assert runs.steps.count() == len(expected["steps"])


@pytest.mark.parametrize("case", ["sarsa+atdmc", slow("Leaky"), slow("Drifting"), slow("Tabular")])
def test_a_run_in_a_users_vmap_stops_at_its_own_last_episode(float64, case):
    env, method = CASES[case]
    agent, found = bind(parse_agent(method)[0], tdax.make_problem(env)), []
    runs = jax.jit(jax.vmap(lambda n: tdax.train(env, method, tdax.seed_key(n), 3)))(jnp.arange(4))
    shortest = int(runs["steps"].sum(1).argmin())
    assert np.ptp(runs["steps"].sum(1)) > 0
    for moment in plain_run(agent, tdax.seed_key(shortest)):
        found += [moment] * (moment.closed is not None)
        if len(found) == 3:
            break
    expected = ravel_pytree(agent.weights(found[-1].state))[0]
    np.testing.assert_allclose(runs["weights"][shortest], expected, atol=1e-9)


WRITES = [
    lambda x, i: jax.lax.dynamic_update_index_in_dim(x, x.sum(), i, 0),
    lambda x, i: x.at[jnp.array([i, 1])].add(jnp.nan),
    lambda x, i: x.at[i].set(5) + 1,
    lambda x, i: x.at[i].add(1).at[0].add(1),
    lambda x, i: x,
]


@given(st.sampled_from(WRITES), st.integers(-5, 5), st.booleans())
def test_masking_a_write_equals_masking_the_whole_array(write, place, swap):
    def change(state):
        a, b = write(state[0], state[2]), write(state[1], state[2])
        return (b, a, 3) if swap else (a, a + b, 3)

    state = jnp.arange(4.0), -jnp.arange(4.0), jnp.int32(place)
    found = jax.vmap(lambda flag: masked(flag, change, state))(jnp.array([True, False]))
    for lanes, changed, same in zip(found, change(state), state, strict=True):
        np.testing.assert_array_equal(lanes, [changed, same])
