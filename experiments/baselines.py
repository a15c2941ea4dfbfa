"""The baselines that a reviewer asks for, each tuned on seeds of its own."""

from tdax import Claim, Curves, Divergence, Study

STEPS = [0.03, 0.06, 0.125, 0.25, 0.5, 1, 2, 4]
GRADIENT = {"GTD": "gtd", "GTD2": "gtd2", "TDC": "tdc", "TDRC": "tdrc"}

studies = [
    Study(
        "boyan-chain",
        {
            "TD(λ)": "td",
            "TD(λ) + auto": "td+auto",
            "True online TD(λ)": "true-online-td",
            "TDRC": "tdrc",
            "Monte Carlo": "mc",
            "LSTD(λ)": "lstd",
        },
        name="baselines-boyan",
        title="Tuned baselines on the Boyan chain",
        seeds=100,
        tune={
            "alpha": STEPS,
            "lam": [0, 0.4, 0.8, 0.9, 1],
            "decay": [0, 0.03, 0.12, 0.4],
            "eta": [0.01, 0.25],
        },
        tune_seeds=range(900_000, 900_050),
        untuned=["TD(λ) + auto"],
    ),
    Study(
        "mountain-car-atdmc",
        {
            "Sarsa(λ)": "sarsa",
            "Sarsa(λ) + auto": "sarsa+auto",
            "True online Sarsa(λ)": "true-online-sarsa",
        },
        name="baselines-mountain-car",
        title="Tuned baselines on Mountain Car",
        tune={"alpha": [0.05, 0.1, 0.15, 0.2], "lam": [0.8, 0.9, 0.95, 0.98]},
        tune_seeds=range(900_000, 900_050),
        untuned=["Sarsa(λ) + auto"],
        figure=Curves("steps", log=True),
    ),
    Study(
        "baird",
        {"TD(0)": "td", **GRADIENT},
        name="baselines-baird",
        title="Baird's counterexample, in episodes of 100 steps",
        seeds=100,
        episodes=200,
        claims=[
            Claim("TD(0) diverges", "TD(0)", ">", 0.99, Divergence()),
            *(
                Claim(f"{label} does not diverge", label, "<", 0.01, Divergence())
                for label in GRADIENT
            ),
        ],
    ),
]
