"""On the field's problems and on random ones: does the correction help tuned learners, and does
`auto`, with nothing tuned, match them?
"""

from functools import partial
from typing import Any

import numpy as np
from tdax.experiments.generated_mdps import random_mdp

from tdax import Arm, Claim, Mean, Profiles, Scoreboard, Study

# The best single setting of 81 on `random_mdp(0)` to `random_mdp(11)`.
SWIFT = "swift-td:alpha=0.1,lam=0.8,bound=0.1,meta_step=0.0001"
UNTUNED = {"TD + auto": "td+auto", "SwiftTD": SWIFT}
LEARNERS = {"TD(λ)": "td", "GTD(λ)": "tdc:eta=1*alpha", "ETD(λ)": "etd"}
PREDICTION = {"lam": [0, 0.5, 0.8, 0.9, 1], "decay": [0, 1e-3, 1e-2, 0.1, 0.5]}


def with_and_without(
    name: str,
    envs: list[str],
    learners: dict[str, str],
    untuned: dict[str, str],
    tune: dict[str, Any],
    better: Any = "<",
    **options: Any,
) -> Study:
    """Both forms of a learner search one grid, and the correction also four values of `beta`."""
    corrected = {}
    for label, text in learners.items():
        rule, colon, own = text.partition(":")
        rule, plus, outer = rule.partition("+")
        corrected[f"{label} + ATDMC"] = f"{rule}+atdmc{plus}{outer}{colon}{own}"
    defaults: dict[str, Any] = {"figure": Scoreboard(), "seeds": 100}
    places = {env: {"env": env} if len(envs) > 1 else {} for env in envs}
    return Study(
        envs,
        learners | corrected | untuned,
        name=name,
        title="Each at its best settings, but for " + " and ".join(untuned)
        if untuned
        else "Each at its best settings",
        tune=tune | {"beta": ["0.003*alpha", "0.03*alpha", "0.3*alpha", "2*alpha"]},
        tune_each=True,
        untuned=list(untuned),
        claims=[
            Claim(
                f"Tuned {label} + ATDMC beats tuned {label} on {env}",
                Arm(f"{label} + ATDMC", at),
                better,
                Arm(label, at),
            )
            for env, at in places.items()
            for label in learners
        ],
        **(defaults | options),
    )


def prediction(
    name: str, envs: list[str], alphas: range, learners: dict[str, str] = LEARNERS, **options: Any
) -> Study:
    tune = {"alpha": 2.0 ** np.array(alphas)} | PREDICTION
    return with_and_without(name, envs, learners, UNTUNED, tune, whole_runs=True, **options)


def control(name: str, envs: list[str], alphas: list[float], **options: Any) -> Study:
    tune = {"alpha": alphas, "lam": [0, 0.3, 0.6, 0.9, 0.95], "decay": [0, 3e-4, 1.5e-3, 6e-3]}
    learners, untuned = {"Sarsa(λ)": "sarsa"}, {"Sarsa + auto": "sarsa+auto"}
    return with_and_without(name, envs, learners, untuned, tune, ">", **options)


TD = {"TD(λ)": "td"}
FEW = range(900_000, 900_005)

studies = [
    prediction("field-walks", ["walk-tabular", "walk-inverted", "walk-dependent"], range(-7, 4)),
    prediction("field-collision", ["collision"], range(-10, 0)),
    prediction(
        "field-four-rooms",
        ["four-rooms"],
        range(-9, 0, 2),
        TD,
        seeds=30,
        tune_seeds=FEW,
        figure=Scoreboard(xlim=(0.1, 0.2)),
    ),
    prediction(
        "field-textbook", ["walk-19", "walk-1000", "boyan-chain"], range(-6, 5), TD, steps=5000
    ),
    prediction(
        "field-baird",
        ["baird"],
        range(-12, -3),
        steps=20_000,
        score=Mean("rmspbe"),
        figure=Scoreboard(xlim=(0, 10)),
    ),
    control("field-cliff", ["cliff-walking"], [0.125, 0.25, 0.5, 1], max_steps=1000),
    control("field-windy", ["windy-gridworld"], [0.125, 0.25, 0.5, 1], max_steps=1000),
    control(
        "field-acrobot",
        ["Acrobot-v1"],
        [0.015, 0.03, 0.06, 0.125, 0.25],
        episodes=50,
        settings={"tiles": 2},
        tune_seeds=range(900_000, 900_040),  # Its returns are noisy.
    ),
    with_and_without(
        "field-access-control",
        ["access-control"],
        {"Sarsa(λ)": "sarsa+average"},
        {"Sarsa + auto": "sarsa+auto+average"},
        {"alpha": [0.01, 0.03, 0.1, 0.3], "lam": [0.1, 0.5, 0.8], "decay": [0, 1e-4, 1e-3]},
        ">",
        steps=100_000,
        whole_runs=True,
    ),
    Study(
        {f"random-{number}": partial(random_mdp, number) for number in range(2000, 2024)},
        TD | UNTUNED,
        name="field-random",
        title="Random problems that auto was not developed on",
        seeds=30,
        steps=4000,
        whole_runs=True,
        tune={"alpha": 2.0 ** np.arange(-13, 5)} | PREDICTION,
        tune_each=True,
        untuned=list(UNTUNED),
        figure=Profiles(),
    ),
]
