"""`auto` against the paper's learners at the paper's settings."""

from typing import Any

from tdax.experiments import TITLES, atdmc_fig4, atdmc_fig6, atdmc_fig7, atdmc_fig9

from tdax import Claim, Curves, Sensitivity, Study

FORMS = {"": "", " + ATDMC": "+atdmc", " + auto": "+auto"}


def in_three_forms(learners: dict[str, str]) -> dict[str, str]:
    return {label + form: name + FORMS[form] for label, name in learners.items() for form in FORMS}


def against_atdmc(name: str, env: str, learners: dict[str, str], **options: Any) -> Study:
    return Study(
        env,
        in_three_forms(learners),
        name=name,
        title=f"auto against ATDMC on {TITLES[env]}",
        claims=[
            Claim(
                f"{label} + auto beats {label}{form} on {env}", f"{label} + auto", "<", label + form
            )
            for label in learners
            for form in ("", " + ATDMC")
        ],
        **options,
    )


PANELS = Curves("rmse", panels="family", log=True)

studies = [
    against_atdmc("auto-boyan", "boyan-chain", atdmc_fig4.LEARNERS, seeds=100, figure=PANELS),
    against_atdmc("auto-walk", "random-walk", atdmc_fig6.LEARNERS, seeds=100, figure=PANELS),
    against_atdmc(
        "auto-mountain-car",
        "mountain-car-atdmc",
        {"Sarsa(λ)": "sarsa"},
        settings=atdmc_fig7.study.settings,
        figure=Sensitivity("alpha", scale=8),
    ),
    against_atdmc(
        "auto-cartpole",
        "cartpole-atdmc",
        {"Sarsa": "sarsa"},
        settings=atdmc_fig9.study.settings,
        figure=Sensitivity("alpha", scale=16),
    ),
]
