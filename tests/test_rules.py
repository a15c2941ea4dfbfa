import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import transcriptions
from support import slow, sparse, states_after, weights_after
from transcriptions import random_steps

import tdax
from tdax.agents.registry import METHODS, parse_agent

pytestmark = pytest.mark.usefixtures("float64")
SETTINGS = {"alpha": 0.2, "eta": 0.1, "lam": 0.7, "gamma": 0.9}
LEARNERS = [name for name, kind in METHODS.items() if issubclass(kind, tdax.Learner)]
QUICK = "htd", "etd", "swift-td", "lstd", "mc", "true-online-sarsa", "n-step-sarsa"


def make(text, **changes):
    learner = parse_agent(text.replace("etd-fade", "etd"))[0]
    changes |= {"fade": 0.4} if "etd-fade" in text else {"reach": 4}
    return learner.set(**{n: v for n, v in (SETTINGS | changes).items() if n in learner.settings()})


@pytest.mark.parametrize(
    ("wrapper", "encode"),
    [("", jnp.asarray), ("+atdmc", sparse), slow("+atdmc", jnp.asarray), slow("+eq24", sparse)],
)
@pytest.mark.parametrize(
    "name",
    ["td", "gtd", "gtd2", "gtd2-lambda", "proximal-gtd2", "tdc", "tdrc", "htd", "etd", "etd-fade"]
    + ["vtrace", "tree-backup", "abtd", "sarsa"],
)
def test_each_step_equals_the_transcription(name, wrapper, encode):
    steps, beta = random_steps(0), 0.05 if wrapper else 0
    expected = transcriptions.run(name, steps, **SETTINGS, beta=beta, eq24=wrapper == "+eq24")
    found = weights_after(make(name + wrapper, beta=beta), steps, encode)
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "off_policy", "changes"),
    [
        ("htd", False, {}),
        ("etd", True, {"lam": 1}),
        ("tdc", True, {"lam": 1}),
        ("td+atdmc", True, {"beta": 0}),
    ],
)
def test_special_cases_are_td(name, off_policy, changes):
    steps = random_steps(1, off_policy=off_policy)
    expected = weights_after(make("td", **changes), steps)
    np.testing.assert_allclose(weights_after(make(name, **changes), steps), expected, atol=1e-12)


@pytest.mark.parametrize("name", ["true-online-td", "true-online-sarsa"])
def test_true_online_is_the_online_lambda_return_algorithm(name):
    steps = random_steps(2, off_policy=False)
    found, w, first = weights_after(make(name), steps), np.zeros(5), 0
    for last in np.flatnonzero([step.ended for step in steps]):
        w = transcriptions.online_lambda_return(steps[first : last + 1], w, 0.2, 0.7, 0.9)
        np.testing.assert_allclose(found[last], w, atol=1e-12)
        first = last + 1


@pytest.mark.parametrize("bound", [0.3, 9])
def test_swift_td_equals_the_papers_order_of_updates(bound):
    rng = np.random.default_rng(0)
    xs, rewards = rng.normal(size=(41, 4)), rng.normal(size=40)
    learner = make("swift-td", alpha=0.05, meta_step=0.01, bound=bound, shrink=0.9)
    found = tdax.learn(learner, tdax.Transition(xs[:-1], rewards, xs[1:]), np.zeros(40))["w"]
    expected = transcriptions.swift_td(xs, rewards, 0.05, 0.7, 0.9, 0.01, bound, 0.9)
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize(("n", "encode"), [(1, jnp.asarray), (3, sparse)])
def test_n_step_sarsa_equals_its_forward_view(n, encode):
    steps, w, first = random_steps(2, off_policy=False), np.zeros(5), 0
    found = weights_after(make("n-step-sarsa", n_step=n), steps, encode)
    for last in np.flatnonzero([step.ended for step in steps]):
        w, first = transcriptions.n_step(steps[first : last + 1], w, 0.2, n, 0.9), last + 1
        np.testing.assert_allclose(found[last], w, atol=1e-12)


def test_an_optimiser_sets_both_kinds_of_step():
    steps = random_steps(3)
    by_sgd = weights_after(tdax.optimised(make("tdc"), optax.sgd), steps)
    np.testing.assert_allclose(by_sgd, transcriptions.run("tdc", steps, **SETTINGS), atol=1e-12)
    w, squares = np.zeros(5), np.full(5, 0.1)
    for x, r, y, rho, _ in steps:
        direction = rho * (r + 0.9 * w @ y - w @ x) * x
        squares = squares + direction**2
        w = w + 0.2 * direction / np.sqrt(squares + 1e-7)
    np.testing.assert_allclose(weights_after(make("td+adagrad", lam=0), steps)[-1], w, atol=1e-12)
    with pytest.raises(tdax.InputError, match="takes no optimiser"):
        make("lstd+adam")


def test_lstd_solves_its_linear_system():
    steps, A, b, e = random_steps(3), 0.01 * np.eye(5), np.zeros(5), 0
    for step in steps:
        e = step.rho * (0.9 * 0.7 * e + step.x)
        A, b = A + np.outer(e, step.x - 0.9 * step.next_x), b + e * step.r
        e = e * (not step.ended)
    np.testing.assert_allclose(weights_after(make("lstd"), steps)[-1], np.linalg.solve(A, b))


def test_monte_carlo_is_the_correction_alone():
    steps = random_steps(4)
    expected = transcriptions.run("td", steps, 0, 0, 0, 0.9, beta=0.2)
    np.testing.assert_allclose(weights_after(make("mc"), steps), expected, atol=1e-12)


@pytest.mark.parametrize("name", [x if x in QUICK else slow(x) for x in LEARNERS])
def test_sparse_and_dense_features_agree_and_nothing_outlives_an_episode(name):
    learner, steps = make(name if name == "mc" else f"{name}+atdmc"), random_steps(5, 60)
    states = states_after(learner, steps, sparse)
    np.testing.assert_allclose([s["w"] for s in states], weights_after(learner, steps), atol=1e-10)
    endings = [(step, state) for step, state in zip(steps, states, strict=True) if step.ended]
    assert {bool(step.next_x.any()) for step, _ in endings} == {True, False}
    for _, state in endings:
        pending = state["returns" if name == "mc" else "correction"]
        traces = [state.get(key, 0) for key in ("e", "b", "rho_F", "v_old", "p", "y", "held")]
        assert not any(np.any(x) for x in [*traces, pending.Z, pending.C, pending.logged])


@pytest.mark.slow
@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_takes_auto(name):
    learner, steps = parse_agent(f"{name}+auto:gamma=0.9")[0], random_steps(5)
    dense = weights_after(learner, steps)
    np.testing.assert_allclose(weights_after(learner, steps, sparse), dense, atol=1e-10)
    assert 0 < abs(dense).max() < 100


@pytest.mark.parametrize("name", ["td", "gtd2+atdmc", "etd+auto"])
def test_learn_runs_on_logged_arrays_under_jit_and_vmap(name):
    steps, alphas = random_steps(6), [0.1, 0.2]
    x, r, next_x, rho, ended = map(np.array, zip(*steps, strict=True))

    def final(alpha):
        return tdax.learn(make(name, alpha=alpha), tdax.Transition(x, r, next_x, rho), ended)["w"]

    expected = [weights_after(make(name, alpha=alpha), steps)[-1] for alpha in alphas]
    np.testing.assert_allclose(jax.jit(jax.vmap(final))(jnp.array(alphas)), expected, atol=1e-12)


def test_learn_refuses_mismatched_shapes():
    logged = tdax.Transition(np.ones((4, 3)), np.ones(5), np.ones((4, 3)))
    with pytest.raises(tdax.InputError, match="shape"):
        tdax.learn(tdax.TD(), logged, np.zeros(4))


def test_jit_tells_apart_rules_with_the_same_fields():
    h = jax.jit(lambda rule, t: rule.update({"w": t.x, "h": t.x}, t)["h"])
    t = tdax.Transition(jnp.array([1.0, 2.0]), 1.0, jnp.zeros(2))
    assert not np.allclose(h(tdax.GTD(), t), h(tdax.GTD2(), t))


def test_schedules_and_decay_set_the_steps():
    now = tdax.atdmc(tdax.GTD(alpha=lambda n: 1 / n, eta=0.3, decay=0.5), beta=0.6).at(4).settings()
    np.testing.assert_allclose([now["alpha"], now["eta"], now["beta"]], [1 / 12, 0.1, 0.2])
