"""What the agents that apply a linear learner to prediction and to control share."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from tdax.core.agent import Agent, Step
from tdax.core.flow import PyTree, choose_between
from tdax.core.problem import Obs
from tdax.core.settings import internal
from tdax.updates.learner import Learner, State, Transition, checked_update
from tdax.updates.vectors import Features


class LinearState(NamedTuple):
    learner: State
    x: Features  # The features to learn about next.
    action: jax.Array  # The action to take next.
    terminated: jax.Array | None  # On a continuing task, whether the last step was a cut.


class LinearAgent(Agent[LinearState]):
    """Chooses each action when it first sees the observation, since Sarsa's target needs it."""

    learner: Learner = internal(traced=True)
    drawn: PyTree = internal(traced=True)  # This seed's features, or what they are made from.
    reads_masks = draws_once = True

    def first_state(self, learner: State, x: Features) -> LinearState:
        terminated = jnp.array(False) if self.problem.continuing else None
        return LinearState(learner, x, jnp.int32(0), terminated)

    def act(self, state: LinearState, obs: Obs, key: jax.Array) -> tuple[LinearState, jax.Array]:
        return state, state.action

    def transition(
        self, state: LinearState, step: Step, next_x: Features, rho: jax.Array | float
    ) -> Transition:
        return Transition(state.x, step.reward, next_x * jnp.where(step.terminated, 0.0, 1.0), rho)

    def learn(
        self, state: LinearState, t: Transition, step: Step, action: jax.Array
    ) -> LinearState:
        learned = checked_update(self.learner, state.learner, t)
        terminated = step.terminated if self.problem.continuing else None
        return LinearState(learned, t.next_x, action, terminated)

    def end_episode(self, state: LinearState, key: jax.Array) -> LinearState:
        ended = self.learner.end_episode(state.learner, state.x)
        if state.terminated is not None:
            going_on = self.learner.end_window(state.learner, state.x)
            ended = choose_between(state.terminated, ended, going_on)
        return state._replace(learner=ended)

    def weights(self, state: LinearState) -> jax.Array:
        return state.learner["w"]
