"""Figure 9: when generation starts on Mountain Car."""

from tdax.experiments.grl_claims import STARTS, earlier_is_better

from tdax import Curves, Study

study = Study(
    "mountain-car-grl",
    {"GRL": "grl"},
    name="grl-fig9",
    title="GRL on Mountain Car, by the episode at which generation starts",
    settings={"start_episode": STARTS},
    figure=Curves("steps"),
    claims=earlier_is_better("mountain-car-grl", "40 against 57", "52 s against 75 s"),
)
