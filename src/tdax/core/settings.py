"""Named, checked settings: the base of every learner and agent.

Numbers are pytree leaves, so they are traced and a grid compiles once.
Sizes and objects are static.
"""

import collections
import dataclasses
import functools
import math
import re
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, Self

import jax
from flax import struct

from tdax.core.errors import InputError, check_count, unknown

SCHEDULED = ("alpha", "eta", "beta", "epsilon", "learning_rate")
FRACTIONS = ("gamma", "lam", "epsilon", "advantage", "early_epsilon", "fade")
_TIE = re.compile(r"\s*(?:((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\*)\s*([^\W\d]\w*)\s*")


def tie_of(value: object) -> tuple[float, str] | None:
    """The factor and the other setting of a tied value, such as `"0.5*alpha"`."""
    found = _TIE.fullmatch(value) if isinstance(value, str) else None
    return (float(found[1]), found[2]) if found else None


class Default(float):
    """A number that the user left unset, so that a problem may choose it."""


def static(default: Any, *, low: int = 1) -> Any:
    """A setting that shapes the compiled program. `low` bounds a whole number."""
    return struct.field(pytree_node=False, default=default, metadata={"low": low})


def number(default: float, *, low: float = 0) -> Any:
    """A traced setting that is at least `low`."""
    return struct.field(default=default, metadata={"low": low})


def internal(default: Any = None, *, traced: bool = False) -> Any:
    """A field that is not a setting."""
    return struct.field(
        pytree_node=traced, default=default, repr=traced, metadata={"internal": True}
    )


class Settings(struct.PyTreeNode):
    """An immutable pytree whose fields are settings, those of its parts included."""

    # JAX compares the structure of dataclasses by their fields, so jit would mistake GTD2 for GTD.
    _class: type = internal()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options | {"kw_only": True})

    def __post_init__(self) -> None:
        object.__setattr__(self, "_class", type(self))
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            # JAX rebuilds pytrees around tracers and placeholders, which cannot be checked.
            if isinstance(value, Real | str) and not field.metadata.get("internal"):
                if not tie_of(value):  # That is checked once it has a value.
                    _check(field, value)
            elif isinstance(value, jax.core.Tracer) and _is_a_size(field):
                raise InputError(f"{field.name} fixes a size, so it cannot be traced; loop over it")
            elif isinstance(value, list | range) and field.type in (int, float):
                name = field.name
                raise InputError(
                    f"{name} takes one value; sweep it with settings={{{name!r}: ...}}"
                )

    def _parts(self) -> tuple[dict[str, Settings], dict[str, Any]]:
        """The parts, such as a wrapped learner, and this object's own settings, by field name."""
        values = {field: getattr(self, field.name) for field in dataclasses.fields(self)}
        return (
            {f.name: value for f, value in values.items() if isinstance(value, Settings)},
            {f.name: value for f, value in values.items() if not f.metadata.get("internal")},
        )

    def settings(self) -> dict[str, Any]:
        """Every setting by name."""
        wrapped, own = self._parts()
        return {n: v for inner in wrapped.values() for n, v in inner.settings().items()} | own

    def refuse_shared_names(self) -> None:
        """Two parts with a setting of the same name could not be set apart."""
        wrapped, own = self._parts()
        names = collections.Counter(list(own))
        for inner in wrapped.values():
            inner.refuse_shared_names()
            names.update(inner.settings().keys())
        for name, count in names.items():
            if count > 1:
                raise InputError(
                    f"two parts of {type(self).__name__} have a setting {name!r}; wrap it only "
                    "once, rename your own setting, or pass the value as an argument"
                )

    @property
    def own_class(self) -> bool:
        """Whether its class is tdax's, and not a user's subclass."""
        return type(self).__module__.startswith("tdax.")

    @property
    def built_in(self) -> bool:
        """Whether none of a user's code is in it, as a subclass, a schedule or a network is."""
        wrapped, own = self._parts()
        return (
            self.own_class
            and all(inner.built_in for inner in wrapped.values())
            and not any(map(callable, jax.tree.leaves(own)))
        )

    def set(self, **values: Any) -> Self:
        """A copy with the given settings changed."""
        for name in values.keys() - self.settings().keys():
            raise unknown(f"{type(self).__name__} setting", name, self.settings())
        return self._with(values)

    def _with(self, values: Mapping[str, Any], defaults: bool = False) -> Self:
        wrapped, own = self._parts()
        changes = {name: values[name] for name in own if name in values}
        return self.replace(
            **changes, **{n: inner._with(values, defaults) for n, inner in wrapped.items()}
        )

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """A copy in which unset settings take their value from `defaults`."""
        unset = [n for n, v in self.settings().items() if v is None or isinstance(v, Default)]
        return self._with({name: defaults[name] for name in unset if name in defaults}, True)

    def untied(self) -> Self:
        """A copy in which each tied setting has its value."""
        settings = self.settings()

        def value_of(name: str, chain: tuple[str, ...] = ()) -> Any:
            if not (tie := tie_of(settings[name])):
                return settings[name]
            factor, other = tie
            if other not in settings:
                raise unknown(f"{type(self).__name__} setting", other, settings)
            base = None if other in (*chain, name) else value_of(other, (*chain, name))
            if callable(base):
                return functools.partial(_times, factor, base)
            if base is None or isinstance(base, str | bool):
                raise InputError(f"{name} is tied to {other}, which has no number of its own")
            product = factor * base
            return int(product) if isinstance(base, int) and product.is_integer() else product

        tied = {name: value_of(name) for name, value in settings.items() if tie_of(value)}
        return self._with(tied) if tied else self

    def at(self, step: jax.Array | int) -> Self:
        """A copy in which each schedule is replaced by its value after `step` steps."""
        wrapped = {name: inner.at(step) for name, inner in self._parts()[0].items()}
        return jax.tree.map(
            lambda leaf: leaf(step) if callable(leaf) else leaf, self.replace(**wrapped)
        )


def _is_a_size(field: dataclasses.Field[Any]) -> bool:
    return field.type in (int, int | None) and not field.metadata.get("pytree_node", True)


def _times(factor: float, schedule: Callable[[jax.Array], jax.Array], step: jax.Array) -> jax.Array:
    return factor * schedule(step)


def _check(field: dataclasses.Field[Any], value: Any) -> None:
    name, kind = field.name, type(field.default)
    if kind is bool or field.type == bool | None:
        if value not in (0, 1):
            raise InputError(f"{name} must be true or false, not {value!r}")
    elif kind is str:
        if not isinstance(value, str):
            raise InputError(f"{name} must be a name, not {value!r}")
    elif "low" in field.metadata and field.type is not float:
        if field.type not in (int, int | None):
            raise InputError(f"{name} takes a Python object, not {value!r}; set it from Python")
        check_count(name, value, field.metadata["low"])
    elif isinstance(value, str | bool) or not math.isfinite(value):
        tie = ", or a multiple of another setting such as 0.5*alpha" * isinstance(value, str)
        raise InputError(f"{name} must be a finite number{tie}, not {value!r}")
    elif name in FRACTIONS and not 0 <= value <= 1:
        raise InputError(f"{name} must lie in [0, 1], not {value}")
    elif value < (low := field.metadata.get("low", 0 if name in SCHEDULED else -math.inf)):
        raise InputError(f"{name} must be at least {low}, not {value}")
