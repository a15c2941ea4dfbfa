"""The built-in studies, one file for each figure, and the groups that `tdax run` takes."""

from typing import Any

FIGURES = [
    *(f"atdmc-fig{number}" for number in (4, 6, 7, 8, 9, 10)),
    *(f"grl-fig{number}" for number in (5, 6, 8, 9)),
]

# Problems as a figure's title calls them.
TITLES = {
    "boyan-chain": "the Boyan chain",
    "random-walk": "the random walk",
    **{f"cartpole-{paper}": "CartPole" for paper in ("atdmc", "grl")},
    **{f"mountain-car-{paper}": "Mountain Car" for paper in ("atdmc", "grl")},
}

# Verdicts come from seeds that no figure draws and no setting was tuned on.
_PREDICTION = {"seeds": range(10_000, 11_000)}
_LINEAR = {"seeds": range(10_000, 10_200)}
_NETWORKS = {"seeds": range(10_000, 10_050)}
_TIMED = _NETWORKS | {"timed": True}

# Each group gives its studies by name, with the fields that it changes in them.
GROUPS: dict[str, dict[str, dict[str, Any]]] = {
    "figures": {name: {} for name in FIGURES},
    "replication": {
        "atdmc-fig1": _PREDICTION,
        "atdmc-eq17": _PREDICTION,
        "atdmc-fig4": _PREDICTION,
        "atdmc-fig6": _PREDICTION,
        "atdmc-literal-features": _PREDICTION,
        "atdmc-literal-step": _PREDICTION,
        "atdmc-eq24": _PREDICTION,
        "atdmc-fig7": _LINEAR,
        "atdmc-fig8": _LINEAR,
        "atdmc-fig9": _LINEAR,
        "atdmc-fig10": _LINEAR,
        "atdmc-memory": _LINEAR,
        "tuned-boyan": _PREDICTION,
        "tuned-walk": _PREDICTION,
        "tuned-mountain-car": _LINEAR,
        "tuned-cartpole": _LINEAR,
        "grl-samples": _NETWORKS,
        "grl-fig5": _TIMED,
        "grl-fig6": _TIMED,
        "grl-fig8": _TIMED,
        "grl-fig9": _TIMED,
        "grl-controls-cartpole": _TIMED,
        "grl-controls-mountain-car": _TIMED,
    },
    "extensions": {
        "auto-boyan": _PREDICTION,
        "auto-walk": _PREDICTION,
        "auto-mountain-car": _LINEAR,
        "auto-cartpole": _LINEAR,
        "continuing-discounted": _PREDICTION,
        "continuing-cut": _PREDICTION,
        "continuing-average": _PREDICTION,
        "baselines-boyan": _PREDICTION,
        "baselines-mountain-car": _LINEAR,
        "baselines-baird": _PREDICTION,
        "fast-dqn-cartpole": _TIMED,
        "fast-dqn-mountain-car": _TIMED,
        "fast-dqn-ten": {},
    },
    "ablations": {"ablation-cartpole": _NETWORKS, "ablation-mountain-car": _NETWORKS},
    "minatar": {"minatar-games": {}, "minatar-sticky": {}},
    "collision": {f"collision-{name}": {} for name in ("td", "gradient", "emphatic")},
    "field": {
        f"field-{name}": {}
        for name in ("walks", "collision", "four-rooms", "textbook", "baird", "random")
        + ("cliff", "windy", "acrobot", "access-control")
    },
}
GROUPS["published"] = {
    **{
        f"tdrc-{name}": {}
        for name in ("walks", "walks-constant", "walks-eta", "boyan", "baird", "baird-eta")
    },
    **GROUPS["collision"],
    **{f"textbook-{name}": {} for name in ("walk", "cliff", "access-control", "baird")},
}
