"""A study on its way from checked settings to a stored and analysed dataset."""

import contextlib
import functools
import json
import platform
from collections import defaultdict
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import msgspec
import numpy as np
import xarray as xr

from tdax.analysis import defaults, report
from tdax.analysis.curves import STEP_BINS
from tdax.core import files
from tdax.core.errors import InputError, check_count
from tdax.core.problem import Problem
from tdax.envs.catalog import built_in_problem, make_problem
from tdax.run.protocol import NO_LIMIT, Protocol, Recording
from tdax.study import scheduler, tuning
from tdax.study.dataset import assemble
from tdax.study.folder import Folder
from tdax.study.grid import label_agents, seed_range
from tdax.study.jobs import Finished
from tdax.study.plan import make_plan

if TYPE_CHECKING:
    from tdax.study.study import Study


class Prepared:
    """A study that has passed its checks."""

    def __init__(self, study: Study, out: Path | None, overwrite: bool, identity: str = "") -> None:
        self.study, self.out, self._overwrite = study, out, overwrite
        self._seeds = seed_range(study.seeds)
        make = built_in_problem if isinstance(study.env, str) else make_problem
        self._problem = make(study.env, study.max_steps)
        self._protocol = _protocol(study, self._problem)
        self._agents = label_agents(study.agents)
        self._plan = make_plan(
            self._problem,
            self._agents,
            study.settings,
            self._protocol,
            len(self._seeds),
            study.lanes,
            bool(study.plain_xla),
        )
        jobs = self._plan.jobs
        self._stale = {name for name, job in jobs.items() if overwrite or not job.reusable}
        self._batch = ""
        self._analysis = self._choose_analysis()
        self._identity = identity or json.dumps(
            [study.name, self._problem.name, sorted(self._agents)]
        )
        self._search = None
        if study.tune:
            search = tuning.search(study, self._analysis.score)
            self._search = Prepared(search, out and out / "tuning", overwrite, self._identity)
        if out is not None:
            Folder(out, overwrite).claim(self._identity)

    @property
    def _survival(self) -> int:
        """netCDF has no booleans, and no None."""
        return -1 if self._problem.survival is None else int(self._problem.survival)

    def _choose_analysis(self) -> report.Analysis:
        study, env, plan = self.study, self._problem.name, self._plan
        grid = [str(dim) for dim in plan.cells.dims[1:]]
        analysis = report.Analysis(
            study.score or defaults.score(env, plan.variables, bool(study.steps)),
            study.figure or defaults.figure(env, plan.variables, grid),
            list(study.claims),
        )
        length = STEP_BINS if study.steps else self._protocol.episodes
        known = {"survival": self._survival, "step_budget": study.steps, "every": study.every}
        analysis.check(plan.cells, plan.variables, length, known)
        return analysis

    def _train(self, folder: Folder | None, seeds: range) -> list[Finished]:
        stored = folder.finished(self._stale) if folder else []
        have = defaultdict(list)
        for each in stored:
            have[each.fingerprint].append(each.seeds)
        wanted = np.arange(seeds.start, seeds.stop, seeds.step)
        missing = {
            job: wanted[~np.isin(wanted, np.concatenate([[], *have[fingerprint]]))]
            for fingerprint, job in self._plan.jobs.items()
        }
        title = self.study.name or self._problem.name
        return stored + scheduler.train(missing, self._protocol, folder, title)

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
            chosen = report.best_cells(self._search.run(draw=False), self._analysis.score)
            return tuning.winners(self.study, chosen).prepare(self.out, self._overwrite).run()
        folder = Folder(self.out, self._overwrite, self._batch) if self.out else None
        with folder.locked() if folder else contextlib.nullcontext():
            if folder:
                folder.claim(self._identity)
            finished = self._train(folder, self._seeds)
            runs = assemble(self._plan.cells, self._seeds, self._protocol, finished)
            runs.attrs = self._attributes()
            if folder:
                folder.save(runs, self._stale)
                folder.checkpoints.drop_finished_except(
                    {j.lineage for j in self._plan.jobs.values()}
                )
                if draw:
                    report.write_report(runs, folder.path)
        return runs

    def _attributes(self) -> dict[str, str | float]:
        study, problem, device = self.study, self._problem, jax.local_devices()[0]
        return {
            "format_version": files.FORMAT_VERSION,
            "identity": self._identity,
            "title": study.title or problem.name,
            "env": problem.name,
            "max_steps": problem.max_steps,
            "survival": self._survival,
            "value_bound": problem.divergence_ratio * (problem.reward_scale or 1),
            "step_budget": study.steps or 0,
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


def _protocol(study: Study, problem: Problem) -> Protocol:
    for name in ("episodes", "steps", "every", "evaluate", "lanes"):
        if (count := getattr(study, name)) is not None:
            check_count(name, count)
    if study.evaluate and not study.every:
        raise InputError("evaluate plays its episodes at the records by step; give every as well")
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
    )
    episodes = study.episodes or (NO_LIMIT if study.steps else defaults.episodes(problem.name))
    return Protocol(
        int(episodes), int(study.steps or NO_LIMIT), int(study.every or NO_LIMIT), recording
    )
