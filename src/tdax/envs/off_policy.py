"""The problems on which off-policy linear learners are compared."""

import numpy as np
from scipy.sparse import csgraph

from tdax.core.errors import check_count
from tdax.envs.finite import FiniteMDP
from tdax.envs.textbook import line_walk

_FEATURES = {
    "tabular": np.eye(5),
    "inverted": 1 - np.eye(5),
    "dependent": np.array([[1, 0, 0], [1, 1, 0], [1, 1, 1], [0, 1, 1], [0, 0, 1]]),
}


def tdrc_walk(features: str) -> FiniteMDP:
    """The five-state walk of Ghiassian et al. (2020), with features of length 1."""
    table = _FEATURES[features] / np.linalg.norm(_FEATURES[features], axis=1, keepdims=True)
    return FiniteMDP(
        *line_walk(5),
        np.pad(table, ((1, 1), (0, 0))),
        target=np.tile([0.4, 0.6], (7, 1)),
        behaviour=np.full((7, 2), 0.5),
        start=3,
        terminal=[0, 6],
        weighting=[0, 1, 2, 3, 2, 1, 0],
        name=f"walk-{features}",
    )


def _three_of_six(rng: np.random.Generator) -> np.ndarray:
    return rng.permuted(np.tile([1, 1, 1, 0, 0, 0], (9, 1)), axis=1)


def collision() -> FiniteMDP:
    """Ghiassian and Sutton (2021): eight states towards a wall. Action 1 turns away, and ends."""
    successors = np.column_stack([np.minimum(np.arange(9) + 1, 8), np.full(9, 8)])
    return FiniteMDP(
        np.eye(9)[successors],
        np.outer(np.arange(9) == 7, [1, 0]),
        _three_of_six,
        target=np.tile([1, 0], (9, 1)),
        behaviour=[[1, 0]] * 4 + [[0.5, 0.5]] * 5,
        start=[0.25] * 4 + [0] * 5,
        terminal=[8],
        gamma=0.9,
        weighting=[2, 4, 6, 8, 8, 4, 2, 1, 0],
        name="collision",
    )


_HALLWAYS = (5, 1), (5, 8), (1, 5), (8, 4)
_MOVES = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])  # Up, right, down and left, as (x, y).
_BIASED = {(1, 1): 3, (1, 8): 3, (8, 1): 1, (8, 8): 1}


def four_rooms(high_variance: bool = False) -> FiniteMDP:
    """Ghiassian and Sutton (2021): a random walk, from which eight values are learned.

    Each is that of the shortest paths from a room, and one of its hallways, to the other.
    """
    check_count("high_variance", int(high_variance), 0, 1)

    def is_wall(x: int, y: int) -> bool:
        return (x == 5 or y == (5 if x < 5 else 4)) and (x, y) not in _HALLWAYS

    cells = [(x, y) for y in range(11) for x in range(11) if not is_wall(x, y)]
    number, S = {cell: state for state, cell in enumerate(cells)}, len(cells)
    successors = np.array(
        [[number.get(tuple(cell + move), number[cell]) for move in _MOVES] for cell in cells]
    )
    moves, behaviour = np.eye(S)[successors], np.full((S, 4), 0.25)
    for cell, action in _BIASED.items() if high_variance else ():
        behaviour[number[cell]] = np.where(np.arange(4) == action, 0.97, 0.01)
    places = np.array(cells)
    features = np.hstack([np.eye(4)[(places >= edge) @ [1, 2]] for edge in (4, 7, 10)])
    visits = FiniteMDP(moves, np.zeros((S, 4)), target=behaviour).visits()

    adjacent, hallways = moves.any(1), [number[cell] for cell in _HALLWAYS]
    in_a_room = ~np.isin(np.arange(S), hallways)
    rooms = csgraph.connected_components(adjacent & in_a_room & in_a_room[:, None])[1]
    questions = []
    for room in (rooms == label for label in np.unique(rooms[in_a_room])):
        doors = [hallway for hallway in hallways if adjacent[hallway, room].any()]
        for goal, entrance in (doors, doors[::-1]):
            inside = room | (np.arange(S) == entrance)
            distance = csgraph.dijkstra((adjacent & inside[:, None]).T, indices=goal)
            nearer = distance[successors] == distance[successors].min(1, keepdims=True)
            questions.append(
                FiniteMDP(
                    moves,
                    successors == goal,
                    features,
                    target=nearer / nearer.sum(1, keepdims=True),
                    behaviour=behaviour,
                    start=entrance,
                    terminal=np.flatnonzero(~inside).tolist(),
                    gamma=0.9,
                    weighting=visits * inside,
                )
            )
    stream = FiniteMDP(moves, np.zeros((S, 4)), features, behaviour, gamma=0.9, name="four-rooms")
    stream.questions = questions
    return stream
