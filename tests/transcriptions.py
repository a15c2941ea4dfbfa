"""The update rules in plain float64 NumPy, from their equations, sharing nothing with tdax."""

from typing import NamedTuple

import numpy as np


class Step(NamedTuple):
    x: np.ndarray
    r: float
    next_x: np.ndarray
    rho: float
    ended: bool


def random_steps(seed, count=30, d=5, off_policy=True):
    """Episodes with sparse features, which end both by termination and at a time limit."""
    rng = np.random.default_rng(seed)

    def features():
        return rng.permutation(np.pad(rng.uniform(0.2, 1, 2), (0, d - 2)))

    steps, x = [], features()
    for t in range(count):
        ended = t == count - 1 or rng.random() < 0.2
        next_x = features() * (not ended or rng.random() < 0.5)
        rho = rng.choice([0, 0.5, 1.2, 1.6]) if off_policy else 1.0
        steps.append(Step(x, rng.normal(), next_x, rho, ended))
        x = features() if ended else next_x
    return steps


def run(name, steps, alpha, eta, lam, gamma, beta=0.0, eq24=False):
    """The weights after each step."""
    w, h, e, b, Z, C = np.zeros((6, len(steps[0].x)))
    F, rho_before, history = 0, 0, []
    for x, r, y, rho, ended in steps:
        delta = r + gamma * w @ y - w @ x
        if name == "etd":
            F = gamma * rho_before * F + 1
            e = rho * (gamma * lam * e + (lam + (1 - lam) * F) * x)
        elif name == "sarsa":
            e = rho * np.where(x != 0, x, gamma * lam * e)
        else:
            e = rho * (gamma * lam * e + x)
        b = gamma * lam * b + x
        if name in ("td", "etd", "sarsa"):
            w = w + alpha * delta * e
        elif name in ("gtd", "gtd2"):
            w = w + alpha * rho * (x - gamma * y) * (x @ h)
            h = h + eta * (rho * delta * x - (h if name == "gtd" else (x @ h) * x))
        elif name in ("tdc", "tdrc"):
            w = w + alpha * (delta * e - gamma * (1 - lam) * (e @ h) * y)
            h = h + eta * (delta * e - (x @ h) * x - (h if name == "tdrc" else 0))
        elif name == "htd":
            w = w + alpha * (delta * e + ((e - b) @ h) * (x - gamma * y))
            h = h + eta * (delta * e - (b @ h) * (x - gamma * y))
        v, Z_old, rho_before = w @ x, gamma * Z, rho
        if eq24:
            Z = Z_old + x
            C = C + rho * r * Z - v * x
        else:
            Z = rho * (Z_old + x)
            C = C + r * Z - v * (Z - Z_old)
        if ended:
            w = w + beta * (C + gamma * (w @ y) * Z)
            e, b, Z, C, F = 0 * e, 0 * b, 0 * Z, 0 * C, 0
        history.append(w)
    return np.array(history)


def forward_view(episode, values, tail, gamma):
    """`sum_t (G_t - v_t) x_t`, from a stored episode."""
    G, total = tail, 0
    for step, v in zip(episode[::-1], values[::-1], strict=True):
        G = v + step.rho * (step.r + gamma * G - v)
        total = total + (G - v) * step.x
    return total


def online_lambda_return(episode, w, alpha, lam, gamma):
    """The weights after an episode, redone from the start at every horizon."""
    start, latest = w, [w]
    for horizon in range(1, len(episode) + 1):
        w = start
        for t in range(horizon):
            G = latest[horizon - 1] @ episode[horizon - 1].next_x
            for k in range(horizon - 1, t - 1, -1):
                G = episode[k].r + gamma * ((1 - lam) * latest[k] @ episode[k].next_x + lam * G)
            w = w + alpha * (G - w @ episode[t].x) * episode[t].x
        latest.append(w)
    return w
