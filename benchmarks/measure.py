"""Timing tdax through its public interface, and peers in processes of their own."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tdax

ROUNDS = 3
SEEDS = 1, 10, 100, 1000
# What the peers are given too: an update at every step, and no target network.
BARE_DQN = "dqn:pool_size=5000,warm_up=0,target_period=1,explore_steps=0,epsilon=0.1"
CASES = {}
ACCELERATOR = None  # In place of a count of cores: all of them, and any GPU.


def case(*cores, peers=False):
    """A benchmark, which yields rows. It gets a process of its own on each count of cores."""

    def register(function):
        CASES[function.__name__] = function, cores, peers
        return function

    return register


def heading(seeds):
    return f"{seeds:,} seeds" if seeds > 1 else "1 seed"


class Tdax:
    """`tdax.compare`, timed whole. The first call, which traces and compiles, is kept apart."""

    def __init__(self, env, agent, stored=False, **options):
        self.env, self.agent, self.stored, self.options = env, agent, stored, options
        self.first = self()["seconds"]

    def __call__(self):
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            runs = tdax.compare(
                self.env, [self.agent], out=folder if self.stored else None, **self.options
            )
            seconds = time.perf_counter() - began
        assert not runs.diverged.any()
        steps = runs.diverged.size * self.options.get("steps", 0) or float(
            runs.steps.sum(dtype=float)
        )
        return {"steps": steps, "seconds": seconds, "episodes": int(runs.steps.count())}


class Peer:
    """A function of peers.py, which waits between rounds."""

    def __init__(self, python, name, **options):
        command = [python, Path(__file__).with_name("peers.py"), name, json.dumps(options)]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.first = self("first")["first"]

    def __call__(self, request=""):
        print(request, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


def in_turn(*sides, rounds=ROUNDS):
    """Runs the sides alternately, so that noise falls on all alike. Gives each one's medians."""
    results = [[side() for side in sides] for _ in range(rounds)]
    return [
        {
            **own[0],
            "seconds": float(np.median([each["seconds"] for each in own])),
            "rate": float(np.median([each["steps"] / each["seconds"] for each in own])),
        }
        for own in zip(*results, strict=True)
    ]


def command_seconds(*arguments):
    """The wall time of the `tdax` command, start-up included."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        command = [sys.executable, "-m", "tdax", *map(str, arguments)]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - began
