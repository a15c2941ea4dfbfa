"""Figure 10: Sarsa on CartPole against the correction's step."""

from tdax.experiments.control_claims import ACCELERATED, best_beta_in_the_middle

from tdax import Sensitivity, Study

BETAS = [0, 1e-4, 2.5e-4, 5e-4, 1e-3, 2e-3, 4e-3]

study = Study(
    "cartpole-atdmc",
    {ACCELERATED: "sarsa+atdmc"},
    name="atdmc-fig10",
    title="Sarsa on CartPole with ATDMC; beta = 0 is the plain learner",
    seeds=50,
    settings={"alpha": {f"{step}/16": step / 16 for step in (0.2, 0.4, 0.6, 0.8)}, "beta": BETAS},
    figure=Sensitivity("beta"),
    claims=[claim for step in (0.2, 0.4) for claim in best_beta_in_the_middle(f"{step}/16", BETAS)],
)
