"""A study on its way from checked settings to a stored and analysed dataset."""

import contextlib
import functools
import json
import platform
import warnings
from collections import defaultdict
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import msgspec
import numpy as np
import xarray as xr

from tdax.analysis import defaults, report
from tdax.analysis.choosing import Choice
from tdax.analysis.curves import STEP_BINS
from tdax.analysis.questions import Analysis, Outline
from tdax.core import files
from tdax.core.errors import InputError, check_count
from tdax.core.names import BY_STEP, dims_of
from tdax.run import checks
from tdax.run.metrics import Metric
from tdax.run.protocol import NO_LIMIT, Protocol, Recording
from tdax.study import scheduler, so_far, tuning
from tdax.study.dataset import assemble
from tdax.study.folder import Folder
from tdax.study.grid import label_agents, seed_range
from tdax.study.jobs import Finished
from tdax.study.plan import make_plan
from tdax.study.problems import Problems
from tdax.study.tensorboard import Board

if TYPE_CHECKING:
    from tdax.study.study import Study


class Prepared:
    """A study that has passed its checks."""

    def __init__(self, study: Study, out: Path | None, overwrite: bool, identity: str = "") -> None:
        self.study, self.out, self._overwrite = study, out, overwrite
        self._seeds = seed_range(study.seeds)
        self._problems = Problems(study.env, study.max_steps, study.settings)
        if study.steps is None and study.episodes is None:  # Some are published by steps.
            budgets = [defaults.STEPS.get(label, 0) for label in self._problems.labels]
            self.study = study = study.replace(steps=max(budgets) if all(budgets) else None)
        self._protocol = _protocol(study, self._problems)
        self._agents = label_agents(study.agents)
        self._plan = make_plan(
            self._problems,
            self._agents,
            study.settings,
            self._protocol,
            len(self._seeds),
            study.lanes,
            bool(study.plain_xla),
        )
        jobs = self._plan.jobs
        self._stale = {name for name, job in jobs.items() if overwrite or not job.reusable}
        self._batch, self._choices = "", list[Choice]()
        self._board = (
            Board(out, self._plan.cells, self._seeds, self._protocol.every)
            if study.tensorboard
            else None
        )
        self._analysis = self._choose_analysis()
        self._identity = identity or json.dumps(
            [study.name, self._problems.name, sorted(self._agents)]
        )
        self._search = None
        if study.tune:
            search = tuning.search(study, study.tune_score or self._analysis.score)
            self._search = Prepared(search, out and out / "tuning", overwrite, self._identity)
        if out is not None:
            Folder(out, overwrite).claim(self._identity)

    def _choose_analysis(self) -> Analysis:
        study, env, plan = self.study, self._problems.name, self._plan
        own = {name + BY_STEP: name for name in study.metrics}
        variables = {own.get(name, name) for name in plan.variables}
        by_step = {own.get(name, name) for name in plan.variables if dims_of(name, 1) == ("step",)}
        grid = [str(dim) for dim in plan.cells.dims[1:] if dim != "env"]
        analysis = Analysis(
            study.score or defaults.score(env, variables, bool(study.steps)),
            study.figure or defaults.figure(env, variables, grid, list(study.metrics)),
            list(study.claims),
            dict(study.anchors),
        )
        length = STEP_BINS if study.steps else self._protocol.episodes
        runs = plan.cells.to_dataset(name="fingerprint").assign_attrs(self._facts())
        analysis.check(Outline(runs, variables, by_step, length, study.every or NO_LIMIT))
        return analysis

    def _train(self, folder: Folder | None, seeds: range) -> list[Finished]:
        stored = folder.finished(self._stale) if folder else []
        stored = [
            each.only(~each.variables["crashed"]) if "crashed" in each.variables else each
            for each in stored
        ]
        have = defaultdict(list)
        for each in stored:
            have[each.fingerprint].append(each.seeds)
        wanted = np.arange(seeds.start, seeds.stop, seeds.step)
        missing = {
            job: wanted[~np.isin(wanted, np.concatenate([[], *have[fingerprint]]))]
            for fingerprint, job in self._plan.jobs.items()
        }
        if folder and any(map(len, missing.values())):
            so_far.write_outline(
                folder.path, self._plan, self._seeds, self._protocol, self._attributes()
            )
        title = self.study.name or self._problems.name
        return stored + scheduler.train(missing, self._protocol, folder, title, self._board)

    def train_share(self, index: int, count: int, batch: str) -> None:
        """Stores every `count`-th seed from `index` on, for a later `run` to gather."""
        if self._search:
            self._search.train_share(index, count, batch)
            return
        assert self.out is not None
        self._batch = batch
        folder = Folder(self.out, self._overwrite, batch)
        folder.claim(self._identity)
        try:
            self._train(folder, self._seeds[index::count])
        finally:
            folder.flush()

    def run(self, draw: bool = True) -> xr.Dataset:
        if self._search:
            searched = self._search.run(draw=False)
            study, choices = tuning.winners(self.study, searched, self._problems.labels)
            for choice in (choice for choice in choices if choice.at_edge):
                warnings.warn(choice.warning(), stacklevel=4)
            tuned = study.prepare(self.out, self._overwrite)
            tuned._choices = choices
            return tuned.run()
        folder = Folder(self.out, self._overwrite, self._batch) if self.out else None
        with folder.locked() if folder else contextlib.nullcontext():
            if folder:
                folder.claim(self._identity)
            finished = self._train(folder, self._seeds)
            runs = assemble(
                self._plan.cells, self._seeds, self._protocol, finished, self._attributes()
            )
            if folder:
                folder.save(runs, self._stale)
                so_far.clear(folder.path)
                folder.checkpoints.drop_finished_except(
                    {j.lineage for j in self._plan.jobs.values()}
                )
                if draw:
                    report.write_report(runs, folder.path)
        return runs

    def _facts(self) -> dict[str, str | float]:
        """The attributes that say how to score the runs."""
        study, facts = self.study, self._problems.facts()
        directions = {name: metric.better for name, metric in study.metrics.items()}
        return {
            "env": self._problems.name,
            **({"problems": json.dumps(facts)} if self._problems.is_suite else facts.popitem()[1]),
            "whole_runs": int(bool(study.whole_runs)),
            "metrics": json.dumps(directions),
            "step_budget": study.steps or 0,
        }

    def _attributes(self) -> dict[str, str | float]:
        study, problems, device = self.study, self._problems, jax.local_devices()[0]
        return self._facts() | {
            "format_version": files.FORMAT_VERSION,
            "identity": self._identity,
            "title": study.title
            or (f"{len(problems.labels)} problems" if problems.is_suite else problems.name),
            "tuned": msgspec.json.encode(self._choices).decode(),
            "episode_limit": self._protocol.episodes % NO_LIMIT,
            "settings": self._plan.settings,
            "analysis": msgspec.json.encode(self._analysis, enc_hook=np.generic.item).decode(),
            "versions": _versions(),
            "device": f"{device.device_kind} ({platform.machine()})",
        }


@functools.cache
def _versions() -> str:
    packages = "tdax", "jax", "jaxlib", "flax", "optax", "gymnax", "numpy"
    return json.dumps({name: metadata.version(name) for name in packages})


def _protocol(study: Study, problems: Problems) -> Protocol:
    for name in ("episodes", "steps", "every", "evaluate", "lanes"):
        if (count := getattr(study, name)) is not None:
            check_count(name, count)
    if study.evaluate and not study.every:
        raise InputError("evaluate plays its episodes at the records by step; give every as well")
    for name, metric in study.metrics.items():
        checks.metric_name("a study", name)
        if not isinstance(metric, Metric):
            raise InputError(f"give the metric {name} as tdax.Metric(function, better=...)")
        if not study.every:
            raise InputError("metrics are taken at the records by step; give every as well")
    if study.whole_runs and (not study.steps or study.diagnostics or study.timed):
        raise InputError("whole_runs needs a budget of steps, and neither diagnostics nor timed")
    if study.tune_score and not study.tune:
        raise InputError("tune_score has nothing to tune; give tune as well")
    if study.every and study.steps and study.every > study.steps:
        raise InputError(
            f"every is {study.every:,}, which a run of {study.steps:,} steps never reaches"
        )
    recording = Recording(
        areas=bool(study.steps),
        by_step=bool(study.every),
        evaluate=int(study.evaluate or 0),
        diagnostics=bool(study.diagnostics),
        timed=bool(study.timed),
        keep_weights=bool(study.keep_weights),
        whole_runs=bool(study.whole_runs),
        metrics=tuple(study.metrics.items()),
    )
    episodes = study.episodes or (
        NO_LIMIT if study.steps else max(map(defaults.episodes, problems.labels))
    )
    return Protocol(
        int(episodes), int(study.steps or NO_LIMIT), int(study.every or NO_LIMIT), recording
    )
