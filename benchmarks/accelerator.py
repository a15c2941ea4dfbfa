"""On a GPU: the time of a study against its number of seeds."""

import sys

import jax
from measure import ACCELERATOR, BARE_DQN, SEEDS, Peer, Tdax, case, heading, in_turn

WORK = [
    ("CartPole-v1", BARE_DQN, "steps", 10_000),
    ("Breakout-MinAtar", "dqn:warm_up=0,pool_size=5000", "steps", 2000),
    ("Breakout-MinAtar", "pqn", "steps", 16_384),
    ("cartpole-grl", "grl", "episodes", 20),
    ("mountain-car-atdmc", "sarsa+atdmc", "episodes", 50),
    ("random-walk", "td+atdmc", "episodes", 100),
]


@case(ACCELERATOR)
def accelerator(cores, peers):
    if jax.default_backend() == "cpu":
        return
    for env, agent, unit, length in WORK:
        rows = {}
        for seeds in SEEDS:
            sides = {agent: Tdax(env, agent, seeds=seeds, **{unit: length})}
            if env == "CartPole-v1":
                plain = Peer(sys.executable, "plain_dqn", seeds=seeds, steps=length)
                sides["plain vmapped flax"] = plain
            for (name, side), took in zip(sides.items(), in_turn(*sides.values()), strict=True):
                row = rows.setdefault(name, {})
                row[heading(seeds)] = f"{took['seconds']:.2f} s"
                if seeds == SEEDS[-1]:
                    row["First call"] = f"+{side.first - took['seconds']:.0f} s"
        for name, row in rows.items():
            work = {"Agent": name, "Problem": env, "Run": f"{length:,} {unit}"}
            yield {"table": f"Seconds on one {jax.devices()[0].device_kind}"} | work | row
