"""The control that ATDMC's paper lacks: both sides tuned, on seeds of their own."""

from typing import Any

from tdax.experiments import TITLES
from tdax.experiments.auto import in_three_forms

from tdax import Claim, Curves, Scoreboard, Study


def tuned(
    name: str, env: str, learners: dict[str, str], tune: dict[str, Any], **options: Any
) -> Study:
    return Study(
        env,
        in_three_forms(learners),
        name=name,
        title=f"Each agent but auto at its best settings on {TITLES[env]}",
        tune=tune,
        untuned=[f"{label} + auto" for label in learners],
        claims=[
            Claim(f"{kind} {label}{form} beats tuned {label} on {env}", label + form, "<", label)
            for kind, form in (("Tuned", " + ATDMC"), ("Untuned", " + auto"))
            for label in learners
        ],
        **options,
    )


PREDICTION = {
    "seeds": 100,
    "figure": Curves("rmse", panels="family", log=True),
}

studies = [
    tuned(
        "tuned-boyan",
        "boyan-chain",
        {"TD(λ)": "td", "GTD": "gtd", "GTD2": "gtd2", "TDC": "tdc"},
        {
            "alpha": [0.03, 0.25, 0.5, 1, 2, 4, 8, 16],
            "eta": [0.01, 0.1, 0.4, 0.8, 1.4],
            "lam": [0, 0.7, 0.9, 1],
            "decay": [0, 0.03, 0.12, 0.4, 1.5],
            "beta": [0.1, 0.7, 1.5],
        },
        **PREDICTION,
    ),
    tuned(
        "tuned-walk",
        "random-walk",
        {"TD(λ)": "td", "GTD(λ)": "tdc", "HTD(λ)": "htd", "ETD(λ)": "etd"},
        {
            "alpha": [0.003, 0.01, 0.1, 0.3, 0.6, 1.2],
            "eta": [0.001, 0.05, 0.25, 0.6],
            "lam": [0, 0.3, 0.6, 0.9],
            "decay": [0, 0.001, 0.01],
            "beta": [0.001, 0.01, 0.02],
        },
        **PREDICTION,
    ),
    tuned(
        "tuned-mountain-car",
        "mountain-car-atdmc",
        {"Sarsa(λ)": "sarsa"},
        {
            "alpha": [0.1, 0.15, 0.2, 0.25, 0.3, 0.4],
            "lam": [0.8, 0.9, 0.95, 0.98],
            "decay": [0, 1e-4, 4e-4, 1.5e-3],
            "beta": [1e-5, 1e-4, 3e-4],
        },
        tune_seeds=range(900_000, 900_050),
        figure=Scoreboard(),
    ),
    tuned(
        "tuned-cartpole",
        "cartpole-atdmc",
        {"Sarsa(λ)": "sarsa"},
        {
            "alpha": [0.025, 0.075, 0.11, 0.15],
            "lam": [0, 0.8, 0.95],
            "decay": [0, 5e-4, 2e-3],
            "beta": [1e-4, 1e-3],
        },
        episodes=300,
        tune_seeds=range(900_000, 900_100),  # The score is noisy, and fewer pick poor settings.
        figure=Scoreboard(),
    ),
]
