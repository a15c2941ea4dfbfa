"""Linear algebra on the host that rounds the same with any number of cores."""

import contextlib
import threading
from collections.abc import Iterator

import numpy  # noqa: F401  The controller finds only a BLAS that is loaded.
from threadpoolctl import ThreadpoolController

_POOLS, _LOCK = ThreadpoolController(), threading.RLock()


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """For results that enter a fingerprint, where a changed last bit would retrain a study."""
    with _LOCK, _POOLS.limit(limits=1, user_api="blas"):
        yield
