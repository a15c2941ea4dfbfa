"""A study with `tune`, as two without: the search, and then its winners."""

from typing import TYPE_CHECKING, Any

from tdax.agents.registry import configure, free_settings
from tdax.analysis.scores import Score
from tdax.core.errors import InputError
from tdax.study.grid import label_agents, seed_range, split_settings

if TYPE_CHECKING:
    from tdax.study.study import Study


def search(study: Study, score: Score) -> Study:
    """The study that tries each tuned value, on the agents that have such a setting."""
    seeds, reported = seed_range(study.tune_seeds), seed_range(study.seeds)
    if max(seeds.start, reported.start) < min(seeds.stop, reported.stop):
        raise InputError("tune_seeds overlap seeds; tune on some seeds and report on others")
    if study.tune.keys() & study.settings.keys() or split_settings(study.settings)[1]:
        raise InputError("with tune, other settings take one value, and no tuned one")
    agents = label_agents(study.agents)
    tunable = {
        name: each for name, each in agents.items() if free_settings(each) & study.tune.keys()
    }
    used = set().union(*map(free_settings, (tunable or agents).values()))
    return study.replace(
        agents=tunable or agents,
        seeds=seeds,
        settings={n: v for n, v in study.settings.items() if n in used} | dict(study.tune),
        tune={},
        score=score,
        figure=None,
        claims=(),
        timed="seconds" in score.variables(),
        keep_weights=False,
    )


def winners(study: Study, chosen: dict[str, dict[str, Any]]) -> Study:
    """The study in which each agent has its `chosen` values."""
    fixed, grid = split_settings({**study.settings, **study.tune})
    agents = {
        label: configure(
            agent, fixed | {name: grid[name][at] for name, at in chosen.get(label, {}).items()}
        )
        for label, agent in label_agents(study.agents).items()
    }
    return study.replace(agents=agents, settings={}, tune={})
