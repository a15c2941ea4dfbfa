"""The built-in problems by name, and what tdax knows of other environments."""

import functools
from collections.abc import Callable
from typing import Any

from gymnax.environments import minatar
from gymnax.environments.classic_control import acrobot, cartpole, mountain_car

from tdax.envs import chains, off_policy, textbook
from tdax.envs.finite import FiniteMDP

FINITE: dict[str, tuple[Callable[..., FiniteMDP], dict[str, float]]] = {
    "boyan-chain": (chains.boyan_chain, {"alpha": 0.5, "eta": 0.25, "beta": 0.1}),
    "random-walk": (chains.random_walk, {"alpha": 0.01, "eta": 0.005, "beta": 1e-3, "lam": 0.6}),
    "continuing-chain": (chains.continuing_chain, {"alpha": 0.01, "beta": 0.01}),
    "continuing-chain-cut": (lambda: chains.continuing_chain(True), {"alpha": 0.01, "beta": 0.01}),
    "baird": (chains.baird, {"alpha": 0.005, "eta": 0.05}),
    **{
        f"walk-{features}": (
            functools.partial(off_policy.tdrc_walk, features),
            {"alpha": 0.125, "eta": 0.125},
        )
        for features in ("tabular", "inverted", "dependent")
    },
    "collision": (off_policy.collision, {"alpha": 2**-7, "eta": 2**-7}),
    "four-rooms": (off_policy.four_rooms, {"alpha": 2**-7, "eta": 2**-7}),
    "walk-19": (textbook.walk_19, {"alpha": 0.1, "eta": 0.1}),
    "walk-1000": (textbook.walk_1000, {"alpha": 0.01}),
    "cliff-walking": (textbook.cliff_walking, {"alpha": 0.5}),
    "windy-gridworld": (textbook.windy_gridworld, {"alpha": 0.5}),
    "access-control": (textbook.access_control, {"alpha": 0.01}),
}

# Name: the gymnax id, the time limit and the reward for failing.
PAPERS = {
    "cartpole-atdmc": ("CartPole-v1", 200, None),
    "mountain-car-atdmc": ("MountainCar-v0", 5000, None),
    "cartpole-grl": ("CartPole-v1", 500, -100.0),
    "mountain-car-grl": ("MountainCar-v0", 1000, None),
}

KNOWN: dict[type, dict[str, Any]] = {
    cartpole.CartPole: {
        "survival": True,
        "state_of": lambda s: cartpole.EnvState(0, *s),
        "linear_defaults": dict(
            alpha=0.025, beta=5e-4, gamma=0.99, lam=0.0, epsilon=0.08, tilings=16, tiles=4,
            bounds=((-2.4, -2, -0.21, -1.5), (2.4, 2, 0.21, 1.5)),
        ),
    },
    acrobot.Acrobot: {"survival": False},
    mountain_car.MountainCar: {
        "survival": False,
        "state_of": lambda s: mountain_car.EnvState(0, *s),
        "linear_defaults": dict(
            alpha=0.1, beta=1e-4, gamma=1.0, lam=0.9, epsilon=0.0, tilings=8, tiles=8,
            bounds=((-1.2, -0.07), (0.5, 0.07)),
        ),
    },
    **{
        game: {"binary": True}
        for game in (minatar.MinAsterix, minatar.MinBreakout, minatar.MinFreeway,
                     minatar.MinSeaquest, minatar.MinSpaceInvaders)
    },
}  # fmt: skip
TWINS = {
    "gymnasium.envs.classic_control.cartpole": cartpole.CartPole,
    "gymnasium.envs.classic_control.acrobot": acrobot.Acrobot,
    "gymnasium.envs.classic_control.mountain_car": mountain_car.MountainCar,
}

NAMES = (*FINITE, *PAPERS)
GYMNASIUM = "gymnasium:"
