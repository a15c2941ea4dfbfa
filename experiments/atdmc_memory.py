"""The correction needs three more vectors, however long the episode or large the table."""

from tdax.experiments.control_claims import ACCELERATED, AGENTS, PLAIN

from tdax import Arm, Claim, Memory, Sensitivity, Study

TILES = [4, 8, 12]

study = Study(
    "cartpole-atdmc",
    AGENTS,
    name="atdmc-memory",
    title="Memory of one-step Sarsa on CartPole",
    episodes=1,
    settings={"tiles": TILES},
    score=Memory(),
    figure=Sensitivity("tiles", log=True),
    claims=[
        Claim(
            f"Memory stays O(d): under 4 times the plain learner's with {tiles} tiles",
            Arm(ACCELERATED, {"tiles": tiles}), "<", Arm(PLAIN, {"tiles": tiles}),
            factor=4, paper="3 more vectors",
        )
        for tiles in (TILES[0], TILES[-1])
    ],
)  # fmt: skip
