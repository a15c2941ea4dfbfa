"""The update rules in plain float64 NumPy, from their equations, sharing nothing with tdax."""

from typing import NamedTuple

import numpy as np

MU = 0.5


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


def run(name, steps, alpha, eta, lam, gamma, beta=0.0, eq24=False, fade=0.4):
    """The weights after each step. The behaviour policy takes each action with `MU`."""
    w, h, e, b, Z, C = np.zeros((6, len(steps[0].x)))
    F, rho_before, history = 0, 0, []
    for x, r, y, rho, ended in steps:
        delta = r + gamma * w @ y - w @ x
        if name in ("vtrace", "tree-backup", "abtd"):
            pi, psi = rho_before * MU, 2 * lam + max(0, 2 * lam - 1) * (4 - 2)
            c = {
                "vtrace": lam * min(1, rho_before),
                "tree-backup": lam * pi,
                "abtd": pi * min(psi, 1 / max(pi, MU)),
            }
            e = gamma * c[name] * e + x
            w = w + alpha * rho * delta * e
        elif name.startswith("etd"):
            F = (gamma if name == "etd" else fade) * rho_before * F + 1
            e = rho * (gamma * lam * e + (lam + (1 - lam) * F) * x)
        elif name == "sarsa":
            e = rho * np.where(x != 0, x, gamma * lam * e)
        else:
            e = rho * (gamma * lam * e + x)
        b = gamma * lam * b + x
        if name in ("td", "etd", "etd-fade", "sarsa"):
            w = w + alpha * delta * e
        elif name in ("gtd", "gtd2"):
            w = w + alpha * rho * (x - gamma * y) * (x @ h)
            h = h + eta * (rho * delta * x - (h if name == "gtd" else (x @ h) * x))
        elif name in ("tdc", "tdrc"):
            w = w + alpha * (delta * e - gamma * (1 - lam) * (e @ h) * y)
            h = h + eta * (delta * e - (x @ h) * x - (h if name == "tdrc" else 0))
        elif name in ("gtd2-lambda", "proximal-gtd2"):
            at_w, at_h = w, h
            for _ in range(1 + (name == "proximal-gtd2")):
                error = r + gamma * at_w @ y - at_w @ x
                at_w, at_h = (
                    w + alpha * ((x @ at_h) * x - gamma * (1 - lam) * (e @ at_h) * y),
                    h + eta * (error * e - (x @ at_h) * x),
                )
            w, h = at_w, at_h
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


def swift_td(xs, rewards, alpha, lam, gamma, theta, eta, decay, least=1e-10):
    """The weights after one on-policy episode, in the order of the paper's own algorithm."""
    w, z, p, y, h, g, k, d = np.zeros((8, xs.shape[1]))
    a, v_old, u = np.full(len(w), alpha), 0, 0
    for x, r in zip(xs, [0, *rewards], strict=True):
        v = w @ x
        delta = r + gamma * v - v_old
        dw = delta * z - d * u
        w = w + dw
        a = np.clip(a * np.exp(theta * (delta - u) * p / a), least, eta)
        g, h = h, k + delta * y - d * u
        z, p, y = (gamma * lam * each for each in (z, p, y))
        tau, b, u, v_old = a @ x**2, z @ x, dw @ x, v
        d = min(1, eta / max(tau, 1e-300)) * a * x
        z, p = z + d * (1 - b), p + g * x
        y = y + d * (1 - b - y * x)
        k = h - g * x * (z - d) - h * d * x
        if tau > eta:
            h, k, y, a = 0 * h, 0 * k, 0 * y, a * decay ** (x**2)
    return w


def n_step(episode, w, alpha, n, gamma):
    """The weights after an episode, each step updated once its n rewards are in."""
    for first, step in enumerate(episode):
        span = episode[first : first + n]
        G = sum(gamma**k * each.r for k, each in enumerate(span))
        w = w + alpha * (G + gamma ** len(span) * w @ span[-1].next_x - w @ step.x) * step.x
    return w


def auto_prediction(steps, gamma):
    """`td+auto`, from the manual's account of it. The task must not seem to change."""
    d = len(steps[0].x)
    U, V, U_mean, V_mean, e, sizes = np.zeros((6, d))
    A = B = N = z = ratio = norm = largest = 0
    share = 0.4
    for n, (raw_x, r, raw_y, rho, ended) in enumerate(steps, 1):
        sizes = np.maximum.reduce([sizes, abs(raw_x), abs(raw_y)])
        unit = np.divide(1, sizes, out=np.zeros(d), where=sizes > 0)
        x, y, used, largest = raw_x * unit, raw_y * unit, (sizes > 0).sum(), max(largest, abs(r))
        norm += (x @ x - norm) / n
        lam = min(0.9, 32 / (ratio * gamma * rho)) if ratio * rho else 0
        w, gap = V_mean + share * (U_mean - V_mean), (U_mean - V_mean) @ x
        z, error, keep = rho * (gamma * lam * z + gap), r + gamma * w @ y - w @ x, n / (n + 1)
        A, B = keep * A + gap**2, keep * B + share * gap**2 + z * error
        N = keep**2 * N + (z * error) ** 2
        prior = N / (0.25**2 * A) if A else 1
        share = np.clip((B + 0.4 * prior) / (A + prior), 0, 1)

        alpha, size = 0.3 / norm / np.sqrt(1 + 0.15 * n / used), np.linalg.norm(x)
        alpha /= max(1, alpha * rho * (gamma * lam * np.linalg.norm(e) + size) * size)
        e, ratio = rho * (gamma * lam * e + x), max(1, ratio * gamma * lam) * rho
        U = U + alpha * (r + gamma * U @ y - U @ x) * e

        lags = [(16 * n + j) * 0x9E3779B9 % 2**32 * n >> 32 for j in range(16)]
        batch, anchor = [steps[n - 1 - lag] for lag in lags], 0.5 * norm / n
        outers = [s.rho * np.outer(s.x * unit, (s.x - gamma * s.next_x) * unit) for s in batch]
        matrix = np.mean(outers, 0)
        g = sum(s.rho * s.r * s.x * unit for s in batch) / 16 - matrix @ V + anchor * (w - V)
        step = 6 / norm / np.sqrt(1 + 0.07 * n / used)
        V = V + step / max(1, step * (abs(g @ matrix @ g) / max(g @ g, 1e-300) + anchor)) * g

        bound = 2 * largest * min(1 / (1 - gamma), n)
        U, V = (each * min(1, bound / max(abs(each @ x), 1e-300)) for each in (U, V))
        U_mean, V_mean = U_mean + 3 / (n + 2) * (U - U_mean), V_mean + 3 / (n + 2) * (V - V_mean)
        if ended:
            e, z, ratio = 0 * e, 0, 0
    return (V_mean + share * (U_mean - V_mean)) * unit
