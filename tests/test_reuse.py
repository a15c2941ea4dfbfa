"""Stored runs and compiled programs serve only the code that made them."""

import os
import sys
import warnings

import jax
import numpy as np
import optax
import pytest
from gymnax.wrappers import LogWrapper
from support import Toy, slow
from threadpoolctl import threadpool_limits

import tdax
from tdax.agents.registry import bind
from tdax.envs.off_policy import four_rooms
from tdax.run import cache
from tdax.study import programs


def total(env, **options):
    return tdax.compare(env, ["sarsa"], seeds=1, episodes=1, **options).episode_return.item()


@pytest.mark.parametrize("lanes", [None, slow(2)])
def test_a_large_constant_is_part_of_the_fingerprint(tmp_path, lanes):
    successors = np.minimum(np.arange(300) + 1, 299)[:, None]
    rewards = np.arange(300.0)[:, None]

    def scaled(factor):
        mdp = tdax.FiniteMDP(np.eye(300)[successors], factor * rewards, terminal=[299])
        return total(mdp, lanes=lanes, out=tmp_path)

    assert (scaled(1), scaled(7)) == (298 * 299 / 2, 7 * 298 * 299 / 2)


@pytest.mark.parametrize("overwrite", [False, slow(True)])
def test_runs_that_call_back_into_python_are_never_reused(tmp_path, overwrite):
    paid = [1.0]

    def reward(t, key):
        return jax.pure_callback(lambda: np.float32(paid[0]), jax.ShapeDtypeStruct((), "float32"))

    env = Toy(reward)
    assert total(env, out=tmp_path) == 5
    paid[0] = 2
    assert total(env, out=tmp_path, overwrite=overwrite) == 10
    assert overwrite or tdax.load(tmp_path / "previous/1").episode_return.item() == 5


def test_agents_that_differ_only_in_a_callback_are_trained_apart():
    def features(size):
        shape = jax.ShapeDtypeStruct((1,), "float32")
        return lambda obs: jax.pure_callback(lambda: np.full(1, size, np.float32), shape)

    agents = {size: tdax.Sarsa(features=features(size), alpha=0.1) for size in (1, 2)}
    runs = tdax.compare(Toy(steps=1), agents, max_steps=1, seeds=1, episodes=1, keep_weights=True)
    np.testing.assert_allclose(runs.weights.values.ravel(), [0.1, 0.2])


def test_a_ref_that_all_runs_would_share_is_refused():
    paid = jax.new_ref(1.0)
    with pytest.raises(tdax.InputError, match="Ref that was made outside"):
        total(Toy(lambda t, key: paid[...]))


def test_a_fingerprint_does_not_depend_on_what_was_traced_before(monkeypatch):
    def fingerprints(agents):
        monkeypatch.setattr(programs, "_recent", [])
        return tdax.Study("cartpole-atdmc", agents, max_steps=77).prepare()._plan.cells.values

    agents = ["sarsa", "dqn:depth=0,warm_up=0"]
    assert (fingerprints(agents) == fingerprints(agents[::-1])[::-1]).all()


def test_overwrite_always_trains(tmp_path, trained):
    for overwrite in (False, False, True):
        tdax.compare("boyan-chain", ["td"], episodes=2, out=tmp_path, overwrite=overwrite)
    assert trained == [10, 0, 10]
    hosts = [tdax.Study("boyan-chain", ["td"], episodes=2).prepare(tmp_path, True) for _ in "ab"]
    for index, host in enumerate(hosts):
        host.train_share(index, 2, "batch")
    hosts[0].run()
    assert trained[3:] == [5, 5, 0]


@pytest.mark.parametrize("wrap", [slow(lambda env: env), LogWrapper])
def test_an_attribute_that_only_the_reset_reads(tmp_path, wrap):
    env = wrap(inner := Toy())
    assert total(env, out=tmp_path) == 5
    inner.first = 2
    assert total(env, out=tmp_path) == 3
    inner.first = 3
    assert tdax.train(env, "sarsa", tdax.seed_key(0), 1)["episode_return"] == 2
    inner.first = 4
    assert tdax.evaluate(env, lambda obs: 0, tdax.seed_key(0), 1) == 1


def test_an_edited_problem_is_solved_again_and_the_name_keeps_its_meaning():
    def rmse(env):
        return tdax.compare(env, ["td"], seeds=1, episodes=2).rmse

    problem = tdax.make_problem("boyan-chain")
    first = rmse(problem)
    problem.env.rewards = 2 * problem.env.rewards
    np.testing.assert_allclose(rmse(problem), 2 * first, rtol=1e-5)
    np.testing.assert_array_equal(rmse("boyan-chain"), first)


@pytest.mark.slow
def test_a_users_optimiser_is_read_again():
    rate = [0.0]
    update = lambda grads, state, params: (jax.tree.map(lambda g: -rate[0] * g, grads), state)  # noqa: E731
    agent = tdax.QLearner(depth=0, optimizer=optax.GradientTransformation(lambda _: (), update))
    options = {"seeds": 1, "episodes": 1, "keep_weights": True}
    still = tdax.compare("cartpole-grl", [agent], **options).weights
    rate[0] = 0.01
    assert (tdax.compare("cartpole-grl", [agent], **options).weights != still).any()


def compile_something(number):
    with cache.disk_cache():
        return jax.jit(lambda x: x * number)(np.float32(1))


def test_a_torn_cache_entry_is_mended_in_silence(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    compile_something(3)
    (entry,) = tmp_path.glob(f"tdax/{sys.implementation.cache_tag}/*-cache")
    entry.write_bytes(torn := entry.read_bytes()[:100])
    with warnings.catch_warnings(action="error"):
        assert compile_something(3) == 3
    assert len(entry.read_bytes()) > len(torn)


def test_the_cache_keeps_its_newest_entries_within_its_bound(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 150_000)
    (tmp_path / "tdax/cpython-399").mkdir(parents=True)
    older, newer = (tmp_path / f"tdax/cpython-399/{name}-cache" for name in "ab")
    for age, entry in enumerate([older, newer]):
        entry.write_bytes(bytes(100_000))
        os.utime(entry, (age, age))
    compile_something(5)
    assert (older.exists(), newer.exists()) == (False, True)


def test_the_tables_that_a_fingerprint_covers_do_not_depend_on_the_cores():
    def tables(threads):
        with threadpool_limits(threads):
            return bind(tdax.TD(), tdax.make_problem(four_rooms())).errors

    np.testing.assert_equal(tables(1), tables(2))
