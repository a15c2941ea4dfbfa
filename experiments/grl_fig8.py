"""Figure 8: GRL against DQN on Mountain Car."""

from tdax.experiments.grl_claims import beats_dqn

from tdax import Claim, Fluctuation, Study

study = Study(
    "mountain-car-grl",
    {"DQN": "dqn", "GRL": "grl:start_episode=5"},
    name="grl-fig8",
    title="GRL against DQN on Mountain Car",
    claims=[
        *beats_dqn("mountain-car-grl", "60 against 68", "78 s against 89 s"),
        Claim("GRL's steps fluctuate less than DQN's", "GRL", "<", "DQN", Fluctuation("steps")),
    ],
)
