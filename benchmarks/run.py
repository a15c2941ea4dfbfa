"""Runs the benchmarks and writes their tables and a plot of throughput against seeds."""

import argparse
import importlib
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import pandas as pd
from measure import ACCELERATOR, CASES, SEEDS, heading

for module in (
    "cases",
    "deep",
    "breadth",
    "collision",
    "accelerator",
):  # Each registers its benchmarks, in this order.
    importlib.import_module(module)

# Those in docs/benchmarks.md.
SHOWN = "dqn", "gymnasium", "plain", "mushroom", "numba", "breadth", "accelerator"


def rows_of(name, count, peers):
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))
    command = ["taskset", "-c", cores, sys.executable, __file__, "--child", name, "--peers", peers]
    with tempfile.TemporaryDirectory() as cache:  # So that first calls really compile.
        env = os.environ | {"XDG_CACHE_HOME": cache, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        env |= {} if count is ACCELERATOR else {"JAX_PLATFORMS": "cpu"}
        printed = subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True)
    return [json.loads(line) for line in printed.stdout.splitlines()]


def tables(rows):
    text = []
    for title in dict.fromkeys(row["table"] for row in rows):
        table = pd.DataFrame([row for row in rows if row["table"] == title]).drop(columns="table")
        table = table.map(lambda value: f"{value:,}" if isinstance(value, int) else value)
        text.append(f"### {title}\n\n{table.to_markdown(index=False, disable_numparse=True)}\n")
    return "\n".join(text)


def draw(rows, path):
    shown = {
        ("td+atdmc", "random-walk"): "#0072B2",
        ("sarsa+atdmc", "mountain-car-atdmc"): "#009E73",
        ("dqn", "cartpole-grl"): "#D55E00",
    }
    figure, axes = plt.subplots(figsize=(6, 4.2), layout="constrained")
    for row in rows:
        if (key := (row["Agent"], row["Problem"])) in shown:
            rates = [row[heading(seeds)] for seeds in SEEDS]
            axes.loglog(SEEDS, rates, "o-", color=shown[key], label=", ".join(key))
    axes.set(xlabel="Seeds", ylabel="Environment steps a second", title="One call of tdax.compare")
    axes.grid(color="0.92")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=150)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"all, or some of: {' '.join(CASES)}")
    parser.add_argument("--peers", default="", help="the Python of the peers' environment")
    parser.add_argument("--out", type=Path, default=Path("results/bench"))
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        cores = "one core" if len(os.sched_getaffinity(0)) == 1 else "two cores"
        for row in CASES[options.child][0](cores, options.peers):
            print(json.dumps(row), flush=True)
        return

    probe = [options.peers, "-c", "import mushroom_rl, numba, rejax, stable_baselines3"]
    has_peers = shutil.which(options.peers) and not subprocess.run(probe, check=False).returncode
    options.out.mkdir(parents=True, exist_ok=True)
    for name in CASES if options.only == ["all"] else options.only or SHOWN:
        _, counts, needs_peers = CASES[name]
        if needs_peers and not has_peers:
            print(f"{name}: skipped, since the peers are not installed")
            continue
        rows = [row for count in counts for row in rows_of(name, count, options.peers)]
        print(tables(rows), flush=True)
        (options.out / f"{name}.json").write_text(json.dumps(rows))

    stored = (options.out / f"{name}.json" for name in CASES)
    rows = [row for path in stored if path.exists() for row in json.loads(path.read_text())]
    machine = f"{platform.machine()}, Python {platform.python_version()}, jax {jax.__version__}."
    (options.out / "tables.md").write_text(f"{machine}\n\n{tables(rows)}")
    if rates := [row for row in rows if row["table"] == "Steps a second"]:
        draw(rates, options.out / "throughput.png")


if __name__ == "__main__":
    main()
