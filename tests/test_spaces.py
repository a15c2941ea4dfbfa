"""Spaces, masks and tables in the forms that users bring."""

import itertools
import json

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from gymnasium import spaces
from gymnax.environments import environment
from gymnax.environments import spaces as gymnax_spaces
from hypothesis import given
from hypothesis import strategies as st
from support import Tabular, Toy, corridor, fork, slow

import tdax
from tdax.agents.registry import bind
from tdax.core.spaces import Actions

COUNTS, STARTS = st.integers(1, 3), st.integers(-2, 2)
SIMPLE = (
    st.builds(lambda n, start: spaces.Discrete(n, start=start), COUNTS, STARTS)
    | st.builds(
        lambda a, b, start: spaces.MultiDiscrete([[a], [b]], start=[[start], [0]]),
        COUNTS,
        COUNTS,
        STARTS,
    )
    | st.builds(spaces.MultiBinary, COUNTS)
)
NESTED = SIMPLE | st.builds(
    lambda a, b: spaces.Dict(z=spaces.Tuple([a, spaces.Discrete(2)]), a=b), SIMPLE, SIMPLE
)


class Bandit(gymnasium.Env):
    """One step, whose reward is `pay(action)`."""

    def __init__(self, actions=None, observations=None, pay=lambda action: 0, mask=None):
        self.action_space = actions or spaces.Discrete(2)
        self.observation_space = observations or spaces.Discrete(1)
        self.pay, self.info = pay, {} if mask is None else {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed or 0)
        return self.observation_space.sample(), self.info

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observation_space.sample(), self.pay(action), True, False, {}


@given(NESTED)
def test_actions_are_numbered_one_to_one(space):
    own = tdax.make_problem(Bandit(space)).own_actions
    assert all(map(space.contains, own))
    flat = {spaces.flatten(space, action).tobytes() for action in own}
    space.seed(0)
    assert len(flat) == len(own)
    assert all(spaces.flatten(space, space.sample()).tobytes() in flat for _ in range(20))


@given(NESTED)
def test_discrete_observations_are_one_hot_and_each_has_a_row_of_the_table(space):
    problem = tdax.make_problem(Bandit(observations=space))
    agent, every = bind(tdax.Sarsa(), problem), Actions(space, "")
    numbers = jnp.arange(every.count)
    encoded = jax.jit(jax.vmap(lambda n: problem.encode(every.decode(n))))(numbers)
    rows = jax.jit(jax.vmap(lambda n: agent.features(every.decode(n)).index))(numbers)
    assert sorted(rows.ravel().tolist()) == numbers.tolist()
    assert len(np.unique(encoded, axis=0)) == every.count
    assert (encoded.sum(1) == sum(part.low.size for part in problem.parts)).all()


def test_an_agent_learns_a_multi_discrete_action_with_a_start():
    actions = spaces.MultiDiscrete([2, 3], start=[1, -1])
    seen = spaces.Dict(b=spaces.Box(0, 1, (2,)), a=spaces.Tuple([spaces.Discrete(2, start=5)]))
    env = Bandit(actions, seen, lambda action: float(list(action) == [2, 0]))
    agent = "sarsa:epsilon=0.5"
    runs = tdax.compare(env, [agent], seeds=1, episodes=100, keep_weights=True)
    policy = tdax.greedy_policy(env, agent, runs.weights[0, 0])
    assert policy(env.reset()[0]).tolist() == [2, 0]


class Offset(Toy):
    """A gymnax environment with Gymnasium's kind of actions, which pay their own value."""

    def step_env(self, key, state, action, params):
        obs, state, _, ended, info = super().step_env(key, state, action, params)
        return obs, state, action, ended, info

    def action_space(self, params=None):
        return spaces.Discrete(3, start=1)


def test_a_gymnax_environment_gets_actions_from_their_start():
    runs = tdax.compare(Offset(), ["sarsa:epsilon=1"], seeds=1, episodes=50, max_steps=1)
    assert set(runs.episode_return.values.flat) == {1, 2, 3}


class Dial(Toy):
    def observe(self, state, *_):
        return {"speed": jnp.array([7.0]), "angle": jnp.array([-0.3])}

    def observation_space(self, params=None):
        speed, angle = gymnax_spaces.Box(0, 10, (1,)), gymnax_spaces.Box(-1, 1, (1,))
        return gymnax_spaces.Dict({"speed": speed, "angle": angle})


@pytest.mark.parametrize(
    "bounds", [None, ([0, -1], [10, 1]), ({"speed": 0, "angle": -1}, {"angle": 1, "speed": 10})]
)
def test_each_part_takes_its_own_bounds(bounds):
    found = bind(tdax.Sarsa(bounds=bounds), tdax.make_problem(Dial())).features(Dial().observe(0))
    expected = tdax.tile_code(jnp.array([-0.3, 7]), [-1, 0], [1, 10], 8, 4)
    assert found.index.tolist() == expected.index.tolist()


class Counting(Toy):
    """Its space holds 0 to 3, and it reaches 4 after so many steps."""

    def observe(self, state, *_):
        return jnp.where(state.time == self.steps - 1, 4, 1)

    def observation_space(self, params=None):
        return gymnax_spaces.Discrete(4)


def test_an_observation_outside_its_space_is_named_however_late():
    with pytest.raises(tdax.InputError, match=r"observation 4, .* from 0 to 3"):
        tdax.Study(Counting(), ["sarsa"]).prepare()
    with pytest.raises(tdax.InputError, match="observation 4"):
        tdax.compare(Counting(steps=300), ["sarsa"], seeds=2, episodes=1)


class Gated(environment.Environment):
    """Two steps. Action 2 would pay 100, and is allowed only at the first, where it pays 0.

    At the second, actions 0 and 1 pay -1 and -2, so that an untried action looks the best.
    """

    default_params = environment.EnvParams(2)

    def action_mask(self, state, params):
        return jnp.where(state.time == 0, jnp.array([0, 0, 1]), jnp.array([1, 1, 0]))

    def reset_env(self, key, params):
        return jnp.int32(0), environment.EnvState(0)

    def step_env(self, key, state, action, params):
        reward = jnp.array([[100, 100, 0], [-1, -2, 100]])[state.time, action]
        state = environment.EnvState(state.time + 1)
        info = {"action_mask": Gated.action_mask(self, state, params)}
        return state.time, state, reward, state.time == 2, info

    def action_space(self, params=None):
        return gymnax_spaces.Discrete(3)

    def observation_space(self, params=None):
        return gymnax_spaces.Discrete(2)


@pytest.mark.parametrize(
    ("agent", "first_value"),
    [
        ("q-learning:alpha=0.1", -1),
        (
            "dqn:depth=0,learning_rate=0.02,batch_size=8,warm_up=0,explore_steps=0,target_period=1",
            -1,
        ),
        slow("expected-sarsa:alpha=0.1", -1.5),
        slow("fast-dqn:width=8,n_step=1,double=true,target_period=5,advantage=0", -1),
    ],
)
def test_a_mask_binds_exploration_the_greedy_choice_and_the_target(agent, first_value):
    options = {"settings": {"epsilon": 1, "gamma": 1}, "every": 1000, "evaluate": 2}
    runs = tdax.compare(Gated(), [agent], seeds=1, steps=1000, keep_weights=True, **options)
    assert set(runs.episode_return.values.flat) == {-1, -2}
    assert runs.greedy_return[0, 0, -1] == -1
    bound = bind(tdax.agents.registry.parse_agent(agent)[0], tdax.make_problem(Gated()))
    unravel = jax.flatten_util.ravel_pytree(bound.weights(bound.init(tdax.seed_key(0))))[1]
    first = bound.problem.reset(tdax.seed_key(0))[0]
    values = bound.values(unravel(runs.weights.values[0, 0]), first)
    assert values.tolist() == pytest.approx([-np.inf, -np.inf, first_value], abs=0.05)


def test_a_hosted_mask_binds_too_unless_it_is_ignored():
    mask = np.array([1, 0], np.int8), np.array([0, 1, 1], np.int8)  # As Gymnasium samples by.
    env = Bandit(spaces.MultiDiscrete([2, 3]), pay=lambda a: 10 * a[0] + a[1], mask=mask)
    settings = {"env.action_mask": [True, False]}
    runs = tdax.compare(env, ["sarsa:epsilon=1"], seeds=1, episodes=99, settings=settings)
    paid = [set(each.flat) for each in runs.episode_return.values[0]]
    assert paid == [{1, 2}, {0, 1, 2, 10, 11, 12}]


def test_a_mask_is_never_dropped_in_silence():
    class NoFirstMask(Toy):
        def step_env(self, *arguments):
            return *super().step_env(*arguments)[:4], {"action_mask": jnp.ones(1)}

    with pytest.raises(tdax.InputError, match="reads_masks"):
        tdax.Study(Gated(), [Tabular()]).prepare()
    with pytest.raises(tdax.InputError, match=r"method action_mask"):
        tdax.Study(NoFirstMask(), ["sarsa"]).prepare()


def test_tables_in_other_forms_are_accepted_or_named():
    moves = np.eye(4)[[[0, 1], [0, 2], [1, 3], [3, 3]]]
    assert tdax.FiniteMDP(moves, np.ones((4, 2)), terminal={3}).live.tolist() == [1, 1, 1, 0]
    with pytest.raises(tdax.InputError, match="order states, actions, states"):
        tdax.FiniteMDP(moves.swapaxes(0, 1), np.ones((4, 2)))


def test_evaluation_takes_a_time_limit():
    assert tdax.evaluate(corridor(50), lambda obs: 0, jax.random.key(0), 1, max_steps=7) == 7


def test_policies_can_be_vmapped_over_their_weights():
    weights = jnp.array([[1, 0, 0, 0, 0, 0, np.nan], [0, 0, 0, 1, 0, 0, np.nan]])
    actions = jax.vmap(lambda w: tdax.greedy_policy(fork(), "sarsa", w)(0))(weights)
    assert actions.tolist() == [0, 1]


def test_learning_with_the_correction_has_a_gradient(float64):
    x = np.random.default_rng(0).normal(size=(13, 3))
    logged, ended = tdax.Transition(x[:-1], x[:-1, 0], x[1:]), np.arange(12) % 4 == 3

    @jax.jit
    def total(beta):
        return tdax.learn(tdax.atdmc(tdax.TD(gamma=0.5), beta=beta), logged, ended)["w"].sum()

    np.testing.assert_allclose(jax.grad(total)(0.1), (total(0.1001) - total(0.0999)) / 2e-4, 1e-5)


def test_a_tidy_table_has_a_row_for_each_episode_and_a_schedule_says_what_it_was():
    alphas = {"falling": optax.linear_schedule(0.5, 0.02, 1000), "own": lambda n: 0.1 + 0 * n}
    options = {"seeds": 2, "steps": 30, "every": 10, "keep_weights": True}
    runs = tdax.compare(corridor(4), {n: tdax.TD(alpha=a) for n, a in alphas.items()}, **options)
    rows = tdax.tidy(runs)[["agent", "seed", "episode"]].values.tolist()
    assert rows == list(map(list, itertools.product(alphas, range(2), range(1, 8))))
    assert (len(tdax.tidy(runs, "step")), len(tdax.tidy(runs, "weight"))) == (2 * 2 * 4, 2 * 2 * 5)
    falling, own = (each["alpha"] for each in json.loads(runs.attrs["settings"]).values())
    assert {0.5, 0.02, 1000, "polynomial_schedule"} <= set(falling.values())
    assert "0.1 + 0 * n" in own["source"]
