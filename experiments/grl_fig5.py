"""Figure 5: GRL against DQN on CartPole."""

from tdax.experiments.grl_claims import beats_dqn

from tdax import Curves, Study

study = Study(
    "cartpole-grl",
    {"DQN": "dqn", "GRL": "grl:start_episode=10"},
    name="grl-fig5",
    title="GRL against DQN on CartPole",
    figure=Curves("episode_return", smooth=10),
    claims=beats_dqn("cartpole-grl", "100 against 140", "134 s against 165 s"),
)
