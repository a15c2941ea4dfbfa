"""How the variables of a result are named, which also says what dimensions they lie along."""

ERRORS = ("rmse", "rmspbe")
GREEDY_RETURN = "greedy_return"
ENV_SETTING = "env."  # Starts the name of a setting that is a parameter of the environment.
BY_STEP, MEAN, UNFINISHED = "_by_step", "mean_", "unfinished_"
# What tdax records of any run, and the dimensions and coordinates of its dataset.
TAKEN = frozenset(
    """
    steps episodes episode_return greedy_return return diverged crashed finished seconds
    weights state environment
    env agent seed episode step column weight family variant fingerprint path state_bytes
    """.split()  # noqa: SIM905
)


def dims_of(variable: str, ndim: int) -> tuple[str, ...]:
    """The dimensions of one run's `variable`, which has `ndim` of them."""
    if variable == "weights":
        return ("weight",)
    if variable.endswith(BY_STEP) or variable == GREEDY_RETURN:
        return ("step",)
    return ("episode", "column")[:ndim]


def quantity_of(variable: str) -> str:
    """What `variable` is a record of: `rmse` for `mean_rmse_by_step`."""
    return variable.removesuffix(BY_STEP).removeprefix(MEAN)
