"""Baselines: ATDMC as compiled scalar loops, written for one problem each. They give the steps."""

import numpy as np
from numba import njit

compiled = njit(fastmath=True, error_model="numpy")
inlined = njit(fastmath=True, error_model="numpy", inline="always")
f32 = np.float32


@inlined
def uniform(state):
    """xorshift64*, written out, which is quicker than numba's own generator."""
    x = state[0]
    x ^= x >> np.uint64(12)
    x ^= x << np.uint64(25)
    x ^= x >> np.uint64(27)
    state[0] = x
    return f32((x * np.uint64(0x2545F4914F6CDD1D)) >> np.uint64(40)) * f32(2.0**-24)


@inlined
def standard(state):
    return np.random.random()  # noqa: NPY002 (in compiled code this is numba's own generator)


@inlined
def generator(seed):
    return np.full(1, np.uint64(seed + 1) * np.uint64(0x9E3779B97F4A7C15), np.uint64)


def prediction(uniform, X, successors, rewards, rho, truth, start, end, alpha, beta, lam):
    X, rewards, rho, truth = (np.asarray(a, f32) for a in (X, rewards, rho, truth))
    X[end] = 0
    S, d = X.shape
    projected = np.eye(d, dtype=f32) + f32(0.1)  # Any matrix costs what the RMSPBE's does.

    @compiled
    def run(seeds, episodes, alpha, beta, gamma, lam):
        steps, returns, rmse, rmspbe = np.zeros((4, seeds, episodes), f32)
        for seed in range(seeds):
            random, w = generator(seed), np.zeros(d, f32)
            e, Z, C = np.zeros(d, f32), np.zeros(d, f32), np.zeros(d, f32)
            for episode in range(episodes):
                s, count, total = start, 0, f32(0)
                while s != end:
                    a = int(uniform(random) < 0.5)
                    after, r, ratio = successors[s, a], rewards[s, a], rho[a]
                    delta, v = r, f32(0)
                    for i in range(d):
                        delta += w[i] * (gamma * X[after, i] - X[s, i])
                    for i in range(d):
                        e[i] = ratio * (gamma * lam * e[i] + X[s, i])
                        w[i] += alpha * delta * e[i]
                        v += w[i] * X[s, i]
                    for i in range(d):
                        new = ratio * (gamma * Z[i] + X[s, i])
                        C[i] += r * new - v * (new - gamma * Z[i])
                        Z[i] = new
                    s, count, total = after, count + 1, total + r
                for i in range(d):
                    w[i] += beta * C[i]
                    e[i] = Z[i] = C[i] = 0
                squares = f32(0)
                for s in range(S):
                    error = -truth[s]
                    for i in range(d):
                        error += w[i] * X[s, i]
                    squares += error * error
                steps[seed, episode], rmse[seed, episode] = count, np.sqrt(squares / (S - 1))
                squares = f32(0)
                for row in range(d):
                    error = -truth[row]
                    for i in range(d):
                        error += w[i] * projected[row, i]
                    squares += error * error
                returns[seed, episode], rmspbe[seed, episode] = total, np.sqrt(squares)
        return steps, returns, rmse, rmspbe

    return lambda seeds, episodes: run(seeds, episodes, *map(f32, (alpha, beta, 1, lam)))[0]


@inlined
def cartpole_reset(s, random):
    for i in range(4):
        s[i] = (uniform(random) - f32(0.5)) * f32(0.1)


@inlined
def cartpole_step(s, action):
    cos, sin = np.cos(s[2]), np.sin(s[2])
    push = (f32(20 * action - 10) + f32(0.05) * s[3] * s[3] * sin) / f32(1.1)
    spin = (f32(9.8) * sin - cos * push) / (f32(2 / 3) - f32(0.05 / 1.1) * cos * cos)
    s[0] += f32(0.02) * s[1]
    s[1] += f32(0.02) * (push - f32(0.05 / 1.1) * spin * cos)
    s[2] += f32(0.02) * s[3]
    s[3] += f32(0.02) * spin
    return f32(1), abs(s[0]) > 2.4 or abs(s[2]) > 0.20944


@inlined
def car_reset(s, random):
    s[0], s[1] = f32(-0.6) + f32(0.2) * uniform(random), 0


@inlined
def car_step(s, action):
    speed = s[1] + f32(action - 1) * f32(0.001) - np.cos(f32(3) * s[0]) * f32(0.0025)
    s[1] = min(max(speed, f32(-0.07)), f32(0.07))
    s[0] = min(max(s[0] + s[1], f32(-1.2)), f32(0.6))
    if s[0] == f32(-1.2) and s[1] < 0:
        s[1] = 0
    return f32(-1), s[0] >= 0.5 and s[1] >= 0


def control(reset, step, low, high, n, tiles, actions, limit, alpha, beta, gamma, lam, epsilon):
    low, k = np.array(low, f32), len(low)
    scale = (tiles / (np.array(high) - low)).astype(f32)
    offsets = (np.arange(n) * (2 * np.arange(k)[:, None] + 1) % n / n).astype(f32)
    strides, cells = ((tiles + 1) ** np.arange(k)).astype(np.uint32), (tiles + 1) ** k
    block, alpha, beta, gamma, lam = n * cells, f32(alpha), f32(beta), f32(gamma), f32(lam)

    @inlined
    def value(w, x):
        total = f32(0)
        for j in range(n):
            total += w[x[j]]
        return total

    @inlined
    def act(w, s, x, random):
        """Leaves the chosen action's features in `x`."""
        for j in range(n):
            x[j] = j * cells
        for i in range(k):
            position = min(max((s[i] - low[i]) * scale[i], f32(0)), f32(tiles))
            for j in range(n):
                x[j] += np.uint32(position + offsets[i, j]) * strides[i]
        chosen, best, ties = 0, f32(-1e30), 1
        if epsilon > 0 and uniform(random) < epsilon:
            chosen = int(uniform(random) * actions)
            best = value(w[chosen * block :], x)
        else:
            for a in range(actions):
                q = value(w[a * block :], x)
                ties = ties + 1 if q == best else 1
                if q > best or (q == best and uniform(random) * ties < 1):
                    chosen, best = a, q
        for j in range(n):
            x[j] += chosen * block
        return chosen, best

    @compiled
    def run(seeds, episodes):
        steps, s = np.zeros((seeds, episodes)), np.zeros(k, f32)
        xs, vs, rs = np.zeros((limit + 1, n), np.uint32), np.zeros(limit, f32), np.zeros(limit, f32)
        for seed in range(seeds):
            random, w = generator(seed), np.zeros(actions * block, f32)
            e = np.zeros(actions * block, f32)
            for episode in range(episodes):
                reset(s, random)
                action, _ = act(w, s, xs[0], random)
                t, ended = 0, False
                while not ended and t < limit:
                    rs[t], ended = step(s, action)
                    action, later = act(w, s, xs[t + 1], random)
                    change = alpha * (
                        rs[t] + (f32(0) if ended else gamma * later) - value(w, xs[t])
                    )
                    if lam > 0:
                        for j in range(n):
                            e[xs[t, j]] = 1
                        for i in range(actions * block):
                            w[i] += change * e[i]
                            e[i] *= gamma * lam
                    else:
                        for j in range(n):
                            w[xs[t, j]] += change
                    vs[t] = value(w, xs[t])
                    t += 1
                G = f32(0) if ended else value(w, xs[t])
                for back in range(t - 1, -1, -1):
                    G = rs[back] + gamma * G
                    for j in range(n):
                        w[xs[back, j]] += beta * (G - vs[back])
                if lam > 0:
                    e[:] = 0
                steps[seed, episode] = t
        return steps

    return run


chain, walk = np.arange(13)[:, None], np.arange(11)[:, None]
BOYAN = (
    np.maximum(1 - abs(chain - [12, 8, 4, 0]) / 4, 0), np.maximum(chain - [1, 2], 0),
    np.where(chain == [1, 1], -2, -3), [1, 1], -2 * chain[:, 0], 12, 0, 0.5, 0.1, 0,
)  # fmt: skip
WALK = (
    np.tri(11, 10) / np.sqrt(walk + 1), np.clip(walk + [-1, 1], 0, 10),
    walk + [-1, 1] == 10, [0.8, 1.2], walk[:, 0] < 10, 0, 10, 0.01, 0.001, 0.6,
)  # fmt: skip


def collision(rule):
    """One learner's runs on Collision, with both errors before every step. Gives their means."""
    gradient = rule in ("tdc", "tdrc", "gtd2-lambda", "proximal-gtd2", "htd")
    cut = rule in ("vtrace", "tree-backup", "abtd")
    # Flags, which numba folds away. It would compare strings at each step.
    emphatic, hybrid, proximal, abtd = (rule == x for x in ("etd", "htd", "proximal-gtd2", "abtd"))
    corrected, ridge, gamma, d = rule in ("tdc", "tdrc"), f32(rule == "tdrc"), f32(0.9), 6

    @njit(fastmath=True, error_model="numpy", nogil=True)
    def run(seed, X, M, y, alpha, eta, lam, fade):
        random, (w, h, e, b, w1, h1) = generator(seed), np.zeros((6, d), f32)
        s, rho_F, rmse, rmspbe = int(4 * uniform(random)), f32(0), f32(0), f32(0)
        for _ in range(20_000):
            first = second = f32(0)
            for row in range(d):
                one, other = -y[0, row], -y[1, row]
                for i in range(d):
                    one += M[0, row, i] * w[i]
                    other += M[1, row, i] * w[i]
                first, second = first + one * one, second + other * other
            rmse, rmspbe = rmse + np.sqrt(first), rmspbe + np.sqrt(second)
            if not first < 1e12:
                return f32(np.nan), f32(np.nan)
            turns = s >= 4 and uniform(random) < 0.5
            after, r = 8 if turns else s + 1, f32(s == 7 and not turns)
            rho = f32(0 if turns else 2 if s >= 4 else 1)
            delta, xh, eh, bh, F = r, f32(0), f32(0), f32(0), fade * rho_F + f32(1)
            emphasis, rho_F = lam + (f32(1) - lam) * F if emphatic else f32(1), rho * F
            for i in range(d):
                delta += w[i] * (gamma * X[after, i] - X[s, i])
                e[i] = (
                    gamma * e[i] + X[s, i]
                    if cut
                    else rho * (gamma * lam * e[i] + emphasis * X[s, i])
                )
                if gradient:
                    xh, eh = xh + X[s, i] * h[i], eh + e[i] * h[i]
                if hybrid:
                    b[i] = gamma * lam * b[i] + X[s, i]
                    bh += b[i] * h[i]
            pull = gamma * (f32(1) - lam)
            if proximal:
                trial, xh1, eh1 = r, f32(0), f32(0)
                for i in range(d):
                    w1[i] = w[i] + alpha * (xh * X[s, i] - pull * eh * X[after, i])
                    h1[i] = h[i] + eta * (delta * e[i] - xh * X[s, i])
                    trial += w1[i] * (gamma * X[after, i] - X[s, i])
                    xh1, eh1 = xh1 + X[s, i] * h1[i], eh1 + e[i] * h1[i]
                delta, xh, eh = trial, xh1, eh1
            carry = min(f32(1), rho) * (min(f32(1), 2 * lam) if abtd else lam)
            for i in range(d):
                if cut:
                    w[i] += alpha * rho * delta * e[i]
                    e[i] *= carry
                elif hybrid:
                    difference = X[s, i] - gamma * X[after, i]
                    w[i] += alpha * (delta * e[i] + (eh - bh) * difference)
                    h[i] += eta * (delta * e[i] - bh * difference)
                elif gradient:
                    along = delta * e[i] if corrected else xh * X[s, i]
                    w[i] += alpha * (along - pull * eh * X[after, i])
                    h[i] += eta * (delta * e[i] - xh * X[s, i] - ridge * h[i])
                else:
                    w[i] += alpha * delta * e[i]
            s = after
            if s == 8:
                s, rho_F = int(4 * uniform(random)), f32(0)
                for i in range(d):
                    e[i] = b[i] = 0
        return rmse / 20_000, rmspbe / 20_000

    return run


LOOPS = {
    "boyan-chain": prediction(standard, *BOYAN),
    "random-walk": prediction(standard, *WALK),
    "boyan-chain, xorshift": prediction(uniform, *BOYAN),
    "random-walk, xorshift": prediction(uniform, *WALK),
    "cartpole-atdmc": control(
        cartpole_reset, cartpole_step, [-2.4, -2, -0.21, -1.5], [2.4, 2, 0.21, 1.5],
        16, 4, 2, 200, 0.025, 5e-4, 0.99, 0, 0.08,
    ),
    "mountain-car-atdmc": control(
        car_reset, car_step, [-1.2, -0.07], [0.5, 0.07], 8, 8, 3, 5000, 0.1, 1e-4, 1, 0.9, 0
    ),
}  # fmt: skip
