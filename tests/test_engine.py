import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import xarray as xr
from support import Toy, corridor, fork, program_of, slow

import tdax
from tdax.agents.exploration import any_of, candidates
from tdax.agents.registry import METHODS
from tdax.envs import catalog

SMALL_GRL = "grl:start_episode=1,refit_steps=2,generated=8,depth=0,gan_width=8,refit_batch=4"


def test_a_users_rule_sees_the_features_as_given_and_padding_changes_nothing(float64):
    class Own(tdax.TD):
        def update(self, s, t):
            assert t.x.shape == s["w"].shape == (10,)
            return super().update(s, t)

    agents = {"own": tdax.auto(Own()), "padded": "td+auto"}
    runs = tdax.compare("random-walk", agents, seeds=2, episodes=10, keep_weights=True)
    assert runs.state_bytes[0] < runs.state_bytes[1]
    for name in ("weights", "rmse", "rmspbe"):
        np.testing.assert_allclose(*runs[name], rtol=1e-9)


@pytest.mark.slow
def test_the_chunk_changes_no_result_of_a_study(float64):
    # The time limit of 20 steps lies above, at and below the chunk.
    agents = {n: tdax.atdmc(tdax.Sarsa(epsilon=1), beta=0.01).replace(chunk=n) for n in (7, 20, 21)}
    options = {"seeds": 3, "episodes": 8, "max_steps": 20, "keep_weights": True, "lanes": 3}
    runs = tdax.compare("cartpole-atdmc", agents, **options)
    assert runs.steps.min() < runs.steps.max() == 20
    np.testing.assert_allclose(runs.weights[1:], runs.weights[[0, 0]], atol=1e-12)


def test_agents_on_one_seed_meet_the_same_episodes_which_differ_from_each_other():
    steps = tdax.compare("random-walk", ["td", "etd+atdmc"], seeds=2).steps.values
    np.testing.assert_array_equal(steps[0], steps[1])
    assert len(np.unique(steps[0, 0])) > 50

    def paid(agent):
        env = Toy(lambda t, key: jax.random.uniform(key))
        return (
            tdax.compare(env, [agent], seeds=1, episodes=3).episode_return.values.ravel().tolist()
        )

    assert paid("sarsa") == paid("dqn:depth=0")
    assert len(set(paid("sarsa"))) == 3


@pytest.mark.parametrize("x64", [False, slow(True)])
def test_every_agent_and_environment_has_stable_types(x64):
    envs = [env for env in catalog.NAMES if env != "collision"]  # `train` draws no features.
    pairs = [("boyan-chain", name) for name in METHODS] + [(env, "sarsa") for env in envs]
    with jax.enable_x64(x64):
        for env, agent in [*pairs, ("Acrobot-v1", "sarsa"), ("Breakout-MinAtar", "dqn")]:
            out = jax.eval_shape(
                lambda key, e=env, a=agent: tdax.train(e, a, key, 2), jax.random.key(0)
            )
            assert out["weights"].dtype == (np.float64 if x64 else np.float32)


def test_a_run_is_a_function_of_a_key():
    study = tdax.compare("boyan-chain", ["gtd2+atdmc"], seeds=3, episodes=20)
    own = jax.jit(jax.vmap(lambda n: tdax.train("boyan-chain", "gtd2+atdmc", tdax.seed_key(n), 20)))
    np.testing.assert_allclose(own(jnp.arange(3))["rmse"], study.rmse[0], rtol=1e-4)


@pytest.mark.parametrize(
    "agent",
    ["td:alpha=1", "sarsa:alpha=1", "td+atdmc:alpha=0,beta=1", "sarsa+atdmc:alpha=0,beta=1"],
)
def test_a_time_limit_bootstraps_from_the_true_last_state(agent):
    # State 3 is only ever seen as the last one, and keeps the value that it starts with.
    mdp = corridor(5)
    mdp.initial_weights[3] = 10
    runs = tdax.compare(mdp, [agent], seeds=1, episodes=3, max_steps=3, keep_weights=True)
    np.testing.assert_allclose(runs.weights[0, 0, :4], 10, rtol=1e-5)  # 1 + 0.9 * 10
    assert runs.steps.values.ravel().tolist() == [3, 3, 3]


def test_sarsa_learns_the_values_of_its_own_policy():
    runs = tdax.compare(
        fork(), ["sarsa:alpha=0.01,epsilon=0.5"], seeds=50, episodes=3000, keep_weights=True
    )
    values = runs.weights.mean("seed").values.reshape(2, 3)[:, :2]
    np.testing.assert_allclose(values, [[0.3, 1], [0.5, -1]], atol=0.03)  # 0.75 - 0.25


def test_ties_are_broken_at_random():
    values, keys = jnp.array([1.0, 0.0, 1.0]), jax.random.split(tdax.seed_key(0), 6000)
    for choose, expected in [
        (lambda key: tdax.EpsilonGreedy(epsilon=0.3).choose(values, key), [0.45, 0.1, 0.45]),
        (lambda key: any_of(candidates(values, False), key), [0.5, 0, 0.5]),
        (lambda key: any_of(candidates(values, True), key), [1 / 3] * 3),
    ]:
        np.testing.assert_allclose(np.bincount(jax.vmap(choose)(keys)) / 6000, expected, atol=0.02)


@pytest.mark.parametrize("lanes", [None, 4])
@pytest.mark.parametrize(("env", "agent"), [("boyan-chain", "td"), ("cartpole-atdmc", "sarsa")])
def test_a_diverging_run_is_flagged_and_harms_no_other(env, agent, lanes):
    options = {"seeds": 2, "episodes": 30, "lanes": lanes}
    both = tdax.compare(env, [agent], settings={"alpha": [0.02, 50]}, **options)
    alone = tdax.compare(env, [agent], settings={"alpha": 0.02}, **options)
    assert both.diverged.values.tolist() == [[[False, False], [True, True]]]
    assert both.steps.sel(alpha=50, episode=30).isnull().all()
    xr.testing.assert_equal(both.sel(alpha=0.02, drop=True), alone)


def test_a_step_budget_leaves_unfinished_episodes_nan():
    runs = tdax.compare(corridor(4), ["td"], seeds=1, steps=1003)
    assert runs.steps.values.ravel().tolist() == [4] * 250
    mixed = tdax.compare("random-walk", ["td"], seeds=20, steps=1000)
    assert mixed.steps.isnull().any()
    assert (mixed.steps.sum("episode") <= 1000).all()
    assert mixed.steps.min() >= 10


@pytest.mark.slow
def test_diagnostics_and_timing_do_not_change_training():
    options = {"seeds": 2, "episodes": 4, "keep_weights": True}
    plain = tdax.compare("cartpole-grl", [SMALL_GRL], **options)
    watched = tdax.compare("cartpole-grl", [SMALL_GRL], diagnostics=True, **options)
    np.testing.assert_array_equal(plain.weights, watched.weights)
    assert watched.dynamics_error.notnull().all()
    plain, timed = (tdax.compare("boyan-chain", ["td"], seeds=2, timed=t) for t in (False, True))
    np.testing.assert_array_equal(plain.rmse, timed.rmse)
    assert (timed.seconds > 0).all()


def test_schedules_count_environment_steps():
    agents = {"td": tdax.TD(alpha=optax.piecewise_constant_schedule(0.5, {6: 0.0}))}
    rmse = tdax.compare(corridor(3), agents, seeds=1, episodes=4).rmse.values.ravel()
    assert rmse[0] > rmse[1] == rmse[2] == rmse[3]


def test_a_runs_memory_does_not_depend_on_the_length_of_its_episodes():
    sizes = {
        program_of("cartpole-atdmc", "sarsa+atdmc", max_steps=n).run_bytes for n in (10, 10**6)
    }
    assert len(sizes) == 1


def test_tuning_picks_on_its_own_seeds():
    study = tdax.Study("boyan-chain", ["td"], tune={"alpha": [0.001, 0.5, 50]})
    np.testing.assert_array_equal(
        study.run().rmse, tdax.compare("boyan-chain", ["td:alpha=0.5"]).rmse
    )
    with pytest.raises(tdax.InputError, match="overlap"):
        study.replace(tune_seeds=range(5, 20)).run()


def test_tuning_trains_only_the_agents_that_have_a_tuned_setting(trained):
    tdax.compare("boyan-chain", ["td", "td+atdmc"], seeds=3, episodes=2, tune={"beta": [0.1, 1]})
    assert trained == [2 * 20, 2 * 3]


@pytest.mark.slow
def test_agents_may_differ_in_array_bounds_or_be_swept_over_a_flag(tmp_path):
    agents = {n: tdax.Sarsa(bounds=(np.full(4, -n), np.full(4, n))) for n in (1, 2)}
    steps = tdax.compare("cartpole-grl", agents, episodes=9).steps
    assert (steps[0] != steps[1]).any()

    class Flagged(tdax.TD):
        on: bool = True

    runs = tdax.compare("boyan-chain", [Flagged()], settings={"on": [True, False]}, out=tmp_path)
    assert tdax.best(runs).shape[0] == 1
    assert tdax.load(tmp_path).on.values.tolist() == [True, False]


def test_a_budget_too_small_for_an_episode_gives_the_worst_score(tmp_path):
    runs = tdax.compare("boyan-chain", ["td"], steps=3, out=tmp_path)
    assert tdax.summarise(runs).no_episode[0] == 10
    assert tdax.Mean("steps", better="lower")(runs).min() == runs.max_steps
    assert 14 < tdax.Mean("rmse")(runs).min() < 15  # An error needs no episode to be known.
    assert (runs.unfinished_return == -9).all()


def test_a_users_environment_without_a_time_limit_is_refused():
    class Unlimited(tdax.FiniteMDP):
        default_params = gymnax.EnvParams()

    with pytest.raises(tdax.InputError, match="time limit of 1 step"):
        tdax.make_problem(Unlimited(np.ones((1, 1, 1)), [[0]]))
