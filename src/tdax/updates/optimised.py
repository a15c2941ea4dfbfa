"""An optax optimiser in place of a learner's constant steps."""

from collections.abc import Callable
from typing import Any, Self

import optax

from tdax.core.errors import InputError
from tdax.core.settings import internal
from tdax.updates.learner import Learner, State, Transition, Wrapper, checked_update
from tdax.updates.vectors import Features

_MOVED_BY = {"alpha": "w", "eta": "h"}


class Optimised(Wrapper):
    """The learner's update at a step of 1 is the direction that the optimiser follows."""

    optimizer: Callable[[float], optax.GradientTransformation] = internal()
    slot = "optimizer"

    @classmethod
    def around(cls, learner: Learner, **settings: Any) -> Self:
        wrapped = super().around(learner, **settings)
        if isinstance(learner, Wrapper):
            raise InputError("an optimiser must wrap the rule itself, as in td+adam+atdmc")
        if not learner.follows_a_direction:
            raise InputError(
                f"{type(learner).__name__} takes no optimiser, since its update is not a step "
                "size times a direction"
            )
        return wrapped

    @property
    def _optimizers(self) -> dict[str, optax.GradientTransformation]:
        """By the weights that each moves."""
        rates = {name: getattr(self.learner, name) for name in self.learner.step_sizes}
        return {
            _MOVED_BY[name]: self.optimizer(rates["alpha"] if rate is None else rate)
            for name, rate in rates.items()
            if name in _MOVED_BY
        }

    def init(self, x: Features) -> State:
        s = self.learner.init(x)
        return s | {
            self.slot: {name: each.init(s[name]) for name, each in self._optimizers.items()}
        }

    def update(self, s: State, t: Transition) -> State:
        inner, own = self.split(s)
        whole = dict.fromkeys(_MOVED_BY.keys() & self.learner.step_sizes, 1.0)
        new, own = checked_update(self.learner.replace(**whole), inner, t), dict(own)
        for name, optimizer in self._optimizers.items():
            change, own[name] = optimizer.update(inner[name] - new[name], own[name], inner[name])
            new[name] = inner[name] + change
        return new | {self.slot: own}

    @property
    def name(self) -> str:
        return getattr(self.optimizer, "__name__", "optimised")

    @property
    def built_in(self) -> bool:
        return super().built_in and getattr(optax, self.name, None) is self.optimizer


def optimised(
    learner: Learner, optimizer: Callable[[float], optax.GradientTransformation], **settings: Any
) -> Learner:
    """`learner` with its steps set by `optimizer`, a function of the rate such as `optax.adam`.

    `alpha` is the rate for `w`, and `eta` that for any secondary weights `h`.
    """
    if not callable(optimizer):
        raise InputError("optimizer must be a function of the rate, such as optax.adam")
    return Optimised.around(learner, **settings).replace(optimizer=optimizer)
