"""Value-based reinforcement learning that converges sooner: ATDMC and GRL in JAX."""

import lazy_loader

# The names in __init__.pyi load on first use, so that `tdax --help` does not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
