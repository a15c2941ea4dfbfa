"""Figure 6: when generation starts on CartPole, at two learning rates."""

from tdax.experiments.grl_claims import STARTS, earlier_is_better

from tdax import Arm, Claim, Curves, Fluctuation, Study

SLOW, FAST = (Arm("GRL", {"learning_rate": rate}) for rate in (0.001, 0.01))

study = Study(
    "cartpole-grl",
    {"GRL": "grl"},
    name="grl-fig6",
    title="GRL on CartPole, by the episode at which generation starts",
    episodes=150,
    settings={"learning_rate": [0.001, 0.01], "start_episode": STARTS},
    figure=Curves("episode_return", panels="learning_rate", smooth=10),
    claims=[
        *earlier_is_better(
            "cartpole-grl", "57 against 85", "46 s against 69 s", learning_rate=0.001
        ),
        *earlier_is_better(
            "cartpole-grl", "50 against 73", "41 s against 59 s", learning_rate=0.01
        ),
        Claim(
            "The larger learning rate takes fewer episodes", FAST, "<", SLOW, paper="61 against 70"
        ),
        Claim(
            "The larger learning rate is noisier", FAST, ">", SLOW, Fluctuation("episode_return")
        ),
    ],
)
