"""The network agents on MinAtar's five games, at a million steps."""

from tdax import Arm, Claim, Curves, Mean, Study

# DQN's training returns after one and five million steps, read off Young and Tian's (2019) plots.
PUBLISHED = {
    "Asterix-MinAtar": (7, 17),
    "Breakout-MinAtar": (9.2, 10),
    "Freeway-MinAtar": (48, 50),
    "Seaquest-MinAtar": (1, 20),
    "SpaceInvaders-MinAtar": (33, 44),
}
LAST_FIFTH = Mean("episode_return", first=81)

games = Study(
    list(PUBLISHED),
    {"DQN": "dqn", "PQN": "pqn", "fast-dqn": "fast-dqn"},
    name="minatar-games",
    title="MinAtar",
    seeds=range(10_000, 10_003),
    steps=1_000_000,
    every=50_000,
    evaluate=10,
    score=LAST_FIFTH,
    anchors={game: (0, late) for game, (_, late) in PUBLISHED.items()},
    figure=Curves("episode_return", smooth=5),
    claims=[
        Claim(f"fast-dqn has a higher IQM than {other}", "fast-dqn", ">", other, aggregate="iqm")
        for other in ("DQN", "PQN")
    ],
)
STICKY = ["Breakout-MinAtar", "SpaceInvaders-MinAtar"]
sticky = games.replace(
    env=STICKY,
    agents={"DQN": "dqn"},
    name="minatar-sticky",
    title="MinAtar with sticky actions",
    settings={"env.sticky": 0.1},
    evaluate=None,
    anchors={game: (0, PUBLISHED[game][0]) for game in STICKY},
    claims=[
        Claim(
            f"DQN is within a quarter of Young and Tian's on {game}",
            Arm("DQN", {"env": game}),
            "~",
            PUBLISHED[game][0],
            margin=PUBLISHED[game][0] / 4,
            paper=f"{PUBLISHED[game][0]:g}",
        )
        for game in STICKY
    ],
)
studies = [games, sticky]
