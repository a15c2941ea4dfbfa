"""Which executor and compiler a kind of agent gets, and how many of its runs step together."""

from typing import NamedTuple

import jax
import numpy as np
from jax.extend import core

from tdax.agents.prediction import FEW_FEATURES, VECTOR, Predictor
from tdax.core.agent import Agent
from tdax.run.executor import Executor
from tdax.run.keys import seed_key
from tdax.run.protocol import NO_LIMIT, Protocol, Recording

STRIDE = 8
_CROWD_STEPS = 200_000  # A crowd's run is one call, which cannot be stopped.
_SMALL_STATE = 256  # Numbers. A larger state has tables, which lanes would read one by one.


class Layout(NamedTuple):
    """`lanes` runs step together.

    If `batched`, they are a whole block under plain XLA, as suits an accelerator. If not, a block's
    runs take turns, `lanes` at a time, in the CPU kernel unless `plain` is set.
    """

    lanes: int = 1
    batched: bool = False
    plain: bool = False
    crowd: bool = False  # Whether settings share each seed's steps, as in `crowd.py`.

    def executor(self, agent: Agent, recording: Recording) -> Executor:
        if not self.batched:
            return Executor(lanes=self.lanes > 1)
        # These pause often, and a call without waiting cannot end early.
        pauses = recording.timed or recording.diagnostics or recording.pauses_at_records
        return Executor(lanes=True, stride=STRIDE, wait=pauses or _loops_at_the_end(agent))


def cpu_lanes(agent: Agent) -> int:
    """Vector instructions can span runs if those have few features and end episodes together."""
    together = isinstance(agent, Predictor) and agent.mdp.length_spread() < 0.25
    return VECTOR if together and _is_small(agent) else 1


def suits_a_crowd(agent: Agent, protocol: Protocol) -> bool:
    """Whether its runs are short, and keep only what a crowd does: a row for each whole run."""
    plain = protocol.recording == Recording(areas=True, whole_runs=True)
    short = protocol.steps <= _CROWD_STEPS and protocol.episodes == NO_LIMIT
    scalars = all(np.ndim(value) == 0 for value in agent.settings().values())
    return plain and short and scalars and _is_small(agent)


def _is_small(agent: Agent) -> bool:
    if type(agent) is not Predictor or agent.mdp.features.shape[1] > FEW_FEATURES:
        return False
    state = jax.eval_shape(agent.at(0).init, jax.eval_shape(seed_key, 0))
    return sum(leaf.size for leaf in jax.tree.leaves(state)) <= _SMALL_STATE


def _loops_at_the_end(agent: Agent) -> bool:
    """Whether closing an episode takes a loop, as a refit does, and so costs many steps."""

    def has_loop(jaxpr: core.Jaxpr) -> bool:
        own = any(eqn.primitive.name in ("while", "scan") for eqn in jaxpr.eqns)
        return own or any(map(has_loop, core.subjaxprs(jaxpr)))

    agent, key = agent.at(0), jax.eval_shape(seed_key, 0)
    return has_loop(jax.make_jaxpr(agent.end_episode)(jax.eval_shape(agent.init, key), key))
