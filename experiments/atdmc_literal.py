"""What the text's own settings do on the random walk, and what equation 24 converges to."""

from tdax.experiments.atdmc_fig6 import LEARNERS

from tdax import Claim, Curves, Divergence, Mean, Scoreboard, Study
from tdax.envs.chains import random_walk

AGENTS = {
    label + form: name + wrapper
    for label, name in LEARNERS.items()
    for form, wrapper in (("", ""), (" + equation 24", "+eq24"))
}
LITERAL = {"alpha": 0.5, "eta": 0.25, "lam": 0.6, "beta": 0.001}
FINAL = Mean("rmse", first=1901)

studies = [
    Study(
        random_walk(power),
        AGENTS,
        name=name,
        title=f"The random walk at the text's step sizes, with features {features}",
        seeds=100,
        settings=LITERAL,
        **shown,
        claims=[
            Claim(
                f"{label} learns at alpha = 0.5 with features {features} (final RMSE under 1)",
                label, "<", 1, Mean("rmse", first=91),
            )
            for label in LEARNERS
        ],
    )
    for name, power, features, shown in (
        ("atdmc-literal-features", 0.5, "√k", {"score": Divergence(), "figure": Scoreboard()}),
        ("atdmc-literal-step", -0.5, "1/√k", {"figure": Curves("rmse", panels="family", log=True)}),
    )
] + [
    Study(
        "random-walk",
        {"Equation 24": "td+eq24", "Default correction": "td+atdmc"},
        name="atdmc-eq24",
        title="The corrections alone (alpha = 0) on the random walk",
        seeds=100,
        episodes=2000,
        settings={"alpha": 0, "beta": 0.0002, "gamma": [0.95, 1.0]},
        figure=Curves("rmse", panels="gamma", log=True),
        claims=[
            Claim(
                "Equation 24 converges to the true values (final RMSE under 0.05)",
                "Equation 24", "<", 0.05, FINAL,
            ),
        ],
    )
]  # fmt: skip
