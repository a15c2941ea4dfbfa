"""The built-in finite MDPs."""

import numpy as np

from tdax.envs.finite import FiniteMDP


def boyan_chain() -> FiniteMDP:
    """Boyan (1999): from state 12, one or two steps down to 0. V(s) = -2s."""
    states = np.arange(13)
    successors = np.maximum(states[:, None] - np.array([1, 2]), 0)
    rewards = np.where(states[:, None] == [1, 1], -2, -3)
    features = np.maximum(1 - abs(states[:, None] - [12, 8, 4, 0]) / 4, 0)
    return FiniteMDP(
        np.eye(13)[successors], rewards, features, start=12, terminal=[0], name="boyan-chain"
    )


def random_walk(feature_power: float = -0.5) -> FiniteMDP:
    """Ten states and an exit on the right; state k has `k ** feature_power` in k features."""
    states = np.arange(11)
    successors = np.clip(states[:, None] + np.array([-1, 1]), 0, 10)
    return FiniteMDP(
        np.eye(11)[successors],
        successors == 10,
        np.tri(11, 10) * (states[:, None] + 1.0) ** feature_power,
        target=np.tile([0.4, 0.6], (11, 1)),
        behaviour=np.full((11, 2), 0.5),
        terminal=[10],
        name="random-walk",
    )


def continuing_chain(cut: bool = False) -> FiniteMDP:
    """A ring of ten states, walked clockwise 3 times in 4, that pays 1 for entering state 0.

    With `cut`, a one-in-ten chance of ending the episode stands in for the discount of 0.9.
    The exact values are the same.
    """
    successors = (np.arange(10)[:, None] + np.array([-1, 1])) % 10
    return FiniteMDP(
        np.eye(10)[successors],
        successors == 0,
        target=np.tile([0.25, 0.75], (10, 1)),
        gamma=1.0 if cut else 0.9,
        cut=0.1 if cut else 0.0,
        name="continuing-chain-cut" if cut else "continuing-chain",
    )


def baird() -> FiniteMDP:
    """Baird's (1995) counterexample, on which off-policy TD diverges. Every value is 0."""
    dashed, solid = np.append(np.full(6, 1 / 6), 0), np.eye(7)[6]
    features = np.column_stack([2 * np.eye(7), np.ones(7)])
    features[6, 6:] = 1, 2
    return FiniteMDP(
        np.tile([dashed, solid], (7, 1, 1)),
        np.zeros((7, 2)),
        features,
        target=np.tile([0, 1], (7, 1)),
        behaviour=np.tile([6 / 7, 1 / 7], (7, 1)),
        start=np.full(7, 1 / 7),
        gamma=0.99,
        initial_weights=[1, 1, 1, 1, 1, 1, 10, 1],
        name="baird",
    )
