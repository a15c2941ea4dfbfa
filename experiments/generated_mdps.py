"""Random prediction problems of many kinds, to judge a learner on problems that it has not met."""

import numpy as np

from tdax import FiniteMDP


def random_mdp(number: int) -> FiniteMDP:
    """A graph or a line, with or without an end, and with features of one of four kinds.

    Every second problem is off-policy. In every third, the features' scales span a hundredfold.
    """
    rng = np.random.default_rng(number)
    S, episodic, line = int(rng.integers(6, 31)), rng.random() < 0.5, rng.random() < 0.5
    moves, evenness = np.zeros((S + 1, 2, S + 1)), rng.choice([0.1, 1])
    for state, action in np.ndindex(S, 2):
        near = state + np.array([[-1, 0, 1], [0, 1, 2]])[action]
        reached = (
            (np.clip(near, 0, S) if episodic else near % S) if line else rng.integers(S, size=3)
        )
        np.add.at(moves[state, action], reached, rng.dirichlet(np.full(3, evenness)))
    if not line:  # A step round a ring reaches every state, and one in about 20 ends the episode.
        moves = 0.9 * moves + 0.1 * np.eye(S + 1)[(np.arange(S + 1) + 1) % S, None]
        moves[..., S] = episodic * rng.uniform(0, 0.1, (S + 1, 1))
    moves[S, :, S] = 1
    moves /= moves.sum(-1, keepdims=True)

    rewards = rng.normal(rng.normal(), 1, (S + 1, 2))
    if rng.random() < 0.4:
        rewards = np.zeros((S + 1, 2))
        rewards[rng.integers(S // 2, S), :] = 1
    features = _features(rng, S + 1)
    if number % 3 == 0:
        features = features * 10 ** rng.uniform(-1, 1, features.shape[1])
    behaviour = np.full((S + 1, 2), 0.5)
    target = rng.dirichlet(np.array([[0.05, 1], [1, 1], [4, 4]])[rng.integers(3)], S + 1)
    if number % 2 == 0:
        behaviour = target = (target + behaviour) / 2
    elif rng.random() < 0.5:
        behaviour = (target + behaviour) / 2
    kept = slice(S + episodic)
    return FiniteMDP(
        moves[kept, :, kept],
        rewards[kept] * 10 ** rng.uniform(-1, 2),
        features[kept],
        target[kept],
        behaviour[kept],
        terminal=[S] if episodic else [],
        gamma=float(rng.choice([0.9, 0.95, 1.0 if episodic else 0.98])),
        name=f"random-{number}",
    )


def _features(rng: np.random.Generator, S: int) -> np.ndarray:
    """One-hot, bumps along the states' order, or random bits or numbers with a constant."""
    kind, d = rng.integers(4), int(rng.integers(3, S))
    if kind == 0:
        return np.eye(S)
    if kind == 1:
        return np.exp(-((np.linspace(0, d - 1, S)[:, None] - np.arange(d)) ** 2))
    drawn = rng.integers(2, size=(S, d - 1)) if kind == 2 else rng.normal(size=(S, d - 1))
    return np.column_stack([drawn, np.ones(S)])
