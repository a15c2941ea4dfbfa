"""Other people's results, each with its own number as a claim."""

from typing import Any

import msgspec
import numpy as np

from tdax import Arm, Claim, Curves, Divergence, FiniteMDP, Mean, Sensitivity, Study, make_problem

LEARNERS = {
    "TD": "td",
    "TDRC": "tdrc",
    "HTD": "htd",
    "TDC": "tdc",
    "V-trace": "vtrace",
    "GTD2": "gtd2-lambda",
}
# Ghiassian et al. (2020), read off their plot, in the order of LEARNERS.
AREAS = {
    "walk-tabular": (0.046, 0.049, 0.048, 0.063, 0.060, 0.079),
    "walk-inverted": (0.051, 0.047, 0.048, 0.053, 0.059, 0.063),
    "walk-dependent": (0.024, 0.026, 0.025, 0.034, 0.038, 0.041),
}


def near(text: str, side: str | Arm, number: float, score: Any = None) -> Claim:
    return Claim(
        f"{text} is within 15%", side, "~", number, score, margin=0.15 * number, paper=f"{number:g}"
    )


def tdrc(name: str, env: Any, title: str, optimizer: str = "", **options: Any) -> Study:
    """Their protocol: the mean of the RMSPBE at every 100th step, at each learner's best step."""
    return Study(
        env,
        {
            label: name + optimizer + ":clip=1" * (name == "vtrace")
            for label, name in LEARNERS.items()
        },
        name=name,
        title=title,
        seeds=200,
        every=100,
        whole_runs=True,
        settings={"lam": 0, "eta": "1*alpha"},
        tune={"alpha": 2.0 ** np.arange(-9, 1)},
        tune_seeds=range(900_000, 900_050),
        tune_each=True,
        score=Mean("rmspbe_by_step"),
        figure=Curves("rmspbe", log=True),
        **options,
    )


def tdrc_boyan() -> FiniteMDP:
    """Their Boyan chain, in which state 2 always steps to 1."""
    chain = make_problem("boyan-chain").env
    moves = chain.transitions.copy()
    moves[2] = np.eye(13)[1]
    options: dict[str, Any] = {"start": 12, "terminal": [0], "weighting": np.ones(13)}
    return FiniteMDP(moves, chain.rewards, chain.features, name="boyan", **options)


def multiples(problem: str, factors: dict[str, float]) -> list[Claim]:
    """That each area lies within 15% of its published multiple of TDRC's."""
    sides: Any = (">", "over", 0.85), ("<", "under", 1.15)
    return [
        Claim(
            f"{label} has {word} {factor * share:.2f} of TDRC's area on {problem}",
            label,
            relation,
            "TDRC",
            factor=factor * share,
            paper=f"{factor:g}",
        )
        for label, factor in factors.items()
        for relation, word, share in sides
    ]


def areas(steps: str) -> list[Claim]:
    return [
        near(f"{label}'s area on {env}, with {steps},", Arm(label, {"env": env}), area)
        for env, row in AREAS.items()
        for label, area in zip(LEARNERS, row, strict=True)
    ]


def with_eta(study: Study) -> Study:
    """GTD2 and TDC miss in places with `eta = alpha`. Would they if its authors had tuned `eta`?"""
    agents = {
        "TDRC": "tdrc+adagrad:eta=1*alpha",
        "TDC": "tdc+adagrad",
        "GTD2": "gtd2-lambda+adagrad",
    }
    return study.replace(
        name=f"{study.name}-eta",
        title=f"{study.title} and eta tuned",
        agents=agents,
        settings={"lam": 0},
        tune={**study.tune, "eta": [f"{2.0**k:g}*alpha" for k in range(-4, 7, 2)]},
        tune_seeds=range(900_000, 900_020),
        claims=[
            msgspec.structs.replace(claim, text=f"With eta tuned, {claim.text}")
            for claim in study.claims
            if claim.arms()[0].agent in ("TDC", "GTD2")
        ],
    )


LATE = Mean("episode_return", first=401)

studies = [
    tdrc(
        "tdrc-walks", list(AREAS), "TDRC's walks, with Adagrad", "+adagrad", claims=areas("Adagrad")
    ),
    tdrc(
        "tdrc-walks-constant",
        list(AREAS),
        "TDRC's walks, with constant steps",
        claims=areas("constant steps"),
    ),
    tdrc(
        "tdrc-boyan",
        tdrc_boyan(),
        "TDRC's Boyan chain, with Adagrad",
        "+adagrad",
        steps=10_000,
        claims=multiples("Boyan", {"TD": 1.1, "GTD2": 1.2, "TDC": 2.9}),
    ),
    tdrc(
        "tdrc-baird",
        "baird",
        "Baird's counterexample, with Adagrad",
        "+adagrad",
        steps=20_000,
        claims=multiples("Baird", {"TDC": 0.8, "GTD2": 1.5}),
    ),
    Study(
        "baird",
        {"TD": "td:alpha=0.01", "TDC": "tdc:alpha=0.005,eta=0.05"},
        name="textbook-baird",
        title="Baird's counterexample, at the textbook's steps",
        seeds=100,
        steps=10_000,
        every=100,
        claims=[
            Claim("TD diverges", "TD", ">", 0.9, Divergence()),
            Claim("TDC's RMSPBE falls to near 0", "TDC", "<", 0.05, Mean("rmspbe", first=91)),
        ],
    ),
    Study(
        "walk-19",
        {"True online TD(λ)": "true-online-td"},
        name="textbook-walk",
        title="The 19-state walk",
        seeds=100,
        settings={
            "alpha": [round(0.1 * n, 1) for n in range(1, 11)],
            "lam": [0, 0.4, 0.8, 0.9, 0.95],
        },
        figure=Sensitivity("alpha", ylim=(0.23, 0.55)),
        claims=[
            near(
                "The error at λ 0.8, alpha 0.4",
                Arm("True online TD(λ)", {"alpha": 0.4, "lam": 0.8}),
                0.255,
            )
        ],
    ),
    Study(
        "cliff-walking",
        {"Sarsa": "sarsa", "Q-learning": "q-learning"},
        name="textbook-cliff",
        title="Cliff walking",
        seeds=100,
        figure=Curves("episode_return", smooth=10, ylim=(-100, 0)),
        claims=[Claim("Sarsa earns more while it explores", "Sarsa", ">", "Q-learning", LATE)],
    ),
    Study(
        "access-control",
        {"Differential Sarsa": "sarsa+average:rate_step=0.01"},
        name="textbook-access-control",
        title="Access control",
        seeds=50,
        steps=2_000_000,
        every=20_000,
        whole_runs=True,
        figure=Curves("reward_rate"),
        claims=[
            near("The late reward rate", "Differential Sarsa", 2.31, Mean("reward_rate", first=51))
        ],
    ),
]
studies += [with_eta(study) for study in studies if study.name in ("tdrc-walks", "tdrc-baird")]
