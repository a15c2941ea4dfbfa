"""Problems from Sutton and Barto's textbook (2018). Cells are (row, column) from the top left."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from tdax.envs.finite import FiniteMDP

type Cell = tuple[int, int]
_MOVES = (-1, 0), (0, 1), (1, 0), (0, -1)


def line_walk(states: int, jump: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The moves and rewards of going left or right by 1 to `jump`. The ends pay -1 and 1.

    The ends are states 0 and `states + 1`.
    """
    moves, rewards = np.zeros((2, states + 2, 2, states + 2))
    for state, (action, sign) in ((s, a) for s in range(states + 2) for a in enumerate((-1, 1))):
        reached = np.clip(state + sign * np.arange(1, jump + 1), 0, states + 1)
        np.add.at(moves[state, action], reached, 1 / jump)
    rewards[..., 0], rewards[..., -1] = -1, 1
    return moves, rewards


def walk_19() -> FiniteMDP:
    """Example 7.1, with a feature for each state."""
    features = np.eye(21)[:, 1:-1]
    return FiniteMDP(*line_walk(19), features, start=10, terminal=[0, 20], name="walk-19")


def walk_1000(tilings: int = 0) -> FiniteMDP:
    """Example 9.1, in ten groups of states, or with `tilings` of tiles that are 200 wide."""
    places = np.clip(np.arange(1002) - 1, 0, 999)
    offsets = np.arange(tilings) * 200 // max(tilings, 1)
    groups = [np.eye(6)[(places + offset) // 200] for offset in offsets] or [
        np.eye(10)[places // 100]
    ]
    options: dict[str, Any] = {"start": 500, "terminal": [0, 1001], "name": "walk-1000"}
    arrays = *line_walk(1000, 100), np.hstack(groups)
    return FiniteMDP(*arrays, weighting=FiniteMDP(*arrays, **options).visits(), **options)


def _gridworld(
    shape: Cell,
    start: Cell,
    goal: Cell,
    outcome: Callable[[Cell, Cell], tuple[Cell, float]],
    name: str,
) -> FiniteMDP:
    """`outcome` takes a cell and the one that a move aims at. It gives the next, and the reward."""
    cells = list(np.ndindex(shape))
    moves, rewards = np.zeros((len(cells), 4, len(cells))), np.zeros((len(cells), 4))
    for state, (row, column) in enumerate(cells):
        for action, (down, right) in enumerate(_MOVES):
            reached, rewards[state, action] = outcome((row, column), (row + down, column + right))
            moves[state, action, np.ravel_multi_index(reached, shape, "clip")] = 1
    first, last = cells.index(start), cells.index(goal)
    return FiniteMDP(moves, rewards, start=first, terminal=[last], name=name)


def cliff_walking() -> FiniteMDP:
    """Example 6.6."""

    def outcome(cell: Cell, aim: Cell) -> tuple[Cell, float]:
        return ((3, 0), -100) if aim[0] >= 3 and 0 < aim[1] < 11 else (aim, -1)

    return _gridworld((4, 12), (3, 0), (3, 11), outcome, "cliff-walking")


def windy_gridworld() -> FiniteMDP:
    """Example 6.5."""

    def outcome(cell: Cell, aim: Cell) -> tuple[Cell, float]:
        return (aim[0] - (0, 0, 0, 1, 1, 1, 2, 2, 1, 0)[cell[1]], aim[1]), -1

    return _gridworld((7, 10), (3, 0), (3, 7), outcome, "windy-gridworld")


def access_control() -> FiniteMDP:
    """Example 10.2. A state is `4 free + priority`, for 10 servers. Action 1 accepts."""
    moves, rewards = np.zeros((11, 4, 2, 11, 4)), np.zeros((11, 4, 2))
    for free, priority, action in np.ndindex(11, 4, 2):
        taken = int(action and free > 0)
        freed = np.arange(11) - (free - taken)
        moves[free, priority, action] = stats.binom.pmf(freed, 10 - free + taken, 0.06)[:, None] / 4
        rewards[free, priority, action] = taken * 2**priority
    start = np.repeat(np.arange(11) == 10, 4) / 4
    return FiniteMDP(
        moves.reshape(44, 2, 44), rewards.reshape(44, 2), start=start, name="access-control"
    )
