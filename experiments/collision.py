"""The whole sweep of Ghiassian and Sutton (2021) on Collision: 16 billion steps."""

from typing import Any

import numpy as np
from tdax.experiments.published import near

from tdax import Arm, Sensitivity, Study

GRID = {
    "alpha": 2.0 ** np.arange(-18, 1),
    "lam": sorted([0, 0.1, 0.2, 0.3, 0.5, 0.9, 1, *(1 - 2.0**-k for k in range(2, 7))]),
}


def sweep(name: str, agents: dict[str, str], more: dict[str, Any], **options: Any) -> Study:
    return Study(
        "collision",
        agents,
        name=name,
        title="Collision" + "".join(f", at the best {setting}" for setting in more),
        seeds=50,
        whole_runs=True,
        settings=GRID | more,
        figure=Sensitivity("alpha", panels="agent", best=tuple(more), ylim=(0, 0.8)),
        **options,
    )


studies = [
    sweep(
        "collision-td",
        {
            "TD(λ)": "td",
            "ETD(λ)": "etd",
            "TDRC(λ)": "tdrc",
            "V-trace(λ)": "vtrace",
            "Tree Backup(λ)": "tree-backup",
            "ABTD(ζ)": "abtd",
        },
        {},
        claims=[
            near("TD(0)'s error on Collision", Arm("TD(λ)", {"alpha": 2**-5, "lam": 0}), 0.32),
            near("TD(1)'s error on Collision", Arm("TD(λ)", {"alpha": 2**-9, "lam": 1}), 0.10),
        ],
    ),
    sweep(
        "collision-gradient",
        {
            "GTD(λ)": "tdc",
            "GTD2(λ)": "gtd2-lambda",
            "Proximal GTD2(λ)": "proximal-gtd2",
            "HTD(λ)": "htd",
        },
        {"eta": [f"{2.0**k:g}*alpha" for k in range(-6, 9)]},
    ),
    sweep("collision-emphatic", {"ETD(λ, β)": "etd"}, {"fade": [0, 0.2, 0.4, 0.6, 0.8, 1]}),
]
