"""The TD update rules. Each right-hand side uses the weights from before the step."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from tdax.core.errors import InputError
from tdax.core.settings import Default, number
from tdax.updates.learner import Learner, State, Transition
from tdax.updates.vectors import Features, add, dense, dot


class Stepped(Learner):
    alpha: float = Default(0.01)


class Traced(Learner):
    """A rule with an eligibility trace `e` that fades by `lam`."""

    lam: float = Default(0.0)
    traces: ClassVar[tuple[str, ...]] = ("e",)

    def trace(self, e: jax.Array, t: Transition) -> jax.Array:
        """`e = rho (gamma lam e + x)`."""
        return t.rho * add(self.gamma * self.lam * e, 1, t.x)


class Secondary(Stepped):
    """A rule with secondary weights `h`, learned with the step `eta` and kept across episodes."""

    eta: float = Default(0.01)
    step_sizes = ("alpha", "eta")

    def init(self, x: Features) -> State:
        return super().init(x) | {"h": jnp.zeros(x.size)}

    def add_difference(self, w: jax.Array, scale: jax.Array, t: Transition) -> jax.Array:
        """`w + scale (x - gamma x')`."""
        return add(add(w, scale, t.x), -self.gamma * scale, t.next_x)


class TD(Traced, Stepped):
    """TD(0) and TD(λ) (Sutton, 1988), off-policy by per-decision importance sampling."""

    def update(self, s: State, t: Transition) -> State:
        step = self.alpha * self.td_error(s["w"], t)
        if "e" not in s:  # With lam = 0 and no trace, only the active features are touched.
            return {"w": add(s["w"], step * t.rho, t.x)}
        e = self.trace(s["e"], t)
        return {"w": s["w"] + step * e, "e": e}


class GTD(Secondary):
    """GTD (Sutton, Szepesvári and Maei, 2008), in which `h` tracks the mean TD update."""

    def update(self, s: State, t: Transition) -> State:
        w = self.add_difference(s["w"], self.alpha * t.rho * dot(s["h"], t.x), t)
        return {"w": w, "h": self.secondary(s["h"], self.td_error(s["w"], t), t)}

    def secondary(self, h: jax.Array, delta: jax.Array, t: Transition) -> jax.Array:
        return add(h - self.eta * h, self.eta * t.rho * delta, t.x)


class GTD2(GTD):
    """GTD2 (Sutton et al., 2009): GTD, but `h` regresses the TD error on the features."""

    def secondary(self, h: jax.Array, delta: jax.Array, t: Transition) -> jax.Array:
        return add(h, self.eta * (t.rho * delta - dot(h, t.x)), t.x)


class TDC(Secondary, Traced):
    """TDC (Sutton et al., 2009), which for `lam > 0` is GTD(λ) (Maei, 2011)."""

    def update(self, s: State, t: Transition) -> State:
        w, h, e = s["w"], s["h"], self.trace(s["e"], t)
        delta = self.td_error(w, t)
        pull = self.gamma * (1 - self.lam) * dot(h, e)
        return {
            "w": w + self.alpha * add(delta * e, -pull, t.next_x),
            "h": h + self.eta * add(delta * e, -dot(h, t.x), t.x),
            "e": e,
        }


class GTD2Lambda(Secondary, Traced):
    """GTD2(λ) (Dann, Neumann and Peters, 2014). At `lam = 0` it is GTD2 on average."""

    def update(self, s: State, t: Transition) -> State:
        e = self.trace(s["e"], t)
        return self.moved(s, s, e, t) | {"e": e}

    def moved(self, s: State, at: State, e: jax.Array, t: Transition) -> State:
        """`s`, after a step along the gradients at the weights of `at`."""
        expected, pull = dot(at["h"], t.x), self.gamma * (1 - self.lam) * dot(at["h"], e)
        w = add(add(s["w"], self.alpha * expected, t.x), -self.alpha * pull, t.next_x)
        return {"w": w, "h": s["h"] + self.eta * add(self.td_error(at["w"], t) * e, -expected, t.x)}


class ProximalGTD2(GTD2Lambda):
    """Proximal GTD2(λ) (Liu et al., 2015), which takes its gradients one trial step ahead."""

    follows_a_direction = False

    def update(self, s: State, t: Transition) -> State:
        e = self.trace(s["e"], t)
        return self.moved(s, self.moved(s, s, e, t), e, t) | {"e": e}


class TDRC(TDC):
    """TDC with `h` shrunk towards zero by `ridge` (Ghiassian et al., 2020).

    `eta` is `alpha` unless it is set, or the problem chooses both.
    """

    eta: float = None  # type: ignore[assignment]
    ridge: float = number(1.0)

    def update(self, s: State, t: Transition) -> State:
        if self.eta is None:
            return TDRC.update(self.replace(eta=self.alpha), s, t)
        new = super().update(s, t)
        return new | {"h": new["h"] - self.eta * self.ridge * s["h"]}


class HTD(Secondary, Traced):
    """Hybrid TD(λ) (White and White, 2016), which is TD(λ) on-policy."""

    traces = ("e", "b")

    def update(self, s: State, t: Transition) -> State:
        w, h, e = s["w"], s["h"], self.trace(s["e"], t)
        b = self.trace(s["b"], t._replace(rho=1.0))
        delta = self.td_error(w, t)
        return {
            "w": w + self.alpha * self.add_difference(delta * e, dot(h, e - b), t),
            "h": h + self.eta * self.add_difference(delta * e, -dot(h, b), t),
            "e": e,
            "b": b,
        }


class ETD(Traced, Stepped):
    """Emphatic TD(λ) (Sutton, Mahmood and White, 2016), with equal interest in all states.

    Attributes:
        fade: The β of ETD(λ, β) (Hallak et al., 2016), by which the follow-on trace fades. By
            default `gamma`.
    """

    fade: float | None = None
    traces = ("e", "rho_F")

    def init(self, x: Features) -> State:
        return super().init(x) | {"rho_F": jnp.zeros(())}

    def update(self, s: State, t: Transition) -> State:
        F = (self.gamma if self.fade is None else self.fade) * s["rho_F"] + 1
        emphasis = self.lam + (1 - self.lam) * F
        e = self.trace(s["e"], t._replace(x=t.x * emphasis))
        w = s["w"] + self.alpha * self.td_error(s["w"], t) * e
        return {"w": w, "e": e, "rho_F": t.rho * F}


class CutTrace(Traced, Stepped):
    """TD(λ) whose trace fades by a bounded `carry` in place of `lam rho`."""

    def carry(self, t: Transition) -> jax.Array:
        raise NotImplementedError

    def update(self, s: State, t: Transition) -> State:
        e = add(self.gamma * s["e"], 1, t.x)
        w = s["w"] + self.alpha * t.rho * self.td_error(s["w"], t) * e
        return {"w": w, "e": self.carry(t) * e}


class VTrace(CutTrace):
    """V-trace(λ) (Espeholt et al., 2018), as Ghiassian and Sutton (2021) run it.

    Attributes:
        clip: The largest ratio of the current step. The paper's is 1, which learns the values of
            another policy.
    """

    clip: float = number(1e9, low=1)

    def carry(self, t: Transition) -> jax.Array:
        return self.lam * jnp.minimum(1, t.rho)

    def update(self, s: State, t: Transition) -> State:
        return super().update(s, t._replace(rho=jnp.minimum(t.rho, self.clip)))


class TreeBackup(CutTrace):
    """Tree Backup(λ) (Precup, Sutton and Singh, 2000)."""

    def carry(self, t: Transition) -> jax.Array:
        return self.lam * _chance(t)


class ABTD(CutTrace):
    """ABTD(ζ) (Mahmood, Yu and Sutton, 2017), whose ζ is `lam`.

    Attributes:
        reach: 1 over the least of max(pi, mu), over states and actions. A finite MDP supplies it.
    """

    reach: float = number(Default(2.0), low=1)

    def carry(self, t: Transition) -> jax.Array:
        psi = 2 * self.lam + jnp.maximum(0, 2 * self.lam - 1) * (self.reach - 2)
        return jnp.minimum(psi * _chance(t), jnp.minimum(1, t.rho))  # The last is pi / max(pi, mu).


def _chance(t: Transition) -> jax.Array:
    if t.pi is None:
        raise InputError("this rule needs the target policy's chance of each action; give pi")
    return jnp.asarray(t.pi)


class TrueOnlineTD(Traced, Stepped):
    """True online TD(λ) (van Seijen and Sutton, 2014), with ratios as in van Hasselt et al. (2014).

    On-policy it equals the online λ-return algorithm.
    """

    traces = ("e", "v_old")
    follows_a_direction = False

    def init(self, x: Features) -> State:
        return super().init(x) | {"v_old": jnp.zeros(())}

    def update(self, s: State, t: Transition) -> State:
        w, faded = s["w"], t.rho * self.gamma * self.lam * s["e"]
        e = add(faded, self.alpha * t.rho * (1 - dot(faded, t.x)), t.x)
        moved = dot(w, t.x) - s["v_old"]
        new = add(w + (self.td_error(w, t) + moved) * e, -self.alpha * t.rho * moved, t.x)
        return {"w": new, "e": e, "v_old": dot(w, t.next_x)}


def _least_ridge(squared_norm: Any) -> Any:
    return 80 * float(jnp.finfo(jnp.result_type(float)).eps) * squared_norm


class LSTD(Traced):
    """Recursive LSTD(λ) (Boyan, 1999): `w` solves `(A + ridge I) w = b`. A step costs O(d²).

    Rounding ruins the inverse if `ridge` is under about `1e-5 |x|²`, or `2e-14 |x|²` in float64.
    That is refused where the features are known beforehand, and gives NaN elsewhere.
    """

    ridge: float = number(0.01, low=1e-9)

    follows_a_direction = False

    def for_features(self, table: np.ndarray) -> Self:
        least = _least_ridge(float(np.square(table).sum(1).max()))
        if isinstance(self.ridge, int | float) and self.ridge < least:
            raise InputError(
                f"with these features, rounding ruins LSTD at ridge = {self.ridge:g}; use at least "
                f"{1.1 * least:.2g}, scale the features down, or set JAX_ENABLE_X64=1"
            )
        return self

    def init(self, x: Features) -> State:
        return super().init(x) | {"inverse": jnp.eye(x.size) / self.ridge}

    def update(self, s: State, t: Transition) -> State:
        inverse, e = s["inverse"], self.trace(s["e"], t)
        x = dense(t.x)
        difference = add(x, -self.gamma, t.next_x)
        direction = inverse @ e
        sound = self.ridge >= _least_ridge(dot(x, x))
        gain = direction / jnp.where(sound, 1 + dot(direction, difference), jnp.nan)
        return {
            "w": s["w"] + gain * self.td_error(s["w"], t),
            "inverse": inverse - jnp.outer(gain, difference @ inverse),
            "e": e,
        }
