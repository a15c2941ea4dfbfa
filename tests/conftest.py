import os
import tempfile

import jax
import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

# Workers and subprocesses inherit it, so they share compiled programs and leave the user's alone.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    os.environ["XDG_CACHE_HOME"] = _cache.name


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield
