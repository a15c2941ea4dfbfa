"""The correction on a task that never ends, against exact values."""

from tdax import Claim, Curves, Mean, Study


def continuing(name: str, env: str, title: str, wrapper: str = "") -> Study:
    return Study(
        env,
        {
            "TD(0)": f"td{wrapper}",
            "TD(0) + ATDMC": f"td+atdmc{wrapper}",
            "TD(0) + auto": f"td+auto{wrapper}",
        },
        name=name,
        title=title,
        seeds=100,
        steps=30_000,
        every=300,
        figure=Curves("rmse", log=True),
        claims=[
            Claim(
                f"{form} lowers the error over the first tenth of the steps",
                f"TD(0) + {form}",
                "<",
                "TD(0)",
                Mean("rmse", last=10),
            )
            for form in ("ATDMC", "auto")
        ],
    )


studies = [
    continuing(
        "continuing-discounted", "continuing-chain", "A discount of 0.9, corrected every 100 steps"
    ),
    continuing(
        "continuing-cut", "continuing-chain-cut", "A variable discount: the stream cut at random"
    ),
    continuing(
        "continuing-average",
        "continuing-chain",
        "Average reward, corrected every 100 steps",
        "+average",
    ),
]
