"""The agent that learns several values from one stream of steps."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from tdax.agents.linear import LinearState
from tdax.agents.prediction import Predictor, error_terms, norms, pad
from tdax.core.agent import Metrics, Step
from tdax.core.lanes import masked
from tdax.core.tables import lookup
from tdax.updates.learner import State, Transition, checked_update


class ManyPredictor(Predictor):
    """A copy of the learner for each of the MDP's `questions`. Their errors are averaged.

    A question's episode runs while the stream is in its non-terminal states.
    """

    def for_seed(self, seed: int) -> Self:
        gamma, table = float(self.learner.core.gamma), self.mdp.features
        each = [error_terms(question, table, gamma, False) for question in self.mdp.questions]
        errors = {
            name: (
                pad(np.stack([own[name][0] for own in each]), self.padding),
                np.stack([own[name][1] for own in each]),
            )
            for name in each[0]
        }
        return self.replace(
            errors=errors, learner=self.learner.for_features(pad(table, self.padding))
        )

    def init(self, key: jax.Array) -> LinearState:
        one, count = super().init(key), len(self.mdp.questions)
        return one._replace(learner=jax.tree.map(lambda x: jnp.stack([x] * count), one.learner))

    def update(self, state: LinearState, step: Step, key: jax.Array) -> tuple[LinearState, Metrics]:
        questions, pair = self.mdp.questions, step.obs * self.mdp.num_actions + step.action
        next_x, live = self.features(step.next_obs), np.stack([q.live for q in questions], -1)
        tables = ([q.rho, q.target, (q.transitions * q.rewards).sum(-1)] for q in questions)
        rho, pi, reward = (
            lookup(np.stack(table, -1).reshape(-1, len(questions)), pair)
            for table in zip(*tables, strict=True)
        )

        def learn(s: State, inside: jax.Array, goes_on: jax.Array, *rest: jax.Array) -> State:
            t = Transition(state.x, rest[0], next_x * goes_on, *rest[1:])
            s = masked(inside, lambda s: checked_update(self.learner, s, t), s)
            return masked(inside & ~goes_on, lambda s: self.learner.end_episode(s, t.next_x), s)

        flags = lookup(live, step.obs), lookup(live, step.next_obs)
        learned = jax.vmap(learn)(state.learner, *flags, reward, rho, pi)
        return state._replace(learner=learned, x=next_x, action=self.behave(step.next_obs, key)), {}

    def end_episode(self, state: LinearState, key: jax.Array) -> LinearState:
        return state  # Each question's episodes end by themselves.

    def measure(self, state: LinearState) -> Metrics:
        each = jax.vmap(norms, (0, 0, None))(self.errors, state.learner["w"], 1.0)
        return {name: errors.mean() for name, errors in each.items()}

    def diagnose(self, state: LinearState, key: jax.Array) -> Metrics:
        return {}
