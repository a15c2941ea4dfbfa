"""Networks on MinAtar against peers, and a user's own programs against tdax's."""

import sys
import time
from functools import partial

import jax
import jax.numpy as jnp
from cases import race, slowdown
from measure import Peer, Tdax, case
from plain_dqn import Convolutional

import tdax

EACH_STEP = "dqn:pool_size=5000,warm_up=0,update_period=1,target_period=1"


@case(2, peers=True)
def pqn(cores, peers):
    for game in ("Breakout", "Asterix"):
        ours = Tdax(f"{game}-MinAtar", "pqn", seeds=2, steps=40_960)
        theirs = Peer(peers, "rejax_pqn", env=f"{game}-MinAtar", seeds=2, steps=4096)
        yield race(f"PQN, {game}, 2 seeds, {cores}", "rejax, vmapped", ours, theirs)


@case(2)
def minatar(cores, peers):
    ours = Tdax("Breakout-MinAtar", EACH_STEP, seeds=2, steps=2000)
    theirs = Peer(sys.executable, "plain_dqn", env="Breakout-MinAtar", seeds=2, steps=300)
    yield race(f"DQN, Breakout, 2 seeds, {cores}", "plain vmapped flax", ours, theirs)


def timed(train):
    def side():
        began = time.perf_counter()
        steps = float(train()["steps"].sum())
        return {"steps": steps, "seconds": time.perf_counter() - began}

    side()
    return side


@case(1)
def own(cores, peers):
    for env, agent, seeds, episodes in (
        ("random-walk", "etd+atdmc", 400, 100),
        ("mountain-car-atdmc", "sarsa", 80, 50),
        ("cartpole-grl", "dqn", 4, 40),
    ):
        train = partial(tdax.train, env, agent, episodes=episodes)
        side = timed(partial(jax.jit(jax.vmap(train)), jax.vmap(tdax.seed_key)(jnp.arange(seeds))))
        compare = Tdax(env, agent, seeds=seeds, episodes=episodes)
        yield slowdown(f"`jit(vmap(train))`, {agent}, {env}, {cores}", "`compare`", side, compare)

    def training(agent):
        # Through `train`, since `compare` traces a user's network anew for each call.
        train = jax.jit(lambda: tdax.train("Breakout-MinAtar", agent, tdax.seed_key(0), 600))
        return timed(train)

    agent = tdax.DQN(warm_up=0)
    sides = map(training, (agent.set(network=Convolutional(3)), agent))
    yield slowdown(f"DQN with `nn.Conv`, Breakout, {cores}", "the built-in network", *sides)
