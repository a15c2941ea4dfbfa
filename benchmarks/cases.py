"""tdax against peers, baselines and itself."""

import contextlib
import os
import resource
import sys
import time
from unittest import mock

import jax
import jax.numpy as jnp
from measure import BARE_DQN, ROUNDS, Peer, Tdax, case, command_seconds, in_turn

import tdax
from tdax.study.folder import Folder

DQN = {"seeds": 10, "steps": 10_000}


def nanoseconds(side):
    return f"{1e9 / side['rate']:,.0f} ns"


def ratio(work, against, value, ours="", theirs="", compiling=""):
    return {
        "table": "Ratios", "Work": work, "Against": against, "tdax": ours, "Other": theirs,
        "Ratio": value, "First call": compiling,
    }  # fmt: skip


def race(work, against, ours, theirs, as_time=False):
    a, b = in_turn(ours, theirs)
    speed = a["rate"] / b["rate"]
    result = f"{1 / speed:.2f}x the time" if as_time else f"{speed:.1f}x the speed"
    extra = f"+{ours.first - a['seconds']:.1f} s / +{max(theirs.first - b['seconds'], 0):.1f} s"
    return ratio(
        work,
        against,
        result,
        nanoseconds(a),
        nanoseconds(b),
        extra,
    )


def slowdown(work, against, ours, base, key="rate", rounds=3):
    a, b = in_turn(ours, base, rounds=rounds)
    if key == "rate":
        return ratio(
            work, against, f"{b[key] / a[key]:.2f}x the time", nanoseconds(a), nanoseconds(b)
        )
    return ratio(
        work, against, f"{a[key] / b[key]:.2f}x the time", f"{a[key]:.2f} s", f"{b[key]:.2f} s"
    )


@case(2, 1, peers=True)
def dqn(cores, peers):
    ours, work = Tdax("CartPole-v1", BARE_DQN, **DQN), f"DQN, CartPole, 10 seeds, {cores}"
    yield race(work, "rejax, vmapped", ours, Peer(peers, "rejax_dqn", seeds=10, steps=5000))


@case(2, 1, peers=True)
def gymnasium(cores, peers):
    ours = Tdax("gymnasium:CartPole-v1", BARE_DQN, **DQN)
    theirs = Peer(peers, "sb3_dqn", seeds=10, steps=500)
    yield race(f"DQN, Gymnasium's CartPole, 10 seeds, {cores}", "Stable-Baselines3", ours, theirs)


@case(2)
def plain(cores, peers):
    ours, work = Tdax("CartPole-v1", BARE_DQN, **DQN), f"DQN, CartPole, 10 seeds, {cores}"
    yield race(work, "plain vmapped flax", ours, Peer(sys.executable, "plain_dqn", **DQN))


def peak_flops():
    """The best rate of any of a few matrix products that fit the cache."""
    rates = []
    for size in (64, 128, 256, 512):
        turns, a = 2**33 // size**3, jnp.eye(size)
        work = jax.jit(lambda a, n=turns: jax.lax.fori_loop(0, n, lambda _, x: x @ a, a))
        for _ in range(3):
            began = time.perf_counter()
            work(a).block_until_ready()
            rates.append(2 * size**3 * turns / (time.perf_counter() - began))
    return max(rates)


@case(1)
def grl(cores, peers):
    def flops(rows, inputs, outputs, passes, first_layer_passes):
        return 2 * rows * 64 * (inputs * first_layer_passes + (64 + outputs) * passes)

    # Passes: forward, and the gradients of the inputs and of the weights, where they are needed.
    step = flops(32, 4, 2, 4, 3) + flops(1, 4, 2, 1, 1)
    rru, discriminator = flops(64, 6, 6, 3 + 2, 2 + 2), flops(64, 12, 1, 6 + 2, 4 + 2)
    refit = 100 * (rru + discriminator + flops(64, 11, 9, 3, 2)) + flops(500, 11, 9, 1, 1)
    side = Tdax("cartpole-grl", "grl", seeds=2, episodes=60)
    (took,), peak = in_turn(side), peak_flops()
    floor = (took["steps"] * step + (took["episodes"] - 2 * 9) * refit) / peak
    yield ratio(
        f"GRL, CartPole, {cores}", f"its matrix arithmetic at {peak / 1e9:.0f} GFLOP/s",
        f"{took['seconds'] / floor:.2f}x the time", f"{took['seconds']:.2f} s", f"{floor:.2f} s",
        f"+{side.first - took['seconds']:.1f} s",
    )  # fmt: skip


@case(1, peers=True)
def mushroom(cores, peers):
    ours, theirs = (
        Tdax("mountain-car-atdmc", "sarsa", seeds=200),
        Peer(peers, "mushroom_sarsa", episodes=50),
    )
    yield race(f"Sarsa(λ), Mountain Car, {cores}", "MushroomRL", ours, theirs)


LINEAR = {
    "cartpole-atdmc": ("sarsa", {"seeds": 50, "episodes": 400}),
    "mountain-car-atdmc": ("sarsa", {"seeds": 200, "episodes": 50}),
    "boyan-chain": ("td", {"seeds": 1000, "episodes": 100}),
    "random-walk": ("td", {"seeds": 1000, "episodes": 100}),
}


@case(1, peers=True)
def numba(cores, peers):
    for env, (agent, size) in LINEAR.items():
        ours = Tdax(env, f"{agent}+atdmc", **size)
        work = f"{agent}+atdmc, {env}, {size['seeds']:,} seeds, {cores}"
        loops = {env: "a numba loop"}
        if agent == "td":  # Here the generator is a third of the loop's time.
            loops[f"{env}, xorshift"] = "the same with an inlined xorshift"
        for loop, against in loops.items():
            yield race(work, against, ours, Peer(peers, "numba_loop", env=loop, **size), True)


@case(1)
def correction(cores, peers):
    for env, (agent, size) in LINEAR.items():
        sides = Tdax(env, f"{agent}+atdmc", **size), Tdax(env, agent, **size)
        yield slowdown(f"A step of {agent}+atdmc, {env}", f"{agent} alone", *sides, rounds=41)


@case(2)
def scaling(cores, peers):
    everything = sorted(os.sched_getaffinity(0))

    def pinned(count, work):
        def side():
            for thread in os.listdir("/proc/self/task"):
                with contextlib.suppress(ProcessLookupError):  # It may have just ended.
                    os.sched_setaffinity(int(thread), everything[:count])
            return work()

        return side

    def command():
        seconds = command_seconds(
            "compare", "CartPole-v1", "dqn", "--seeds", 150, "--steps", 40_000
        )
        return {"steps": 1, "seconds": seconds}

    command_seconds("compare", "CartPole-v1", "dqn", "--seeds", 1, "--steps", 1)
    for work, side, rounds in (
        ("DQN from Python", Tdax("CartPole-v1", BARE_DQN, **DQN), 41),
        ("Sarsa from Python", Tdax("cartpole-atdmc", "sarsa+atdmc", seeds=100, episodes=400), 41),
        ("Boyan chain from Python", Tdax("boyan-chain", "td+atdmc", seeds=30_000), 41),
        ("DQN, 150 seeds, whole command", command, 3),
    ):
        two, one = in_turn(pinned(2, side), pinned(1, side), rounds=rounds)
        times = f"{two['seconds']:.2f} s", f"{one['seconds']:.2f} s"
        yield ratio(
            f"{work}, two cores", "one core", f"{two['rate'] / one['rate']:.2f}x the speed", *times
        )


@case(2)
def growth(cores, peers):
    for env, agent, seeds, episodes in (
        ("boyan-chain", "td+atdmc", 3000, 100),
        ("cartpole-atdmc", "sarsa+atdmc", 10, 1000),
    ):
        base = Tdax(env, agent, seeds=seeds, episodes=episodes)
        more = Tdax(env, agent, seeds=10 * seeds, episodes=episodes)
        yield slowdown(f"10x the seeds, {env}", f"{seeds:,} seeds", more, base, "seconds")
        more = Tdax(env, agent, seeds=seeds, episodes=10 * episodes)
        yield slowdown(f"10x the episodes, {env}", f"{episodes:,} episodes", more, base, "seconds")
    large, small = (
        Tdax("CartPole-v1", f"dqn:pool_size={n}", seeds=2, steps=150_000) for n in (100_000, 1000)
    )
    yield slowdown("A DQN step, pool of 100,000", "a pool of 1,000", large, small)
    for agent in ("sarsa", "sarsa+atdmc"):
        large, small = (Tdax("cartpole-atdmc", f"{agent}:tiles={n}", seeds=20) for n in (8, 4))
        yield slowdown(f"A step of {agent}, 209,952 weights", "20,000 weights", large, small)


@case(2)
def storing(cores, peers):
    """Timed directly, since the difference between two whole calls is lost in their noise."""
    add, spent = Folder.add, []

    def timed_add(*arguments):
        began = time.perf_counter()
        add(*arguments)
        spent.append(time.perf_counter() - began)

    for env, agent, size in (
        ("CartPole-v1", "dqn", {"seeds": 80, "steps": 10_000}),
        ("cartpole-atdmc", "sarsa+atdmc", {"seeds": 300}),
        ("random-walk", "td+atdmc", {"seeds": 20_000, "episodes": 100}),
        ("boyan-chain", "td+atdmc", {"seeds": 300_000}),
    ):
        side = Tdax(env, agent, stored=True, **size)
        spent.clear()
        with mock.patch.object(Folder, "add", timed_add):
            whole = sum(side()["seconds"] for _ in range(ROUNDS)) / ROUNDS
        part = sum(spent) / ROUNDS
        yield ratio(
            f"Storing as it goes, {agent}, {env}", "the whole call",
            f"{part / whole:.1%} of the time", f"{part:.2f} s", f"{whole:.2f} s",
        )  # fmt: skip


@case(2)
def memory(cores, peers):
    for env, agent, size in (
        ("cartpole-grl", "dqn", {"seeds": 1000, "episodes": 40}),
        ("boyan-chain", "td+atdmc", {"seeds": 100_000}),
    ):
        runs = tdax.compare(env, [agent], **size)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        yield {
            "table": "Memory",
            "Work": f"{size['seeds']:,} runs of {agent}, {env}",
            "Results": f"{runs.nbytes / 1e6:.1f} MB",
            "Peak of the process": f"{peak / 1e6:.0f} MB",
        }
