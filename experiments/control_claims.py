"""The claims that ATDMC's paper makes of both control tasks."""

from tdax import Arm, Claim

PLAIN, ACCELERATED = "Sarsa", "Sarsa + ATDMC"
AGENTS = {PLAIN: "sarsa", ACCELERATED: "sarsa+atdmc"}


def gain_only_at_small_steps(tilings: int, small: list[float], large: float) -> list[Claim]:
    def arms(step: float) -> tuple[Arm, Arm]:
        return Arm(ACCELERATED, {"alpha": step / tilings}), Arm(PLAIN, {"alpha": step / tilings})

    return [
        *(
            Claim(f"ATDMC gains at {tilings} alpha = {step}", arms(step)[0], "<", arms(step)[1])
            for step in small
        ),
        Claim(
            f"ATDMC gains nothing (under 5%) at {tilings} alpha = {large}",
            arms(large)[0], ">", arms(large)[1], factor=0.95,
        ),
    ]  # fmt: skip


def best_beta_in_the_middle(alpha: str, betas: list[float]) -> list[Claim]:
    middle, *ends = (
        Arm(ACCELERATED, {"alpha": alpha, "beta": beta})
        for beta in (betas[(len(betas) - 1) // 2], betas[0], betas[-1])
    )
    return [
        Claim(
            f"At alpha = {alpha}, beta = {middle.at['beta']:g} beats {end.at['beta']:g}",
            middle, "<", end,
        )
        for end in ends
    ]  # fmt: skip
