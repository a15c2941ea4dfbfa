"""Every figure, and each kind of agent from Python and from the command line."""

import numpy as np
from measure import SEEDS, Tdax, case, command_seconds, heading, in_turn
from tdax.experiments import FIGURES

# A problem, an agent and the episodes in a run.
WORK = [
    ("random-walk", "td+atdmc", 100),
    ("boyan-chain", "td+atdmc", 100),
    ("mountain-car-atdmc", "sarsa+atdmc", 50),
    ("cartpole-grl", "dqn", 30),
    ("cartpole-grl", "fast-dqn", 8),
    ("cartpole-grl", "grl:start_episode=1", 2),
    ("Breakout-MinAtar", "dqn:warm_up=0", 10),
]


@case(2)
def commands(cores, peers):
    """Each figure in turn from an empty cache, and then three with their programs cached."""
    lines = [("--help", ""), *((f"run {name}", "") for name in FIGURES)]
    lines += [(f"run {name}", ", again") for name in ("atdmc-fig4", "atdmc-fig7", "grl-fig5")]
    for line, note in lines:
        seconds = command_seconds(*line.split())
        yield {"table": "Commands", "Command": f"`tdax {line}`{note}", "Time": f"{seconds:.1f} s"}


@case(2)
def breadth(cores, peers):
    for env, agent, episodes in WORK:
        row = {"table": "Steps a second", "Agent": agent, "Problem": env, "Episodes": episodes}
        side = Tdax(env, agent, seeds=1, episodes=episodes)
        for seeds in SEEDS:
            side.options["seeds"] = seeds
            (took,) = in_turn(side, rounds=3 if seeds < 1000 else 1)
            rounded = np.format_float_positional(took["rate"], 2, fractional=False)
            row[heading(seeds)] = int(float(rounded))
        seconds = command_seconds("compare", env, agent, "--episodes", episodes)
        yield row | {"First call": f"{side.first:.1f} s", "Command": f"{seconds:.1f} s"}
