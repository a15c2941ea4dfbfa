"""A study with `tune`, as two without: the search, and then its winners."""

from typing import TYPE_CHECKING

import xarray as xr

from tdax.agents.registry import Method, configure, free_settings
from tdax.analysis.choosing import Choice, choose
from tdax.analysis.scores import Score
from tdax.core.errors import InputError, unknown
from tdax.core.names import ENV_SETTING
from tdax.study.grid import ByProblem, label_agents, seed_range, split_settings

if TYPE_CHECKING:
    from tdax.study.study import Study


def search(study: Study, score: Score) -> Study:
    """The study that tries each tuned value, on the agents that have such a setting."""
    seeds, reported = seed_range(study.tune_seeds), seed_range(study.seeds)
    if max(seeds.start, reported.start) < min(seeds.stop, reported.stop):
        raise InputError("tune_seeds overlap seeds; give others, as in range(900_000, 900_020)")
    if study.tune.keys() & study.settings.keys() or split_settings(study.settings)[1]:
        raise InputError("with tune, other settings take one value, and no tuned one")
    if any(name.startswith(ENV_SETTING) for name in study.tune):
        raise InputError("tune takes the agents' settings; give the environment's in settings")
    agents = label_agents(study.agents)
    for label in set(study.untuned) - agents.keys():
        raise unknown("agent in untuned", label, agents)
    tunable = {
        label: each
        for label, each in agents.items()
        if label not in study.untuned and free_settings(each) & study.tune.keys()
    }
    used = set().union(*map(free_settings, (tunable or agents).values()))
    return study.replace(
        agents=tunable or agents,
        seeds=seeds,
        settings={n: v for n, v in study.settings.items() if n in used or n.startswith(ENV_SETTING)}
        | dict(study.tune),
        tune={},
        score=score,
        tune_score=None,
        untuned=(),
        anchors={} if study.tune_score else study.anchors,
        figure=None,
        claims=(),
        timed="seconds" in score.variables(),
        keep_weights=False,
    )


def winners(study: Study, searched: xr.Dataset, envs: list[str]) -> tuple[Study, list[Choice]]:
    """The study in which each agent has its best values in `searched`, and those choices."""
    fixed, grid = split_settings({**study.settings, **study.tune})
    choices = choose(searched, each_problem=study.tune_each)

    def tuned(label: str, agent: str | Method, env: str) -> Method:
        own = (c.values for c in choices if c.agent == label and c.where.get("env", env) == env)
        chosen = {name: grid[name][at] for name, at in next(own, {}).items()}
        given = {
            n: x for n, x in fixed.items() if label not in study.untuned or n in study.settings
        }
        return configure(agent, given | chosen)

    agents = {
        label: ByProblem({env: tuned(label, agent, env) for env in envs})
        for label, agent in label_agents(study.agents).items()
    }
    of_env = {name: x for name, x in study.settings.items() if name.startswith(ENV_SETTING)}
    return study.replace(agents=agents, settings=of_env, tune={}, tune_score=None), choices
