"""How runs are shared among blocks, lanes and devices, which must change no result."""

import itertools
import os
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from support import corridor, program_of, slow

import tdax
from tdax.agents.registry import bind, parse_agent
from tdax.run.executor import Executor, Stop
from tdax.run.loop import Loop
from tdax.run.protocol import Recording
from tdax.study import block, programs, workers


def test_seeds_differ_and_a_seed_alone_equals_itself_in_a_batch():
    options = {"episodes": 8, "keep_weights": True}
    agents = ["sarsa+atdmc", "dqn:depth=0,warm_up=0"]
    batch = tdax.compare(
        "cartpole-grl", agents, seeds=5, settings={"epsilon": [0.1, 0.3]}, **options
    )
    alone = tdax.compare(
        "cartpole-grl", agents, seeds=range(3, 4), settings={"epsilon": 0.3}, **options
    )
    xr.testing.assert_equal(batch.sel(seed=[3], epsilon=0.3, drop=True), alone)
    for own in batch.weights.sel(epsilon=0.1).fillna(0).values:
        assert len(np.unique(own, axis=0)) == 5


@pytest.mark.parametrize("env", ["boyan-chain", "random-walk"])
def test_a_predictors_run_does_not_depend_on_its_neighbours(env):
    batch, few = (tdax.compare(env, ["td+atdmc"], seeds=seeds) for seeds in (70, range(29, 40)))
    xr.testing.assert_equal(batch.sel(seed=few.seed), few)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        slow("random-walk", {"episodes": 300}),
        slow("random-walk", {"diagnostics": True}),
        ("continuing-chain-cut", {"steps": 3000, "every": 7}),
    ],
)
def test_lanes_that_begin_episodes_apart_record_the_same_runs(float64, env, options):
    options = {"seeds": 5, "settings": {"alpha": [0.02, 9]}, "max_steps": 60} | options
    kernel, lanes = (tdax.compare(env, ["td+atdmc"], lanes=n, **options) for n in (None, 7))
    assert kernel.diverged.mean("seed").values.tolist() == [[0, 1]]
    for name in kernel:
        np.testing.assert_allclose(kernel[name], lanes[name], rtol=1e-6, atol=1e-9, err_msg=name)


def test_a_lane_does_not_wait_for_a_longer_episode():
    loop = Loop(bind(parse_agent("td")[0], tdax.make_problem("random-walk")))
    executor = Executor(lanes=True, stride=8, wait=False)

    def run(seed):
        return executor.advance(loop, loop.start(tdax.seed_key(seed)), Stop(10**6, 99, 10**6), 64)

    runs, rows, _ = jax.jit(jax.vmap(run))(jnp.arange(20))
    assert runs.episodes.min() < runs.episodes.max()
    assert np.isfinite(rows["steps"]).sum(1).tolist() == runs.episodes.tolist()
    # Each has played through all 64 strides, idle only in the rest of an episode's last one.
    assert (np.nansum(np.ceil(rows["steps"] / 8), 1) + runs.episode.steps / 8 == 64).all()


def primitives(jaxpr):
    for eqn in jaxpr.eqns:
        yield eqn.primitive.name
        for inner in jax.extend.core.jaxprs_in_params(eqn.params):
            yield from primitives(inner)


@pytest.mark.parametrize(
    ("env", "agent", "conditions"),
    [
        ("random-walk", "gtd2+atdmc", 0),
        ("cartpole-atdmc", "sarsa", 0),
        ("cartpole-atdmc", "sarsa+atdmc", 4),  # Episodes, strides, the way back and older chunks.
        ("CartPole-v1", "fast-dqn", 0),
        slow("cartpole-grl", "grl", 4),  # Episodes, strides, the refit and the generation.
    ],
)
def test_a_call_on_an_accelerator_asks_the_host_only_to_share_a_costly_end(env, agent, conditions):
    traced = program_of(env, agent, lanes=2).lowering("advance", jax.devices()[0]).jaxpr
    assert not traced.effects  # A callback would be one.
    assert sum(name in ("while", "cond") for name in primitives(traced)) == conditions


@pytest.mark.parametrize(
    ("devices", "runs", "lanes"), [(1, 100, 100), (1, 101, 51), (4, 100, 25), (4, 404, 51)]
)
def test_accelerators_take_all_runs_at_once_or_in_equal_blocks(monkeypatch, devices, runs, lanes):
    agent = bind(parse_agent("td")[0], tdax.make_problem("boyan-chain"))
    program = SimpleNamespace(run_bytes=500)
    memory = {"bytes_limit": 4 * 100 * (500 + programs._ROW_BYTES)}
    card = mock.Mock(platform="gpu", memory_stats=lambda: memory)
    monkeypatch.setattr(programs, "worker_devices", lambda timed: [card] * devices)
    monkeypatch.setattr(programs, "_program", lambda *args: (program, None))
    assert programs._layout(agent, Recording(), runs, None)[:2] == (lanes, True)


def test_a_grid_compiles_once_and_an_agent_without_the_setting_trains_once():
    study = tdax.Study(
        "boyan-chain",
        ["td", "td+atdmc", "td+atdmc:beta=0.3"],
        settings={"beta": [0.1, 0.2, 0.3], "lam": [0, 0.5]},
    )
    jobs = study.prepare()._plan.jobs.values()
    assert (len(jobs), len({job.program for job in jobs})) == (8, 2)
    runs = study.run()
    assert runs.rmse.dims == ("agent", "beta", "lam", "seed", "episode")
    np.testing.assert_array_equal(runs.rmse[2, 0], runs.rmse[1, 2])


@pytest.mark.parametrize("lanes", [None, 2])
def test_a_long_run_keeps_only_its_own_records(monkeypatch, lanes):
    held, results = [], block.Block.results

    def watched(each):
        held.extend(values for piece in each._episode_rows._pieces for values in piece.values())
        return results(each)

    monkeypatch.setattr(block.Block, "results", watched)
    tdax.compare("boyan-chain", ["td"], seeds=1, episodes=300, lanes=lanes)
    assert all(values.base is None for values in held)
    assert sum(values.size for values in held) == 4 * 300


def test_a_timed_lane_gets_the_whole_time_of_an_episode_that_outlasts_a_call(monkeypatch):
    monkeypatch.setattr(block, "time", SimpleNamespace(perf_counter=itertools.count().__next__))
    monkeypatch.setattr(workers.Pace, "steps", lambda *_: 250)
    runs = tdax.compare(corridor(600), ["td"], seeds=1, episodes=2, timed=True, lanes=1)
    assert runs.seconds.values.ravel().tolist() == [3, 3]  # Each call takes a second.


def test_timed_runs_take_turns_seed_by_seed(monkeypatch):
    order, finish = [], workers.Queue.finish

    def watched(*arguments):
        order.extend((finished := finish(*arguments))[0].seeds)
        return finished

    monkeypatch.setattr(workers.Queue, "finish", watched)
    options = {"seeds": 3, "episodes": 1, "settings": {"eta": [0.1, 0.2]}, "timed": True}
    tdax.compare("boyan-chain", ["td", "gtd"], **options)
    assert order == [0, 0, 0, 1, 1, 1, 2, 2, 2]


@pytest.mark.optimised
@pytest.mark.slow
def test_several_devices_share_the_runs_and_importing_changes_no_setting():
    script = """
import jax
before = dict(jax.config.values)
import tdax
from tdax.run.program import Program
used, compiled = set(), Program.compiled
Program.compiled = lambda self, name, device: used.add(device.id) or compiled(self, name, device)
for lanes in (None, 8):
    print(float(tdax.compare("boyan-chain", ["td"], seeds=600, lanes=lanes).rmse.mean()))
assert used == {0, 1, 2}, used
assert all(jax.config.values[name] == value for name, value in before.items())
"""
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    expected = float(tdax.compare("boyan-chain", ["td"], seeds=600).rmse.mean())
    assert list(map(float, done.stdout.split())) == pytest.approx([expected] * 2, rel=1e-5)
