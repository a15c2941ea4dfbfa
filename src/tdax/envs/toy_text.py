"""The table of a Gymnasium toy-text environment, as the arrays of a finite MDP."""

from typing import Any

import gymnasium
import numpy as np

from tdax.core.errors import InputError
from tdax.envs.hosted import time_limit


def arrays_of(env: gymnasium.Env) -> dict[str, Any]:
    """`FiniteMDP`'s arguments. States keep their numbers, and one more is added for the end."""
    inner: Any = env.unwrapped
    has_table = hasattr(inner, "P") and hasattr(inner, "initial_state_distrib")
    if not has_table or getattr(inner, "fickle_passenger", False):
        raise InputError(
            f"{type(inner).__name__} has no table P and initial_state_distrib that hold all of "
            "its dynamics, as those of FrozenLake, CliffWalking and Taxi do"
        )
    end, actions = len(inner.P), len(inner.P[0])
    odds, paid = np.zeros((2, end + 1, actions, end + 1))
    for state, action in np.ndindex(end, actions):
        for chance, successor, reward, terminated in inner.P[state][action]:
            at = state, action, end if terminated else successor
            odds[at] += chance
            paid[at] += chance * reward
    return {
        "transitions": odds,
        "rewards": np.divide(paid, odds, out=paid, where=odds > 0),
        "start": np.append(inner.initial_state_distrib, 0),
        "terminal": [end],
        "max_steps": time_limit(env),
        "name": env.spec.id if env.spec else type(inner).__name__,
    }
