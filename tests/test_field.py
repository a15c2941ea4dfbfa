"""The field's problems against known facts, and whole runs against ordinary ones."""

import itertools

import jax
import numpy as np
import pytest
import transcriptions
from support import slow

import tdax
from tdax.agents.registry import bind
from tdax.run.reference import plain_run


def mdp_of(name, **parameters):
    return tdax.make_problem(name, **parameters).env


def test_the_walks_have_their_known_values_and_visits():
    np.testing.assert_allclose(mdp_of("walk-19").values()[1:-1], np.arange(-9, 10) / 10, atol=1e-12)
    long = mdp_of("walk-1000", tilings=50)
    np.testing.assert_allclose(long.values()[1:-1], -long.values()[-2:0:-1], atol=1e-9)
    assert (long.features.sum(1) == 50).all()
    assert mdp_of("walk-1000").weighting[500] == pytest.approx(
        0.0137, abs=1e-3
    )  # The book's 1.37%.
    short, odds = mdp_of("walk-inverted"), 0.4 / 0.6
    wins = (1 - odds ** np.arange(1, 6)) / (1 - odds**6)  # The gambler's ruin.
    np.testing.assert_allclose(short.values()[1:-1], 2 * wins - 1)
    np.testing.assert_allclose(short.visits(), short.weighting, atol=1e-9)


def test_collision_has_its_published_values_visits_and_features():
    mdp = mdp_of("collision")
    np.testing.assert_allclose(mdp.values()[:8], 0.9 ** np.arange(7, -1, -1))
    np.testing.assert_allclose(mdp.visits(), mdp.weighting, atol=1e-9)
    assert (mdp.features_of(5).sum(1) == 3).all()


def test_four_rooms_asks_for_eight_shortest_paths():
    mdp = mdp_of("four-rooms")
    assert sorted(q.live.sum() for q in mdp.questions) == [21, 21, 26, 26, 26, 26, 31, 31]
    # The lower-left corner is 5 + 1 moves from one hallway, and 1 + 5 from the other.
    assert [q.values()[0] for q in mdp.questions if q.live[0]] == pytest.approx([0.9**5] * 2)
    assert (mdp.reach, mdp_of("four-rooms", high_variance=True).behaviour.max()) == (4, 0.97)


@pytest.mark.parametrize(("name", "best"), [("cliff-walking", -13), ("windy-gridworld", -15)])
def test_a_gridworld_has_its_known_shortest_path(name, best):
    mdp, values = mdp_of(name), 0
    for _ in range(40):
        values = mdp.live * (mdp.transitions * (mdp.rewards + values)).sum(-1).max(-1)
    assert mdp.start @ values == best


def test_the_cliff_is_gymnasiums():
    ours, theirs = mdp_of("cliff-walking"), tdax.FiniteMDP.from_gymnasium("CliffWalking-v1")
    np.testing.assert_array_equal(ours.transitions[:37, :, :47], theirs.transitions[:37, :, :47])
    paid = [(each.transitions * each.rewards).sum(-1)[:37] for each in (ours, theirs)]
    np.testing.assert_array_equal(*paid)


def test_access_control_earns_what_a_plain_queue_does():
    mdp, rng, free, total = mdp_of("access-control"), np.random.default_rng(0), 10, 0
    for pay in 2 ** rng.integers(4, size=100_000):
        taken = pay > 1 and free > 0
        total, free = total + pay * taken, free - taken
        free += rng.binomial(10 - free, 0.06)
    mdp.target = np.eye(2)[np.tile([0, 1, 1, 1], 11)]
    assert mdp.differential_values()[1] == pytest.approx(total / 100_000, rel=0.015)


def test_each_question_is_learned_as_if_it_were_alone(float64):
    mdp, settings = mdp_of("four-rooms"), {"alpha": 0.1, "eta": 0.1, "lam": 0.7, "gamma": 0.9}
    agent = bind(tdax.TDRC(**settings), tdax.make_problem("four-rooms"))
    moments = list(itertools.islice(plain_run(agent, tdax.seed_key(0)), 601))[1:]
    stream = [jax.tree.map(int, (m.step.obs, m.step.action, m.step.next_obs)) for m in moments]
    runs = tdax.compare("four-rooms", ["tdrc"], seeds=1, steps=600, every=600, settings=settings)
    X, errors = mdp.features, []
    for q in mdp.questions:
        steps = [
            transcriptions.Step(
                X[s], q.rewards[s, a, t], X[t] * q.live[t], q.rho[s, a], not q.live[t]
            )
            for s, a, t in stream
            if q.live[s]
        ]
        w = transcriptions.run("tdrc", steps, **settings)[-1] if steps else np.zeros(12)
        errors.append(np.sqrt(q.weighting @ (X @ w - q.values()) ** 2))
    assert runs.rmse_by_step[0, 0, 0] != runs.rmse_by_step[0, 0, 1]
    assert runs.rmse_by_step[0, 0, 1] == pytest.approx(np.mean(errors), 1e-9)


@pytest.mark.optimised
@pytest.mark.parametrize(
    ("env", "agent"),
    [
        ("collision", "tdc+atdmc"),
        slow("baird", "etd"),
        slow("walk-inverted", "td+adam"),
        slow("boyan-chain", "lstd"),
    ],
)
def test_a_crowd_of_settings_gives_what_each_does_alone(float64, env, agent):
    grid = {"gamma": [0.8, 0.9], "lam": np.linspace(0, 1, 17)}
    grid |= {"ridge": [0.1, 1]} if agent == "lstd" else {"alpha": [0.01, 4]}
    options = {"seeds": range(3, 10), "steps": 300, "settings": grid}
    crowd, alone = (tdax.compare(env, [agent], whole_runs=x, **options) for x in (True, False))
    assert crowd.sizes["episode"] == 1
    np.testing.assert_array_equal(crowd.diverged, alone.diverged)
    assert crowd.diverged.any() == (env in ("collision", "baird"))
    for name in ("rmse", "rmspbe"):
        np.testing.assert_allclose(tdax.Mean(name)(crowd), tdax.Mean(name)(alone), 1e-7)


def test_whole_runs_sum_what_episodes_record_and_can_go_on(tmp_path):
    options = {"seeds": 2, "every": 50, "max_steps": 30}
    with pytest.raises(tdax.InputError, match="keeps no episodes"):
        tdax.compare("cliff-walking", ["sarsa"], steps=100, whole_runs=True, **options)
    options["score"] = tdax.Mean("episode_return_by_step")
    tdax.compare("cliff-walking", ["sarsa"], steps=100, whole_runs=True, out=tmp_path, **options)
    whole = tdax.compare(
        "cliff-walking", ["sarsa"], steps=200, whole_runs=True, out=tmp_path, **options
    )
    runs = tdax.compare("cliff-walking", ["sarsa"], steps=200, **options)
    total = runs.episode_return.sum("episode") + runs.unfinished_return.fillna(0)
    np.testing.assert_array_equal(whole.episode_return.squeeze("episode"), total)
    np.testing.assert_array_equal(whole.episode_return_by_step, runs.episode_return_by_step)
    with pytest.raises(tdax.InputError, match="start and end on records"):
        tdax.Study(
            "baird", ["td"], steps=100, whole_runs=True, score=tdax.Mean("rmse", 91)
        ).prepare()


@pytest.mark.optimised
def test_off_policy_td_has_its_published_errors_on_collision():
    agents = {"0": "td:lam=0,alpha=0.03125", "1": "td:lam=1,alpha=0.001953"}
    runs = tdax.compare("collision", agents, seeds=100, whole_runs=True)
    assert tdax.summarise(runs)["mean"].tolist() == pytest.approx([0.32, 0.10], rel=0.15)
