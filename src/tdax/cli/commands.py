"""The `tdax` command. Its modules load only once a command needs them."""

import gc
import importlib
import os
import re
import signal
import sys
import warnings
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import typer

from tdax.cli import options
from tdax.cli.hosts import Hosts

_GOES_ON = "the same command, without --overwrite, goes on from there"
app = typer.Typer(
    help="Runs and judges experiments on ATDMC, GRL and your own learners.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


Seeds = Annotated[str | None, _option("N for seeds 0 to N-1, or A:B for A to B-1.", "N|A:B")]
Overwrite = Annotated[bool, _option("Train anew; discard older results.", None, "--overwrite")]
PlainXLA = Annotated[bool, _option("Compile without the CPU kernel.", None, "--plain-xla")]
TensorBoard = Annotated[bool, _option("Write curves as the runs train.", None, "--tensorboard")]
HostCount = Annotated[int | None, _option("Share the runs among N processes.", "N")]
Host = Annotated[int | None, _option("This process's number, from 0.", "I")]
Coordinator = Annotated[str | None, _option("Where process 0 listens.", "ADDRESS:PORT")]


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, _option("Show the version.", None, "--version")] = False,
) -> None:
    if version or context.invoked_subcommand is None:
        print(f"tdax {metadata.version('tdax')}" if version else context.get_help())
        raise typer.Exit


@app.command("list")
def list_() -> None:
    """Lists the studies, the agents with their settings, and the environments."""
    _load_modules()
    from tdax.cli import terminal

    terminal.show_catalog()


@app.command()
def run(
    studies: Annotated[
        list[str], typer.Argument(metavar="STUDY...", help="A name, a group or a .py file.")
    ],
    seeds: Seeds = None,
    out: Annotated[Path, _option("Writes DIR/STUDY/. By default results.", "DIR")] = Path(
        "results"
    ),
    tensorboard: TensorBoard = False,
    plain_xla: PlainXLA = False,
    overwrite: Overwrite = False,
    hosts: HostCount = None,
    host: Host = None,
    coordinator: Coordinator = None,
) -> None:
    """Runs studies. The same command goes on where it was stopped."""
    chosen = _changes(seeds, plain_xla=plain_xla, tensorboard=tensorboard)
    team = _meet(hosts, host, coordinator)
    _load_modules()
    from tdax.cli import study_files

    found = [study for name in dict.fromkeys(studies) for study in study_files.find_studies(name)]
    _run_all(
        [(s.replace(**chosen), out / s.name) for s in study_files.distinct(found)], overwrite, team
    )


@app.command()
def compare(
    env: Annotated[
        str,
        typer.Argument(
            metavar="ENV[,ENV...]", help="A built-in name, a gymnax id or gymnasium:ID."
        ),
    ],
    agents: Annotated[
        list[str], typer.Argument(metavar="AGENT...", help="Such as gtd2+atdmc or grl:k=0.")
    ],
    seeds: Seeds = None,
    episodes: Annotated[int | None, _option("Episodes in each run.", "N")] = None,
    steps: Annotated[int | None, _option("A budget of environment steps.", "N")] = None,
    every: Annotated[int | None, _option("Also record at steps 0, K, 2K and so on.", "K")] = None,
    evaluate: Annotated[int | None, _option("Greedy episodes at each such record.", "N")] = None,
    max_steps: Annotated[int | None, _option("Replaces an episode's time limit.", "N")] = None,
    settings: Annotated[
        list[str] | None, _option("Several values make a grid.", "NAME=V[,V...]", "--set")
    ] = None,
    tune: Annotated[
        list[str] | None, _option("A grid to search first, on other seeds.", "NAME=V,V[,V...]")
    ] = None,
    score: Annotated[str | None, _option("Score by the mean of this.", "VARIABLE[:FIRST]")] = None,
    out: Annotated[Path | None, _option("By default results/ENV-AGENTS.", "DIR")] = None,
    whole_runs: Annotated[bool, _option("One row for a whole run.", None, "--whole-runs")] = False,
    diagnostics: Annotated[bool, _option("Record diagnostics.", None, "--diagnostics")] = False,
    timed: Annotated[bool, _option("Run one at a time; record seconds.", None, "--timed")] = False,
    keep_weights: Annotated[
        bool, _option("Record trained weights.", None, "--keep-weights")
    ] = False,
    tensorboard: TensorBoard = False,
    plain_xla: PlainXLA = False,
    overwrite: Overwrite = False,
    hosts: HostCount = None,
    host: Host = None,
    coordinator: Coordinator = None,
) -> None:
    """Compares agents on one environment or several."""
    chosen = _changes(seeds, plain_xla=plain_xla, tensorboard=tensorboard)
    team = _meet(hosts, host, coordinator)
    _load_modules()
    from tdax.study.study import Study

    study = Study(
        env, agents, episodes=episodes, steps=steps, every=every, evaluate=evaluate,
        max_steps=max_steps, settings=options.grid("--set", settings),
        tune=options.grid("--tune", tune), score=options.score(score),
        whole_runs=whole_runs,
        diagnostics=diagnostics, timed=timed, keep_weights=keep_weights, **chosen,
    )  # fmt: skip
    name = re.sub(r"[^\w.+=]+", "-", "-".join([env, *agents]))[:100]
    _run_all([(study, out or Path("results", name))], overwrite, team)


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Folders of results.")],
    out: Annotated[
        Path | None, _option("Where merged runs go. By default merged, beside the first.", "DIR")
    ] = None,
    width: Annotated[float | None, _option("Of the figures, in inches.", "INCHES")] = None,
    title: Annotated[str | None, _option("Replaces the title. '' leaves it out.", "TEXT")] = None,
    xlim: Annotated[str | None, _option("The ends of the horizontal axis.", "A:B")] = None,
    ylim: Annotated[str | None, _option("The ends of the vertical axis.", "A:B")] = None,
    log: Annotated[bool | None, _option("The vertical axis.", None, "--log/--linear")] = None,
    log_x: Annotated[
        bool | None, _option("The horizontal one.", None, "--log-x/--linear-x")
    ] = None,
    single_runs: Annotated[
        bool | None, _option("Draw them behind each mean.", None, "--single-runs")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Redraws and analyses stored runs, finished or not. Several folders' seeds are merged."""
    given: dict[str, Any] = dict(
        width=width, title=title, log=log, log_x=log_x, single_runs=single_runs
    )
    given |= {"xlim": options.ends("--xlim", xlim), "ylim": options.ends("--ylim", ylim)}
    _load_modules()
    from tdax.cli import reports

    reports.report(folders, out, overwrite, {n: x for n, x in given.items() if x is not None})


def _load_modules() -> None:
    """Modules last until the end, and searching them for garbage takes a quarter of a short run."""
    gc.disable()
    importlib.import_module("tdax.cli.terminal")  # Which imports all the rest.
    gc.freeze()
    gc.enable()


def _changes(seeds: str | None, **flags: bool) -> dict[str, Any]:
    """The fields of a study that these options set."""
    return options.seeds(seeds) | {name: True for name in flags if flags[name]}


def _meet(count: int | None, index: int | None, coordinator: str | None) -> Hosts | None:
    """Comes before all that can fail, so that the others hear of it."""
    team = Hosts.join(count, index, coordinator)

    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The runs are still to be stored.
        raise _Stopped(team is not None and team.lost)

    signal.signal(signal.SIGTERM, stop)
    if team:
        team.watch()
    return team


class _Stopped(BaseException):
    """By SIGTERM, or if its argument is true, by the loss of another host."""


def _run_all(studies: list[tuple[Any, Path]], overwrite: bool, team: Hosts | None) -> None:
    from tdax.cli import terminal

    prepared = [study.prepare(folder, overwrite) for study, folder in studies]
    if team:
        for each in prepared:
            each.train_share(team.index, team.count, team.batch)
        team.finish()
        if team.index > 0:
            return
    crashed = False
    for each in prepared:
        terminal.show_results(runs := each.run(), each.out)
        crashed |= "crashed" in runs and bool(runs.crashed.any())
    if crashed:
        raise typer.Exit(1)


def main() -> None:
    warnings.formatwarning = lambda message, *_: f"tdax: {message}\n"
    try:
        status = app(standalone_mode=False)
    except _Stopped as stopped:
        cause = "another host has stopped" if stopped.args[0] else "stopped"
        print(f"tdax: {cause}; {_GOES_ON}", file=sys.stderr)
        sys.exit(1 if stopped.args[0] else 128 + signal.SIGTERM)
    except typer.TyperException as error:
        print(f"tdax: {error.format_message()}", file=sys.stderr)
        sys.exit(2)
    except Exception as error:
        from tdax.study.source_lines import explain

        if (line := explain(error)) is None or os.environ.get("TDAX_TRACEBACK"):
            raise
        print(f"tdax: {line}", file=sys.stderr)
        sys.exit(2)
    if status == 130:
        print(f"tdax: stopped; {_GOES_ON}", file=sys.stderr)
    sys.exit(status)
