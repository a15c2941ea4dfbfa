"""The network agents on larger problems, at budgets that two cores can run."""

from tdax import Arm, Claim, Mean, Study

FINAL, HALFWAY = Mean("episode_return", first=91), Mean("episode_return", 41, 50)

studies = [
    Study(
        env,
        {"DQN": "dqn", "GRL": "grl", "fast-dqn": "fast-dqn"},
        name=name,
        title=f"DQN, GRL and fast-dqn on {env}",
        seeds=5,
        steps=steps,
        settings={"pool_size": 50_000, **settings},
        score=FINAL,
        claims=[
            Claim(
                "By half the steps, fast-dqn has passed DQN's final return",
                Arm("fast-dqn", score=HALFWAY),
                ">",
                "DQN",
            ),
            Claim("GRL ends above DQN", "GRL", ">", "DQN"),
        ],
    )
    for name, env, steps, settings in (
        ("larger-acrobot", "Acrobot-v1", 50_000, {}),
        # Breakout's episodes are short, so the GAN is refitted less often.
        ("larger-breakout", "Breakout-MinAtar", 100_000, {"refit_period": 50, "generated": 32}),
    )
]
