"""Figure 8: Sarsa(λ) on Mountain Car against the correction's step."""

from tdax.experiments.control_claims import ACCELERATED, best_beta_in_the_middle

from tdax import Sensitivity, Study

BETAS = [0, 3e-5, 1e-4, 2e-4, 4e-4, 8e-4]

study = Study(
    "mountain-car-atdmc",
    {ACCELERATED: "sarsa+atdmc"},
    name="atdmc-fig8",
    title="Sarsa(λ) on Mountain Car with ATDMC; beta = 0 is the plain learner",
    settings={"alpha": {f"{step}/8": step / 8 for step in (0.8, 1, 1.4, 2)}, "beta": BETAS},
    figure=Sensitivity("beta", ylim=(160, 320)),
    claims=[claim for step in (0.8, 1) for claim in best_beta_in_the_middle(f"{step}/8", BETAS)],
)
