"""The field's DQN, networks on grids, fast-dqn's units and sticky actions."""

import itertools

import flax.linen as nn
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.flatten_util import ravel_pytree
from support import fork, slow

import tdax
from tdax.agents.networks import MLP, GridNetwork
from tdax.agents.registry import bind, parse_agent
from tdax.run.reference import plain_run

GAMES = [f"{game}-MinAtar" for game in ("Asterix", "Freeway", "Seaquest", "SpaceInvaders")]


def bound(agent, env, **parameters):
    return bind(parse_agent(agent)[0], tdax.make_problem(env, **parameters))


def test_the_grid_network_is_a_convolution_and_dense_layers(float64):
    x = jnp.asarray(np.random.default_rng(0).normal(size=(5, 4, 6, 2)))
    network = GridNetwork(MLP(3, 7, 1, layer_norm=True), 4, filter_norm=True)
    own = network.init(jax.random.key(0), x)["params"]
    own = jax.tree.map(lambda p: p + jnp.sin(jnp.arange(p.size)).reshape(p.shape), own)
    window = own["filters"].T.reshape(3, 3, 2, 4)
    y = lax.conv_general_dilated(x, window, (1, 1), "VALID", None, None, ("NHWC", "HWIO", "NHWC"))
    y = nn.relu(nn.LayerNorm().apply({"params": own["LayerNorm_0"]}, y + own["bias"].T))
    y = nn.Dense(7).apply({"params": own["DenseGeneral_0"]}, jnp.moveaxis(y, 3, 1).reshape(5, -1))
    y = nn.relu(nn.LayerNorm().apply({"params": own["LayerNorm_1"]}, y))
    expected = nn.Dense(3).apply({"params": own["rest"]["Dense_0"]}, y)
    np.testing.assert_allclose(network.apply({"params": own}, x), expected, 1e-9)


@pytest.mark.parametrize("game", ["Breakout-MinAtar", *map(slow, GAMES)])
def test_a_games_frames_survive_being_kept_as_bits(game):
    problem = tdax.make_problem(game)

    def step(state, key):
        out = problem.step(key, state, jax.random.randint(key, (), 0, problem.num_actions))
        return out.state, (out.obs, problem.unpack(problem.pack(out.obs)), problem.pack(out.obs))

    keys = jax.random.split(tdax.seed_key(0), 200)
    frames, restored, kept = lax.scan(step, problem.reset(keys[0])[1], keys)[1]
    np.testing.assert_array_equal(restored, frames)
    assert kept.nbytes * 8 < 1.01 * frames.size


def test_dqn_is_the_papers_only_on_the_papers_problems():
    names = "pool_size", "warm_up", "update_period", "target_period", "explore_steps", "filters"
    found = {
        env: [getattr(bound("dqn", env), name) for name in names]
        for env in ("cartpole-grl", "CartPole-v1", "Breakout-MinAtar")
    }
    assert found == {
        "cartpole-grl": [5000, 0, 1, 1, 0, 0],
        "CartPole-v1": [100_000, 1000, 1, 250, 10_000, 0],
        "Breakout-MinAtar": [100_000, 5000, 4, 250, 100_000, 16],
    }
    falling = bound("dqn:epsilon=0.2,explore_steps=100", "CartPole-v1")
    np.testing.assert_allclose([falling.at(n).epsilon for n in (0, 50, 999)], [1, 0.6, 0.2])
    assert bound(tdax.DQN(epsilon=lambda step: 0.3), "CartPole-v1").at(0).epsilon == 0.3


@pytest.mark.parametrize(
    ("agent", "learns_at", "copies_at"),
    [
        ("dqn:warm_up=5,update_period=3,target_period=2", [6, 9, 12, 15], [9, 15]),
        ("fast-dqn:slow_down=4,update_period=3,target_period=99", [1, 2, 3, 4, 6, 9, 12, 15], []),
    ],
)
def test_updates_and_copies_come_when_they_are_due(agent, learns_at, copies_at):
    agent = bound(f"{agent},depth=0,batch_size=2,pool_size=9", "CartPole-v1")
    states = [moment.state for moment in itertools.islice(plain_run(agent, tdax.seed_key(0)), 17)]

    def changes(part):
        values = [ravel_pytree(part(state))[0] for state in states]
        return [n for n in range(1, 17) if (values[n] != values[n - 1]).any()]

    assert changes(lambda state: state.q.params) == learns_at
    assert changes(lambda state: state.target.params) == copies_at


def test_hubers_loss_grows_in_a_line():
    batch = tdax.Batch(*np.zeros((2, 2), int), np.array([0.5, -3]), np.zeros(2), np.ones(2, bool))
    loss = tdax.q_loss(0, 0, lambda *_: jnp.zeros((2, 1)), batch, 0.9, huber=1)
    assert loss == (0.25 + 5) / 2


@pytest.mark.optimised
def test_no_scale_of_rewards_changes_what_fast_dqn_does():
    def steps(scale):
        mdp = fork()
        mdp.rewards = mdp.rewards * scale
        return tdax.train(mdp, "fast-dqn:width=4,epsilon=0.3", tdax.seed_key(0), 60)["steps"]

    small, large = steps(2.0**-30), steps(2.0**30)
    assert np.ptp(small) > 0
    np.testing.assert_array_equal(small, large)


def test_a_sticky_step_repeats_the_last_action_taken_at_its_rate():
    problem = tdax.make_problem("CartPole-v1", sticky=0.25)
    plain, keys = tdax.make_problem("CartPole-v1"), jax.random.split(tdax.seed_key(0), 4000)
    first = problem.reset(keys[0])[1]
    out = jax.vmap(lambda key: problem.step(key, first, jnp.int32(1)))(keys)
    moves = jnp.stack([plain.step(keys[0], first.state, jnp.int32(a)).obs for a in (0, 1)])
    np.testing.assert_allclose(out.obs, moves[out.state.action], atol=1e-6)
    assert out.state.action.mean() == pytest.approx(0.75, abs=0.03)


def test_a_gymnasium_environment_can_be_sticky():
    class Echo(gymnasium.Env):
        action_space = observation_space = gymnasium.spaces.Discrete(2)

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            self.wanted = 0
            return 0, {}

        def step(self, action):
            reward, self.wanted = float(action != self.wanted), 1 - self.wanted
            return self.wanted, reward, False, False, {}

    problem = tdax.make_problem(Echo, 2000, sticky=0.25)
    missed = tdax.evaluate(problem, lambda obs: obs, jax.random.key(0), 1)
    assert missed / 2000 == pytest.approx(0.2, abs=0.03)  # A miss cannot follow a miss.


@pytest.mark.parametrize(
    ("env", "agent", "sticky", "message"),
    [
        ("CartPole-v1", "dqn", 1.5, "a chance from 0"),
        ("boyan-chain", "td", 0.1, "exact values"),
        ("gymnasium:Taxi-v4", "sarsa", 0.1, "masked a repeated action"),
    ],
)
def test_bad_sticky_actions_are_refused(env, agent, sticky, message):
    with pytest.raises(tdax.InputError, match=message):
        tdax.Study(env, [agent], settings={"env.sticky": sticky}).prepare()


def test_only_zeros_and_ones_can_be_kept_as_bits():
    with pytest.raises(tdax.InputError, match="zeros and ones"):
        tdax.Study("CartPole-v1", ["dqn"], settings={"env.binary": True}).prepare()


def test_a_budget_that_ends_in_the_warm_up_is_pointed_out():
    with pytest.warns(UserWarning, match="first learns after 1,000 steps"):
        tdax.Study("CartPole-v1", ["dqn:depth=0"], steps=999).prepare()


def test_a_size_cannot_be_vmapped():
    with pytest.raises(tdax.InputError, match="width fixes a size"):
        jax.vmap(lambda width: tdax.PQN(width=width).gamma)(jnp.arange(2))
