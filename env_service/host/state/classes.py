"""How the walk treats the instances of a class."""

import dis
import enum
import functools
import inspect
import io
import itertools
import re
import struct
import types
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeVar

import numpy as np

from env_service.host.state.natives import NATIVES, Native

Treatment = Literal[
    "inert", "surface", "opaque", "token", "table", "file", "cache", "native", "member", "scalar", "tuple",
    "array", "dict", "list", "set", "deque", "object",
]  # fmt: skip

# Each is a class's label or, if it ends in a dot or an underscore, the start of one.
_BY_NAME: dict[Treatment, tuple[str, ...]] = {
    "surface": ("pygame.surface.",),
    "inert": (
        *("pygame.font.", "pygame.freetype.", "pygame.time.", "pygame.window.", "pygame.mixer."),
        *("matplotlib.", "tkinter.", "pyglet.", "PIL.ImageFont."),
        *("logging.", "tqdm.", "weakref.ReferenceType", "weakref.ProxyType", "weakref.CallableProxyType"),
        *("_thread.lock", "_thread.RLock", "threading.Condition"),
        "gymnasium.envs.registration.",
        "gymnasium.envs.mujoco.mujoco_rendering.",
        "highway_env.envs.common.graphics.",
        *("dm_control.mujoco.index.", "dm_control.mujoco.engine.Contexts"),
    ),
    # Python objects that stand for something outside Python.
    "opaque": ("Box2D.", "pymunk.", "subprocess.", "multiprocessing.", "threading.Thread", "random.SystemRandom"),
    "token": (
        *("builtins.type", "builtins.module", "builtins.range", "builtins.slice", "builtins.ellipsis"),
        *("builtins.int", "builtins.float", "builtins.str", "builtins.method_descriptor", "numpy.dtype", "numpy.ufunc"),
        *("numpy._ArrayFunctionDispatcher", "torch.dtype", "torch.device", "pygame.color.", "re.Pattern"),
        *("datetime.", "decimal.", "fractions.", "pathlib.", "typing.TypeVar", "typing._", "types.GenericAlias"),
        *("types.UnionType", "operator.", "_struct.Struct"),
    ),
    "cache": ("functools._lru_cache_wrapper",),
    "table": ("pandas.DataFrame", "pandas.Series", "pandas.Index", "pandas.core.frame.", "pandas.core.series."),
}
_BY_BASE: tuple[tuple[Any, Treatment], ...] = (
    (io.IOBase, "file"),
    ((tuple, frozenset), "tuple"),
    (np.ndarray, "array"),
    (dict, "dict"),
    (list, "list"),
    (set, "set"),
    (deque, "deque"),
)
# The attributes of built-in objects that hold other objects.
_PARTS: dict[type, tuple[str, ...]] = {
    types.FunctionType: ("__closure__", "__defaults__", "__kwdefaults__"),
    types.CellType: ("cell_contents",),
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
}
_DETERMINISTIC = ("Box2D.", "pymunk.", "builtins.", "itertools.")
_CHANCE = re.compile("rand|rng|sample|choice|shuffle|permutation", re.IGNORECASE)
_ORDERING = frozenset(("list", "tuple", "iter"))
_POINTER_BYTES = struct.calcsize("P")

T = TypeVar("T")


def _per_class(function: Callable[[type], T]) -> Callable[[type], T]:
    return functools.cache(function)


@_per_class
def label_of(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


@_per_class
def native_of(cls: type) -> Native | None:
    return next((NATIVES[label] for base in cls.__mro__ if (label := label_of(base)) in NATIVES), None)


@_per_class
def treatment_of(cls: type) -> Treatment:
    if issubclass(cls, enum.Enum):
        return "member"
    if issubclass(cls, np.generic):
        return "scalar"
    for treatment, names in _BY_NAME.items():
        prefixes = tuple(name for name in names if name.endswith((".", "_")))
        if any(label in names or label.startswith(prefixes) for label in map(label_of, cls.__mro__)):
            return treatment
    if native_of(cls):
        return "native"
    for base, treatment in _BY_BASE:
        if issubclass(cls, base):
            return treatment
    if hasattr(cls, "__members__"):  # an extension's enum
        return "token"
    return "object" if cls in _PARTS or _is_all_python(cls) else "opaque"


def may_seed_itself(cls: type) -> bool:
    """Whether a new opaque object may start from chance. Physics engines and Python's iterators do not."""
    return not any(label_of(base).startswith(_DETERMINISTIC) for base in cls.__mro__[:-1])


def draws_by_chance(cached: Any) -> bool:
    """A cache cannot be read. That matters only if its function would not give the same result again."""
    code = getattr(inspect.unwrap(cached), "__code__", None)
    return code is not None and any(map(_CHANCE.search, names_in(code)))


def attributes_of(value: Any) -> dict[str, Any]:
    """Without running a property or a `__getattr__`."""
    cls = type(value)
    found = dict(object.__getattribute__(value, "__dict__")) if cls.__dictoffset__ else {}
    for name in _PARTS.get(cls) or _slots(cls):
        try:
            found[name] = object.__getattribute__(value, name)
        except (AttributeError, ValueError):  # an empty slot or cell
            continue
    return found


@_per_class
def names_used_by(cls: type) -> frozenset[str]:
    """The attributes that a class's own code may create."""
    used = {name for base in cls.__mro__ for function in functions_of(base) for name in names_in(function.__code__)}
    shadowed = {name for name in used if callable(inspect.getattr_static(cls, name, None))}
    return frozenset(used - shadowed)


@_per_class
def names_drawn_from(cls: type) -> frozenset[str]:
    """Where its code has `list(self.name)` or `self.name.pop()`. If that is a set, its order decides what is drawn."""
    found = set()
    for function in (function for base in cls.__mro__ for function in functions_of(base)):
        if (_ORDERING | {"pop"}).isdisjoint(function.__code__.co_names):
            continue
        words = [each.argval if isinstance(each.argval, str) else "" for each in dis.get_instructions(function)]
        found |= {name for name, after in itertools.pairwise(words) if after == "pop"}
        found |= {name for before, name in zip(words, words[2:], strict=False) if before in _ORDERING}
    return frozenset(found)


def functions_of(cls: type) -> Iterator[types.FunctionType]:
    for value in vars(cls).values():
        inner = [value.fget, value.fset] if isinstance(value, property) else [getattr(value, "__wrapped__", None)]
        yield from (each for each in (value, *inner) if isinstance(each, types.FunctionType))


def names_in(code: types.CodeType) -> set[str]:
    """The global variables and the attributes that this code, or a function inside it, mentions."""
    return set(code.co_names).union(*(names_in(each) for each in code.co_consts if isinstance(each, types.CodeType)))


@_per_class
def _slots(cls: type) -> tuple[str, ...]:
    return tuple(
        name
        for base in cls.__mro__
        if "__slots__" in vars(base)
        for name, value in vars(base).items()
        if isinstance(value, types.MemberDescriptorType)
    )


def _is_all_python(cls: type) -> bool:
    """Whether an instance has room for nothing but its attributes."""
    pointers = len(_slots(cls)) + (cls.__dictoffset__ > 0) + (cls.__weakrefoffset__ > 0)
    return not cls.__itemsize__ and cls.__basicsize__ <= object.__basicsize__ + _POINTER_BYTES * pointers
