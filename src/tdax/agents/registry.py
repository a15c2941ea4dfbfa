"""Agents by name, and the step from a learner or a name to an agent for a problem."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import optax

from tdax.agents.control import Controller
from tdax.agents.generated import GeneratedReplay
from tdax.agents.pqn import PQN
from tdax.agents.prediction import Predictor
from tdax.agents.q_learner import QLearner
from tdax.agents.questions import ManyPredictor
from tdax.agents.recipes import DQN, GRL, FastDQN, generated
from tdax.agents.sarsa import (
    Control,
    ExpectedSarsa,
    NStepSarsa,
    QLearning,
    Sarsa,
    TrueOnlineSarsa,
)
from tdax.core.agent import Agent
from tdax.core.errors import InputError, unknown
from tdax.core.problem import Problem
from tdax.core.settings import Default
from tdax.envs.finite import FiniteMDP
from tdax.updates import rules
from tdax.updates.auto_control import AutoControl
from tdax.updates.auto_prediction import AutoPrediction
from tdax.updates.average import Average, average
from tdax.updates.correction import MonteCarlo, atdmc, eq24
from tdax.updates.learner import Learner, Wrapper
from tdax.updates.optimised import optimised
from tdax.updates.swift import SwiftTD

Method = Learner | Agent


def auto(learner: Learner, **settings: Any) -> Learner:
    """`learner` with nothing to tune. It keeps any `alpha` or `lam` that you give it.

    `settings` are `gain`, which rarely needs changing, and any of the learner's own.
    """
    if isinstance(learner, Average):
        raise InputError("average must wrap the correction, as in td+auto+average")
    controls = isinstance(learner, Learner) and learner.core.learns_action_values
    return (AutoControl if controls else AutoPrediction).around(learner, **settings)


METHODS: dict[str, type[Method]] = {
    "td": rules.TD,
    "gtd": rules.GTD,
    "gtd2": rules.GTD2,
    "gtd2-lambda": rules.GTD2Lambda,
    "proximal-gtd2": rules.ProximalGTD2,
    "tdc": rules.TDC,
    "tdrc": rules.TDRC,
    "htd": rules.HTD,
    "etd": rules.ETD,
    "vtrace": rules.VTrace,
    "tree-backup": rules.TreeBackup,
    "abtd": rules.ABTD,
    "swift-td": SwiftTD,
    "true-online-td": rules.TrueOnlineTD,
    "lstd": rules.LSTD,
    "mc": MonteCarlo,
    "sarsa": Sarsa,
    "true-online-sarsa": TrueOnlineSarsa,
    "n-step-sarsa": NStepSarsa,
    "expected-sarsa": ExpectedSarsa,
    "q-learning": QLearning,
    "dqn": DQN,
    "grl": GRL,
    "fast-dqn": FastDQN,
    "pqn": PQN,
}
WRAPPERS: dict[str, Callable[..., Method]] = {
    "atdmc": atdmc,
    "eq24": eq24,
    "auto": auto,
    "average": average,
    "generated": generated,
    **{
        name: partial(optimised, optimizer=getattr(optax, name))
        for name in ("adagrad", "adam", "rmsprop")
    },
}


def parse_value(text: str) -> float | str:
    """A setting's value as typed: a whole number, a number, true or false, or else a name."""
    text = text.strip()
    for convert in (int, float, lambda word: {"true": True, "false": False}[word.lower()]):
        try:
            return convert(text)
        except ValueError, KeyError:
            continue
    return text


def parse_agent(agent: str | Method) -> tuple[Method, set[str]]:
    """The method for text such as `gtd2+atdmc:alpha=0.1,beta=0.2`, and the settings it names."""
    if isinstance(agent, Method):
        return agent, set()
    if not isinstance(agent, str):
        raise InputError(f"an agent is a name or an instance such as tdax.TD(), not {agent!r}")
    names, _, own = agent.partition(":")
    name, *wrappers = (part.strip() for part in names.split("+"))
    if name not in METHODS:
        raise unknown("agent", name, METHODS)
    method = METHODS[name]()
    for wrapper in wrappers:
        if wrapper not in WRAPPERS:
            raise unknown("wrapper", wrapper, WRAPPERS)
        method = WRAPPERS[wrapper](method)
    settings = {}
    for item in filter(str.strip, own.split(",")):
        if not (found := re.fullmatch(r"\s*(\w+)\s*=(.+)", item)) or found[1] in settings:
            raise InputError(f"in {agent!r}, write each setting once, as NAME=VALUE, not {item!r}")
        settings[found[1]] = parse_value(found[2])
    return method.set(**settings), set(settings)


def free_settings(agent: str | Method) -> set[str]:
    """The settings that the agent has and does not name in its text."""
    method, own = parse_agent(agent)
    return method.settings().keys() - own


def configure(agent: str | Method, values: Mapping[str, Any]) -> Method:
    """The method with each of `values` that it has as a setting and does not name in its text."""
    method, free = parse_agent(agent)[0], free_settings(agent)
    return method.set(**{name: value for name, value in values.items() if name in free})


def bind(method: Method, problem: Problem) -> Agent:
    """The agent that applies `method` to `problem`, with unset settings chosen for it."""
    if isinstance(method, Agent):
        name = type(method).__name__
        if problem.masked and not method.reads_masks:
            raise InputError(
                f"{problem.name} has action masks, and {name} does not read them; give it "
                "reads_masks = True, or ignore them with the setting env.action_mask=false"
            )
        if isinstance(problem.env, FiniteMDP) and problem.env.draw:
            raise InputError(f"features drawn for each seed are for linear learners, not {name}")
        if isinstance(problem.env, FiniteMDP) and problem.env.gamma < 1:
            method = method.with_defaults({"gamma": problem.env.gamma})
        return method.untied().bind(problem)
    defaults = dict(problem.linear_defaults)
    if isinstance(method.core, rules.TDRC) and not isinstance(method.core.alpha, Default):
        defaults.pop("eta", None)  # It follows the user's alpha.
    learner = method.with_defaults(defaults)
    if isinstance(problem.env, FiniteMDP):
        learner = learner.with_defaults({"gamma": problem.env.gamma, "reach": problem.env.reach})
    if not isinstance(learner.core, Control):
        kind = ManyPredictor if getattr(problem.env, "questions", ()) else Predictor
        return kind(learner=learner.untied()).bind(problem)
    learner = learner.with_defaults({"tilings": 8, "tiles": 4, "gamma": 0.99})
    learner = learner.with_defaults({"alpha": 0.2 / learner.settings()["tilings"]})
    return Controller(learner=learner.untied()).bind(problem)


def family_and_variant(method: Method) -> tuple[str, str]:
    """The name of the method inside all wrappers, and those of the wrappers, joined by `+`."""
    wrappers: list[str] = []
    while isinstance(method, Wrapper):
        wrappers.insert(0, method.name)
        method = method.learner
    if isinstance(method, QLearner) and not isinstance(method, GRL):
        wrappers = ["generated"] * isinstance(method.replay, GeneratedReplay)
    names = {kind: name for name, kind in METHODS.items()}
    return names.get(type(method), type(method).__name__), "+".join(wrappers)
