"""Every figure, and every agent from Python and from the command line."""

import numpy as np
from measure import SEEDS, Tdax, case, command_seconds, heading, in_turn
from tdax.experiments import FIGURES

RULES = "td gtd gtd2 tdc tdrc htd etd true-online-td lstd mc td+atdmc td+eq24 td+auto"
GRL = "grl:start_episode=1"
# A problem, its agents and the episodes in a run.
WORK = [
    ("random-walk", RULES, 100),
    ("boyan-chain", "td+atdmc", 100),
    ("continuing-chain", "td+average", 100),
    ("mountain-car-atdmc", "sarsa sarsa+atdmc sarsa+auto true-online-sarsa", 50),
    ("Acrobot-v1", "sarsa+atdmc", 20),
    ("cartpole-grl", "dqn", 30),
    ("cartpole-grl", GRL, 2),
    ("cartpole-grl", "fast-dqn", 8),
    ("Acrobot-v1", f"dqn {GRL} fast-dqn", 1),
    ("Breakout-MinAtar", "dqn fast-dqn", 10),
    ("Breakout-MinAtar", GRL, 1),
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
    for env, agents, episodes in WORK:
        for agent in agents.split():
            work, rates, times = {"Agent": agent, "Problem": env, "Episodes": episodes}, {}, {}
            side = Tdax(env, agent, seeds=1, episodes=episodes)
            for seeds in SEEDS:
                side.options["seeds"] = seeds
                (took,) = in_turn(side, rounds=3 if seeds < 100 else 1)
                rounded = np.format_float_positional(took["rate"], 3, fractional=False)
                rates[heading(seeds)] = int(float(rounded))
            yield {"table": "Steps a second from Python"} | work | rates
            for seeds in (1, 10, 1000):
                line = "compare", env, agent, "--episodes", episodes, "--seeds", seeds
                times[heading(seeds)] = f"{command_seconds(*line):.1f} s"
            yield {"table": "Seconds for `tdax compare`"} | work | times
