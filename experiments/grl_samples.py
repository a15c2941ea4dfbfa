"""How good the generated transitions are, with and without the R-RU."""

from tdax import Claim, Curves, Mean, Study

GUMBEL = "Gumbel-softmax, k = 1"
ERROR, DISTANCE = Mean("dynamics_error", first=10), Mean("marginal_distance", first=10)

study = Study(
    "cartpole-grl",
    {"GRL": "grl", "k = 0": "grl:k=0", GUMBEL: "grl:conditional=false,k=1"},
    name="grl-samples",
    title="Generated transitions on CartPole",
    episodes=50,
    diagnostics=True,
    score=ERROR,
    figure=Curves(
        ("dynamics_error", "reward_error", "marginal_distance", "generated_terminal_rate")
    ),
    claims=[
        Claim("The R-RU improves the samples (their dynamics error)", "GRL", "<", "k = 0"),
        Claim(
            "Control: a conditional generator matches the data better", "GRL", "<", GUMBEL, DISTANCE
        ),
    ],
)
