"""Finds studies by name, by group or in a user's file."""

import importlib
import pkgutil
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from tdax import experiments
from tdax.core.errors import InputError, unknown
from tdax.study import source_lines
from tdax.study.study import Study


def built_in() -> dict[str, Study]:
    names = (module.name for module in pkgutil.iter_modules(experiments.__path__))
    modules = [importlib.import_module(f"{experiments.__name__}.{name}") for name in names]
    return {study.name: study for module in modules for study in _studies_of(module)}


def find_studies(name: str) -> list[Study]:
    if name.lower().endswith(".py"):
        return _from_file(Path(name))
    known = built_in()
    if name in experiments.GROUPS:
        return [
            known[each].replace(**changes) for each, changes in experiments.GROUPS[name].items()
        ]
    if name not in known:
        raise unknown("study", name, [*known, *experiments.GROUPS])
    return [known[name]]


def distinct(studies: Iterable[Study]) -> list[Study]:
    """`studies`, checked to have a folder each."""
    by_name: dict[str, Study] = {}
    for study in studies:
        if study.name in ("", "..") or Path(study.name).name != study.name:
            raise InputError(f"{study.name!r} cannot name a folder; give the study a plain name")
        if by_name.setdefault(study.name, study) != study:
            raise InputError(f"two studies are called {study.name!r}; give each its own name")
    return list(by_name.values())


def _studies_of(module: ModuleType) -> list[Study]:
    """A module's list `studies`, or else its `study`."""
    found = getattr(module, "studies", None) or [getattr(module, "study", None)]
    if found == [None]:
        found = list(vars(module).values())
    name = Path(module.__file__ or "").stem
    return [each.replace(name=each.name or name) for each in found if isinstance(each, Study)]


def _from_file(path: Path) -> list[Study]:
    if not path.is_file():
        raise InputError(f"{path} does not exist; give the path of a study file")
    source, file = path.read_bytes(), str(path.resolve())
    if b"\0" in source:
        raise InputError(f"{path} holds null bytes, as UTF-16 does; save it as UTF-8")
    source_lines.study_files.add(file)
    sys.path.append(str(path.resolve().parent))  # It may import its neighbours, as a script can.
    module = ModuleType(f"tdax_study_{path.stem}")
    module.__file__, sys.modules[module.__name__] = file, module
    # Compiled afresh: Python's cached bytecode misses an edit made within a second of the last.
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    if not (studies := _studies_of(module)):
        raise InputError(f"{path} defines no study; add study = tdax.Study(env, agents)")
    return studies
