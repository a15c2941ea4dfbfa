"""Collision's whole published sweep, as one command, beside numba loops that record the same."""

import itertools
import resource
import tempfile

import numpy as np
from measure import Peer, case, command_seconds
from tdax.experiments.collision import studies

import tdax
from tdax.agents.prediction import error_terms
from tdax.core.settings import tie_of


def save_tables(file):
    mdp, rules, cells = tdax.make_problem("collision").env, [], []
    X = np.array([mdp.features_of(seed) * mdp.live[:, None] for seed in range(50)])
    errors = [error_terms(mdp, table, 0.9, False).values() for table in X]
    M, y = ([[pair[part][:6] for pair in own] for own in errors] for part in (0, 1))
    for study in studies:
        grid = {"eta": ["1*alpha"], "fade": [0.9]} | study.settings
        names = ("alpha", "eta", "lam", "fade")
        for rule, alpha, eta, *rest in itertools.product(
            study.agents.values(), *map(grid.get, names)
        ):
            rules.append(rule)
            cells.append((alpha, tie_of(eta)[0] * alpha, *rest))
    arrays = {"X": X, "M": M, "y": y, "cells": cells}
    np.savez(file, rules=rules, **{name: np.float32(x) for name, x in arrays.items()})


@case(2, peers=True)
def collision(cores, peers):
    seconds = command_seconds("run", "collision")
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        save_tables(file.name)
        theirs = Peer(peers, "numba_collision", tables=file.name).first
    yield {
        "table": "Collision's whole sweep",
        "`tdax run collision`": f"{seconds / 60:.1f} min",
        "Its memory": f"{peak / 1e9:.1f} GB",
        "numba loops": f"{theirs / 60:.1f} min",
        "Ratio": f"{seconds / theirs:.2f}x the time",
    }
