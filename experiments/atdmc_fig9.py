"""Figure 9: Sarsa on CartPole against the learner's step, plain and accelerated."""

from tdax.experiments.control_claims import AGENTS, gain_only_at_small_steps

from tdax import Sensitivity, Study

study = Study(
    "cartpole-atdmc",
    AGENTS,
    name="atdmc-fig9",
    title="Sarsa on CartPole, with beta = 0.0005",
    seeds=50,
    settings={"alpha": [step / 16 for step in (0.1, 0.2, 0.4, 0.6, 0.8, 1)]},
    figure=Sensitivity("alpha", scale=16),
    claims=gain_only_at_small_steps(16, small=[0.1, 0.2, 0.4], large=1),
)
