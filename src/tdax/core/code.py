"""A hash of Python objects that changes when the code behind them does."""

import functools
import hashlib
import io
import pickle
import site
import sys
import sysconfig
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def code_hash(value: object) -> str | None:
    """None if `value`, or anything that its code names, cannot be pickled."""
    try:
        _Describer(content := io.BytesIO()).dump(value)
    except Exception:  # Pickling runs the objects' own methods.
        return None
    return hashlib.sha256(content.getbuffer()).hexdigest()


class _Describer(pickle.Pickler):
    """Writes out a user's functions, classes and modules, where a pickle would only name them."""

    def persistent_id(self, value: Any) -> object:
        # The order of a set changes from one process to the next.
        return sorted(map(repr, value)) if type(value) in (set, frozenset) else None

    def reducer_override(self, value: Any) -> Any:
        # As the state of an empty tuple, which lets the content refer back to the object.
        content = _content(value)
        return NotImplemented if content is None else (tuple, (), content)


def _content(value: Any) -> object:
    match value:
        case CodeType():
            return value.co_code, value.co_consts, value.co_names
        case ModuleType():
            return _installed(value.__name__) or _own(value)
        case type() if value.__module__ != "builtins":
            return value.__qualname__, value.__bases__, _installed(value.__module__) or _own(value)
        case FunctionType():
            held = [cell.cell_contents for cell in value.__closure__ or ()]
            if installed := _installed(value.__globals__.get("__name__", "")):
                return value.__qualname__, installed, held
            named = [value.__globals__.get(name) for name in _names(value.__code__)]
            return value.__code__, value.__defaults__, value.__kwdefaults__, held, named
        case property():
            return value.fget, value.fset
        case functools.cached_property():
            return value.func
        case classmethod() | staticmethod():
            return value.__func__
    return None


def _own(holder: type | ModuleType) -> dict[str, object]:
    """Its attributes, without those that Python keeps for itself."""
    return {
        name: value
        for name, value in vars(holder).items()
        if isinstance(value, FunctionType) or not name.startswith(("__", "_abc_"))
    }


def _names(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]


@functools.cache
def _installed(module: str) -> str:
    """What identifies a module of Python's or of an installed library. Empty for any other."""
    if module.partition(".")[0] in sys.stdlib_module_names:
        return module
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    if not file.startswith(_INSTALLED):
        return ""
    version = getattr(sys.modules.get(module.partition(".")[0]), "__version__", "")
    return f"{module} {version} {hashlib.sha256(Path(file).read_bytes()).hexdigest()}"
