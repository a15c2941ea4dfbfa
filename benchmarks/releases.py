"""Times the tdax and JAX of another Python against this one's: `releases.py PYTHON`."""

import json
import subprocess
import sys

from measure import Tdax, in_turn

WORK = [
    ("boyan-chain", "td+atdmc", {"seeds": 10_000}),
    ("boyan-chain", "td", {"seeds": 10_000}),
    ("random-walk", "td+atdmc", {"seeds": 2000}),
    ("random-walk", "td", {"seeds": 2000}),
    ("random-walk", "td", {"seeds": 1}),
    ("mountain-car-atdmc", "sarsa+atdmc", {"seeds": 100}),
    ("mountain-car-atdmc", "sarsa", {"seeds": 100}),
    ("cartpole-atdmc", "sarsa+atdmc", {"seeds": 30, "episodes": 400}),
    ("cartpole-atdmc", "sarsa", {"seeds": 30, "episodes": 400}),
    ("cartpole-grl", "dqn", {"seeds": 10, "steps": 10_000}),
    ("cartpole-grl", "dqn:pool_size=100000", {"seeds": 10, "steps": 10_000}),
    ("CartPole-v1", "fast-dqn", {"seeds": 4, "steps": 4000}),
    ("Breakout-MinAtar", "dqn:warm_up=0", {"seeds": 4, "steps": 600}),
    ("cartpole-grl", "grl", {"seeds": 2, "episodes": 20}),
]


def serve():
    """Runs the row of WORK that each line of input names."""
    sides = {}
    for row in map(int, sys.stdin):
        env, agent, size = WORK[row]
        if row not in sides:
            sides[row] = Tdax(env, agent, **size)
        print(json.dumps(sides[row]()), flush=True)


def side(process, row):
    def ask():
        print(row, file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    return ask


def main(other):
    pythons, pipes = (sys.executable, other), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([python, __file__], text=True, **pipes) for python in pythons]
    for row, (env, agent, size) in enumerate(WORK):
        a, b = in_turn(*(side(process, row) for process in processes), rounds=11)
        print(f"{agent}, {env}, {size}: the other takes {a['rate'] / b['rate']:.2f}x the time")
    for process in processes:
        process.communicate()


if __name__ == "__main__":
    main(sys.argv[1]) if sys.argv[1:] else serve()
