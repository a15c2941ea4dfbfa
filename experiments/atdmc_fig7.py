"""Figure 7: Sarsa(λ) on Mountain Car against the learner's step, plain and accelerated."""

from tdax.experiments.control_claims import AGENTS, gain_only_at_small_steps

from tdax import Sensitivity, Study

study = Study(
    "mountain-car-atdmc",
    AGENTS,
    name="atdmc-fig7",
    title="Sarsa(λ) on Mountain Car, with beta = 0.0001",
    settings={"alpha": [step / 8 for step in (0.2, 0.4, 0.6, 0.8, 1, 1.2, 1.4, 1.6, 1.8, 2)]},
    figure=Sensitivity("alpha", scale=8),
    claims=gain_only_at_small_steps(8, small=[0.2, 0.4, 0.8], large=2),
)
