"""Figure 4: on-policy prediction on the Boyan chain."""

from tdax import Claim, Curves, Mean, Study

LEARNERS = {"TD(0)": "td", "GTD": "gtd", "GTD2": "gtd2", "TDC": "tdc"}

study = Study(
    "boyan-chain",
    {
        label + shown: name + wrapper
        for label, name in LEARNERS.items()
        for shown, wrapper in (("", ""), (" + ATDMC", "+atdmc"))
    },
    name="atdmc-fig4",
    title="On-policy prediction on the Boyan chain",
    seeds=100,
    figure=Curves("rmse", log=True, log_x=True),
    claims=[
        claim
        for label in LEARNERS
        for claim in (
            Claim(f"{label} is accelerated (mean RMSE)", f"{label} + ATDMC", "<", label),
            Claim(
                f"One correction clearly lowers {label}'s error (by 10% or more)",
                f"{label} + ATDMC", "<", label, Mean("rmse", last=1), factor=0.9,
            ),
        )
    ],
)  # fmt: skip
