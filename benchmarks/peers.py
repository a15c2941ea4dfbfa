"""Times one peer and prints its figures as JSON. Runs in the peers' environment."""

import json
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np


def _for_rejax(name):
    import gymnax

    class FiveValues(type(gymnax.make(name)[0])):
        """rejax expects the `step` of older gymnax releases."""

        def step(self, *args):
            obs, state, reward, terminated, truncated, info = super().step(*args)
            return obs, state, reward, terminated | truncated, info

    return FiveValues()


def rejax_dqn(seeds, steps):
    import rejax

    algorithm = rejax.DQN.create(
        env=_for_rejax("CartPole-v1"), agent_kwargs={"activation": "relu"}, num_envs=1,
        buffer_size=5000, fill_buffer=0, batch_size=32, learning_rate=1e-3, ddqn=False,
        target_update_freq=1, eps_start=0.1, eps_end=0.1, total_timesteps=steps, eval_freq=steps,
        skip_initial_evaluation=True,
    ).replace(eval_callback=lambda *_: ())  # fmt: skip
    return _vmapped(algorithm, seeds, steps)


def rejax_pqn(env, seeds, steps):
    import jax.numpy as jnp
    import rejax
    from plain_dqn import Convolutional
    from rejax.networks import EpsilonGreedyPolicy

    class Network(Convolutional):
        def take(self, obs, action):
            return jnp.take_along_axis(self(obs), action[:, None], 1)[:, 0]

    algorithm = rejax.PQN.create(
        env=_for_rejax(env), num_envs=128, num_steps=32, num_minibatches=32, num_epochs=2,
        total_timesteps=steps, eval_freq=steps, skip_initial_evaluation=True,
    )  # fmt: skip
    network = EpsilonGreedyPolicy(Network)(algorithm.env.num_actions, layer_norm=True)
    return _vmapped(algorithm.replace(agent=network, eval_callback=lambda *_: ()), seeds, steps)


def _vmapped(algorithm, seeds, steps):
    import jax

    # The parameters must be a result, or XLA drops the training.
    train = jax.jit(jax.vmap(lambda key: algorithm.train(key)[0].q_ts.params))
    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    return lambda: jax.block_until_ready(train(keys)) and seeds * steps


def plain_dqn(seeds, steps, env="CartPole-v1"):
    import jax
    from plain_dqn import run

    train = jax.jit(jax.vmap(lambda key: run(key, steps, env)))
    keys = jax.random.split(jax.random.key(0), seeds)
    return lambda: jax.block_until_ready(train(keys)) and seeds * steps


def _sb3_run(seed, steps):
    import stable_baselines3
    import torch

    torch.set_num_threads(1)
    # Its target network is never copied, which spares it work.
    stable_baselines3.DQN(
        "MlpPolicy", "CartPole-v1", learning_rate=1e-3, buffer_size=5000, learning_starts=0,
        batch_size=32, train_freq=1, target_update_interval=10**9, exploration_initial_eps=0.1,
        exploration_final_eps=0.1, seed=seed, device="cpu",
    ).learn(steps)  # fmt: skip
    return steps


def sb3_dqn(seeds, steps):
    """A process for each core, which is how its users run several seeds."""
    pool = ProcessPoolExecutor(os.process_cpu_count())
    return lambda: sum(pool.map(_sb3_run, range(seeds), [steps] * seeds))


def mushroom_sarsa(episodes):
    from mushroom_rl.algorithms.value import SARSALambdaContinuous
    from mushroom_rl.approximators.parametric import LinearApproximator
    from mushroom_rl.core import Core, Environment, MDPInfo
    from mushroom_rl.features import Features
    from mushroom_rl.features.tiles import Tiles
    from mushroom_rl.policy import EpsGreedy
    from mushroom_rl.utils.parameters import Parameter
    from mushroom_rl.utils.spaces import Box, Discrete

    low, high = np.array([-1.2, -0.07]), np.array([0.6, 0.07])

    class MountainCar(Environment):
        """Cheaper than MushroomRL's own wrapper around gym."""

        def reset(self, state=None):
            self.state = np.array([np.random.default_rng().uniform(-0.6, -0.4), 0])
            return self.state

        def step(self, action):
            position, velocity = self.state
            velocity += (action[0] - 1) * 0.001 - np.cos(3 * position) * 0.0025
            velocity = min(max(velocity, -0.07), 0.07)
            position = min(max(position + velocity, -1.2), 0.6)
            self.state = np.array([position, 0 if position == -1.2 else velocity])
            return self.state, -1.0, position >= 0.5, {}

    def train():
        env = MountainCar(MDPInfo(Box(low, high), Discrete(3), gamma=1.0, horizon=5000))
        features = Features(tilings=Tiles.generate(8, [9, 9], low, high))
        shapes = {"input_shape": (features.size,), "output_shape": (3,), "n_actions": 3}
        agent = SARSALambdaContinuous(
            env.info, EpsGreedy(Parameter(0.0)), LinearApproximator, Parameter(0.05), 0.9,
            features, shapes,
        )  # fmt: skip
        taken = []
        Core(agent, env, callback_step=taken.append).learn(
            n_episodes=episodes, n_steps_per_fit=1, quiet=True
        )
        return len(taken)

    return train


def numba_loop(env, seeds, episodes):
    import scalar_loops

    return lambda: int(scalar_loops.LOOPS[env](seeds, episodes).sum())


def numba_collision(tables):
    """Collision's whole sweep, on a thread for each core. `tables` holds each seed's arrays."""
    import scalar_loops

    with np.load(tables) as stored:
        X, M, y, cells, rules = (stored[name] for name in ("X", "M", "y", "cells", "rules"))
    loops = {rule: scalar_loops.collision(rule) for rule in set(rules.tolist())}

    def cell(rule, settings):
        return [loops[rule](seed, X[seed], M[seed], y[seed], *settings) for seed in range(len(X))]

    def sweep():
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            return 20_000 * sum(map(len, pool.map(cell, rules.tolist(), cells)))

    return sweep


def timed(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


if __name__ == "__main__":
    work = globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    steps, first = timed(work)
    seconds = first
    for line in sys.stdin:
        if line.strip() != "first":  # A long benchmark runs only once.
            steps, seconds = timed(work)
        print(json.dumps({"steps": steps, "seconds": seconds, "first": first}), flush=True)
