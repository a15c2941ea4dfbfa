"""Gymnasium environments: against compiled twins, exact values, and their own faults."""

import shutil
import threading

import gymnasium
import jax
import numpy as np
import pytest
import xarray as xr
from gymnasium import spaces
from support import Tabular, slow

import tdax
from tdax.envs.hosted import Copy
from tdax.study import signatures

SUCCESSORS = np.clip(np.arange(5)[:, None] + [-1, 1], 0, 4)
REWARDS = np.arange(10).reshape(5, 2) / 10 - 1


class Hall(gymnasium.Env):
    """Five states in a row. With `slip`, an action is sometimes reversed."""

    observation_space, action_space = spaces.Discrete(5), spaces.Discrete(2)

    def __init__(self, slip=0.0):
        self.slip = slip

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        assert self.action_space.contains(action)
        action ^= self.np_random.random() < self.slip
        reward, self.state = REWARDS[self.state, action], SUCCESSORS[self.state, action]
        return self.state, reward, self.state == 4, False, {}


def same_runs(found, expected, **tolerance):
    for name in expected.keys() - {"crashed", "greedy_return"}:
        np.testing.assert_allclose(found[name], expected[name], err_msg=name, **tolerance)


class Anywhere(Tabular):
    def init(self, key):
        return {"q": jax.numpy.zeros((5, 2)), "starts": 0, "key": key}


@pytest.mark.parametrize(
    ("agent", "options"),
    [
        (Anywhere(), {}),
        slow(Anywhere(), {"lanes": 2}),
        slow("dqn:width=4,depth=1,batch_size=4,warm_up=9", {"diagnostics": True}),
        slow("q-learning:alpha=0.3,lam=0.5,gamma=0.9", {"episodes": 5}),
        slow("sarsa+atdmc:alpha=0.3,gamma=0.9", {}),
        slow("grl:depth=0,start_episode=2,refit_steps=2,refit_batch=2,gan_width=2", {}),
    ],
)
def test_a_run_equals_that_on_a_compiled_twin(float64, agent, options):
    twin = tdax.FiniteMDP(np.eye(5)[SUCCESSORS], REWARDS, terminal=[4])
    options = options | {"steps": 90, "every": 20, "max_steps": 7, "keep_weights": True, "seeds": 3}
    hosted, compiled = (tdax.compare(env, [agent], **options) for env in (Hall, twin))
    assert hosted.steps.max() == 7 > hosted.steps.min()
    same_runs(hosted, compiled, rtol=1e-7, atol=1e-9)


def test_cartpole_moves_as_gymnaxs_does():
    compiled, copy = (
        tdax.make_problem("CartPole-v1"),
        Copy(tdax.make_problem("gymnasium:CartPole-v1")),
    )
    step, rng, ends = jax.jit(compiled.step), np.random.default_rng(0), 0
    copy.reset(row := np.zeros(4), 0)
    for action in rng.integers(2, size=200):
        out = step(tdax.seed_key(0), compiled.state_of(np.float32(row)), action)
        reward, terminated, _ = copy.step(row, action)
        np.testing.assert_allclose(row, out.obs, atol=1e-5)
        assert (reward, terminated) == (out.reward, out.terminated)
        if terminated:
            ends += 1
            copy.reset(row)
    assert ends > 3


@pytest.mark.slow
@pytest.mark.optimised
def test_sarsa_learns_cartpole_as_it_does_on_gymnaxs():
    claim = tdax.Claim(
        "", tdax.Arm("sarsa", {"env": "a"}), "~", tdax.Arm("sarsa", {"env": "b"}), margin=25
    )
    envs = {"a": "gymnasium:CartPole-v1", "b": "CartPole-v1"}
    runs = tdax.compare(envs, ["sarsa"], seeds=60, episodes=40, max_steps=200, claims=[claim])
    assert tdax.verdicts(runs).verdict[0] == "holds"
    assert runs.episode_return[..., -5:].mean() > 3 * runs.episode_return[..., 0].mean()


def optimal_values(mdp, horizon):
    values = np.zeros(len(mdp.live))
    for _ in range(horizon):
        values = mdp.live * (mdp.transitions * (mdp.rewards + values)).sum(-1).max(-1)
    return mdp.start @ values


@pytest.mark.parametrize(
    ("name", "horizon", "published"),
    [("FrozenLake-v1", 100, 0.744), ("CliffWalking-v1", 50, -13), ("Taxi-v4", 30, 7.93)],
)
def test_a_toy_texts_table_has_its_known_optimum(name, horizon, published):
    assert optimal_values(tdax.FiniteMDP.from_gymnasium(name), horizon) == pytest.approx(
        published, abs=0.001
    )


def test_a_table_gives_the_mean_return_that_its_environment_pays():
    name, going_right = "CliffWalkingSlippery-v1", np.eye(4)[[1] * 49]
    moves, reward = (mdp := tdax.FiniteMDP.from_gymnasium(name)).chain(going_right)
    exact = mdp.start @ sum(np.linalg.matrix_power(moves, t) for t in range(5)) @ reward
    played = tdax.evaluate(f"gymnasium:{name}", lambda obs: 1, jax.random.key(0), 1500, max_steps=5)
    assert abs(played.mean() - exact) < 4 * played.std() / 1500**0.5
    with pytest.raises(tdax.InputError, match="no table"):
        tdax.FiniteMDP.from_gymnasium("Blackjack-v1")


@pytest.mark.optimised
@pytest.mark.parametrize(
    ("name", "agent", "steps", "episodes", "optimum", "within"),
    [
        ("CliffWalking-v1", "q-learning:alpha=0.5,gamma=1", 10_000, 1, -13, 0),
        slow("Taxi-v4", "q-learning:alpha=1,gamma=1", 100_000, 1000, 7.93, 0.3),
        slow(
            "FrozenLake-v1",
            "q-learning:alpha=0.3,decay=1e-4,epsilon=0.5",
            150_000,
            2000,
            0.744,
            0.06,
        ),
        # Sutton and Barto's optimal policy loses about 0.045 a hand.
        slow(
            "Blackjack-v1",
            "q-learning:alpha=0.1,decay=1e-4,epsilon=0.5,gamma=1",
            100_000,
            20_000,
            -0.045,
            0.03,
        ),
    ],
)
def test_q_learning_finds_the_known_optimum(name, agent, steps, episodes, optimum, within):
    env = f"gymnasium:{name}"
    runs = tdax.compare(env, [agent], seeds=1, steps=steps, keep_weights=True)
    policy = tdax.greedy_policy(env, agent, runs.weights[0, 0])
    returns = tdax.evaluate(env, policy, jax.random.key(0), episodes)
    assert returns.mean() == pytest.approx(optimum, abs=within)


def slippery():
    """Its wrapper keeps a time, which differs between copies, and a lambda."""
    env = gymnasium.wrappers.RecordEpisodeStatistics(Hall(0.2))
    return gymnasium.wrappers.TransformReward(env, lambda reward: 2 * reward)


def test_a_longer_budget_goes_on_only_from_this_users_pickles(tmp_path, taken, monkeypatch):
    def run(steps, out=None, **options):
        taken.clear()
        options = {"seeds": 3, "every": 50, "evaluate": 2, "max_steps": 9} | options
        return tdax.compare(slippery, ["sarsa"], steps=steps, out=out, **options)

    run(100, tmp_path / "mine")
    shutil.copytree(tmp_path / "mine", tmp_path / "theirs")
    resumed = run(250, tmp_path / "mine")
    assert sum(taken) == 3 * 150
    monkeypatch.setattr(signatures, "_secret", lambda: b"another")
    with pytest.warns(UserWarning, match="not written from this account"):
        unbroken = run(250, tmp_path / "theirs")
    assert sum(taken) == 3 * 250
    xr.testing.assert_identical(resumed, unbroken)
    assert np.isfinite(resumed.greedy_return).all()
    same_runs(resumed, run(250, evaluate=None))


class Forgetful(Hall, gymnasium.utils.EzPickle):
    """Pickles as its constructor's arguments, as Box2D's and Atari's do."""

    def __init__(self):
        Hall.__init__(self, 0.2)
        gymnasium.utils.EzPickle.__init__(self)


class Locked(Hall):
    def __init__(self):
        self.slip, self.lock = 0, threading.Lock()


class Unseeded(Hall):
    def step(self, action):
        return super().step(int(np.random.default_rng().integers(2)))


@pytest.mark.parametrize(
    ("env", "reusable", "resumable"),
    [
        (Hall(0.3), True, True),
        (Forgetful, True, False),
        (Locked, False, False),
        (Unseeded, False, False),
    ],
)
def test_only_what_can_be_trusted_is_reused_or_resumed(env, reusable, resumable):
    trial = tdax.make_problem(env).trial
    assert (trial.identity is not None, trial.resumable) == (reusable, resumable)


def test_an_edit_that_a_trial_never_meets_changes_the_identity():
    def identity(bonus=1, table=(1,), test="=="):
        names = {"__name__": "mine", "Hall": Hall, "TABLE": table}
        source = f"""
def prize(): return {bonus}
class Mine(Hall):
    def step(self, action):
        if self.state {test} 9:
            return 0, prize() * TABLE[0], True, False, {{}}
        return super().step(action)
"""
        exec(source, names)
        return tdax.make_problem(names["Mine"]).trial.identity

    assert identity() == identity()
    assert len({identity(), identity(bonus=2), identity(table=(2,)), identity(test=">")}) == 4


def test_an_environment_that_raises_loses_no_other_run(tmp_path, trained):
    class Flaky(Hall):
        def reset(self, *, seed=None, options=None):
            self.life = 30 if seed == 2 else getattr(self, "life", 10**9)
            return super().reset(seed=seed)

        def step(self, action):
            self.life -= 1
            if self.life < 0 and not (tmp_path / "mended").exists():
                raise RuntimeError("lost the simulator")
            return super().step(action)

    options = {"seeds": 4, "steps": 80, "max_steps": 9, "out": tmp_path / "out"}
    claims = [tdax.Claim("", "sarsa", "<", 1e9)]
    with pytest.warns(UserWarning, match="RuntimeError: lost the simulator, on seed 2 after 30"):
        broken = tdax.compare(Flaky, ["sarsa"], claims=claims, **options)
    assert broken.crashed.values.tolist() == [[False, False, True, False]]
    assert tdax.summarise(broken)[["crashed", "diverged"]].values.tolist() == [[1, 0]]
    assert tdax.verdicts(broken).verdict[0] == "inconclusive"
    (tmp_path / "mended").touch()
    mended = tdax.compare(Flaky, ["sarsa"], **options)
    assert trained == [4, 1]
    assert not mended.diverged.any()
    assert (mended.steps.sum("episode") > 70).all()
    others = [
        runs.steps.sel(seed=[0, 1, 3]).dropna("episode", how="all") for runs in (broken, mended)
    ]
    xr.testing.assert_equal(*others)


def altered(**attributes):
    return type("Mine", (Hall,), attributes)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (altered(reset=lambda self: 0), "reset\\(seed"),
        (altered(step=lambda self, action: (0, 0, False, {})), "ValueError: not enough values"),
        (altered(observation_space=spaces.Discrete(4, start=1)), "observation 0, .* from 1 to 4"),
        (altered(observation_space=spaces.Box(0, 1, (3,))), "its space has 3 numbers"),
        (altered(observation_space=spaces.Text(3)), "Text space"),
        (lambda size: Hall(), "could not be made"),
    ],
)
def test_a_faulty_environment_is_refused_before_training(env, message):
    with pytest.raises(tdax.InputError, match=message):
        tdax.Study(env, ["sarsa"]).prepare()
