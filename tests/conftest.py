import collections
import os
import sys
import tempfile

import jax
import pytest
from hypothesis import settings

from tdax import cli
from tdax.study import block, programs, scheduler

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=100)
settings.load_profile("quick")

# Workers and subprocesses inherit it, so they share compiled programs and leave the user's alone.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    os.environ["XDG_CACHE_HOME"] = _cache.name


_quickly_compiled = collections.deque(maxlen=64)


@pytest.fixture(autouse=True)
def compile_quickly(request, monkeypatch):
    """Most tests spend their time in LLVM. The rest are marked, and run what users run."""
    quick = request.node.get_closest_marker("optimised") is None
    jax.config.update("jax_disable_most_optimizations", quick)
    if quick:
        monkeypatch.setattr(programs, "_recent", _quickly_compiled)


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def call(monkeypatch, capsys, tmp_path):
    """Runs the command in an empty folder. Gives its status, output and errors."""

    def call(line):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["tdax", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code or 0, *capsys.readouterr()

    return call


@pytest.fixture
def trained(monkeypatch):
    """How many runs each call has trained."""
    counts, train = [], scheduler.train

    def counting(seeds, *rest):
        counts.append(sum(map(len, seeds.values())))
        return train(seeds, *rest)

    monkeypatch.setattr(scheduler, "train", counting)
    return counts


@pytest.fixture
def taken(monkeypatch):
    """The steps that runs have taken since it was last cleared."""
    counts, advance = [], block.Block.advance

    def counting(self, steps):
        before = self.steps
        advance(self, steps)
        counts.append((self.steps - before).sum())

    monkeypatch.setattr(block.Block, "advance", counting)
    return counts
