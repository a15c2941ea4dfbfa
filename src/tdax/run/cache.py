"""The folder in which compiled programs outlive the process."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

MOST_BYTES = 500 * 10**6
_ENTRIES = "*-cache"
_FAULT = "persistent compilation cache entry"


@contextlib.contextmanager
def disk_cache() -> Iterator[None]:
    """Keeps compiled programs in the user's cache folder, and then restores JAX's settings."""
    chosen = jax.config.values["jax_compilation_cache_dir"]
    root = platformdirs.user_cache_path("tdax")
    # Pythons compress entries in different ways, under the same name.
    own = root / sys.implementation.cache_tag
    wanted = {
        "jax_compilation_cache_dir": chosen or str(own),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    before = {name: getattr(jax.config, name) for name in wanted}
    entries = set(own.glob(_ENTRIES))
    _configure(wanted)
    try:
        with warnings.catch_warnings():
            show = warnings.showwarning

            def on_warning(message: Warning | str, *rest: Any, **named: Any) -> None:
                if _FAULT not in str(message):
                    show(message, *rest, **named)
                elif not chosen:  # JAX neither replaces a torn entry nor says which it is.
                    _remove(entries)

            warnings.filterwarnings("always", f".*{_FAULT}")
            warnings.showwarning = on_warning
            yield
    finally:
        _configure(before)
        if set(own.glob(_ENTRIES)) - entries:
            _trim(root)


def _configure(values: dict[str, Any]) -> None:
    for name, value in values.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


def _remove(entries: set[Path]) -> None:
    for entry in entries:
        with contextlib.suppress(OSError):
            entry.unlink()


def _trim(root: Path) -> None:
    """Keeps the newest entries, of any Python, that fit in `MOST_BYTES`."""
    with contextlib.suppress(OSError):  # Another process is trimming.
        stats = {entry: entry.stat() for entry in root.rglob(_ENTRIES)}
        total = 0
        for entry in sorted(stats, key=lambda entry: -stats[entry].st_mtime):
            if (total := total + stats[entry].st_size) > MOST_BYTES:
                entry.unlink()
