"""Compiles the agents for a GPU that need not be there, and counts what their programs do."""

import re
from pathlib import Path

import jax
import pandas as pd
import plain_dqn
from jax.experimental import topologies

import tdax
from tdax.agents.registry import bind, parse_agent
from tdax.run.layout import STRIDE, Layout
from tdax.run.program import Program
from tdax.run.protocol import Recording

SEEDS = 100
WORK = [
    ("random-walk", "td+atdmc"),
    ("boyan-chain", "gtd2+auto"),
    ("boyan-chain", "lstd"),
    ("cartpole-atdmc", "sarsa"),
    ("cartpole-atdmc", "sarsa+atdmc"),
    ("mountain-car-atdmc", "sarsa+atdmc"),
    ("mountain-car-atdmc", "sarsa+auto"),
    ("cartpole-grl", "grl"),
    ("Breakout-MinAtar", "dqn"),
    ("CartPole-v1", "fast-dqn"),
    ("cartpole-grl", "dqn"),
]
READS = "Conditions that the host reads"


def counts(compiled, steps):
    """`steps` is the count of the loop whose body is one environment step."""
    text, memory = compiled.as_text(), compiled.memory_analysis()
    branches = re.findall(r" (?:while|conditional)\(.*", text)
    (loop,) = (line for line in branches if f'"known_trip_count":{{"n":"{steps}"}}' in line)
    name = re.search(r"body=(%[\w.-]+)", loop)[1]
    body = re.search(rf"^{re.escape(name)} \(.*?^}}", text, re.MULTILINE | re.DOTALL)[0]
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return {
        "Kernels and copies in a step": len(re.findall(r" (?:fusion|custom-call|copy)\(", body)),
        READS: sum("known_trip_count" not in line for line in branches),
        "Memory for a run": f"{(held + memory.temp_size_in_bytes) / SEEDS / 1e3:,.0f} kB",
    }


def main():
    card = Path(__file__).with_name("h100.txtpb").read_text()
    (gpu,) = topologies.get_topology_desc("", "cuda", target_config=card, topology="1x1x1").devices
    rows = []
    for env, agent in WORK:
        bound = bind(parse_agent(agent)[0], tdax.make_problem(env))
        program = Program(bound, Layout(SEEDS, batched=True), Recording())
        program.compiled("start", gpu)
        row = counts(program.compiled("advance", gpu), STRIDE)
        assert program.executor.wait or not row[READS], (
            f"the host reads a condition of {agent} on {env}"
        )
        rows.append({"Agent": agent, "Problem": env} | row)
    seeds = jax.ShapeDtypeStruct(
        (SEEDS,), "int32", sharding=jax.sharding.make_single_device_sharding(gpu)
    )
    plain = jax.jit(jax.vmap(lambda seed: plain_dqn.run(jax.random.key(seed), 100)))
    row = counts(plain.lower(seeds).compile(), 100)
    rows.append({"Agent": "plain vmapped flax", "Problem": "CartPole-v1"} | row)
    print(pd.DataFrame(rows).to_markdown(index=False, disable_numparse=True))


if __name__ == "__main__":
    main()
