"""State that belongs to the process: the global generators, and an environment's global variables and class attributes.

Which of those there are is found by following the names that the environment's own code mentions.
"""

import dis
import inspect
import random
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from env_service.host.state.classes import functions_of, names_in, names_used_by, treatment_of
from env_service.host.state.families import KEEP_NO_GLOBAL_STATE, TOOLS
from env_service.host.state.walk import Root

GENERATOR = "global generator:"
"""The start of the name of such a root."""

_CODE = (types.FunctionType, types.BuiltinFunctionType, types.ModuleType, type)


def global_roots(search: "Search") -> dict[str, Root]:
    generators = types.SimpleNamespace(numpy=np.random.random.__self__, python=random.random.__self__)  # type: ignore[attr-defined]
    if torch := sys.modules.get("torch"):
        generators.torch = torch.default_generator
    roots = {f"{GENERATOR}{name}": Root(generators, only=(name,)) for name in vars(generators)}
    return roots | dict(sorted(search.roots.items()))


class Search:
    def __init__(self, code: Iterable[Any]) -> None:
        """`code` are the classes of an environment's layers, and its entry point."""
        self.roots: dict[str, Root] = {}
        self._unsearched: set[str] = set()
        self._pending = [base for each in code for base in getattr(each, "__mro__", (each,))]
        self._packages = {_package(_module_of(each)) for each in self._pending}
        seen = set()
        for each in self._pending:
            if isinstance(each, types.BuiltinFunctionType) or not self._is_own(_module_of(each)):
                self._unsearched.add(_package(_module_of(each)))
            elif id(each) not in seen:
                seen.add(id(each))
                if isinstance(each, type):
                    self._search_class(each)
                elif isinstance(each, types.FunctionType):
                    self._search_function(each)

    @property
    def libraries(self) -> set[str]:
        """Those that the code calls, and that may hold its episode out of the walk's sight, as PyBullet does."""
        return self._unsearched - {"", *sys.stdlib_module_names, *KEEP_NO_GLOBAL_STATE, *TOOLS}

    def _is_own(self, module: types.ModuleType | None) -> bool:
        """An installed library is taken to keep no state of a game, unless the environment comes from it."""
        package = _package(module)
        if module is None or package in sys.stdlib_module_names or package in KEEP_NO_GLOBAL_STATE:
            return False
        return package in self._packages or "-packages" not in (getattr(module, "__file__", None) or "")

    def _search_class(self, cls: type) -> None:
        self._pending += [*cls.__bases__, *functions_of(cls)]
        if treatment_of(cls) in ("member", "tuple"):
            return
        for name, value in vars(cls).items():
            is_data = treatment_of(type(value)) == "cache" or not hasattr(type(value), "__get__")
            if is_data and not name.startswith(("__", "_abc_")):
                self._add(cls, cls.__qualname__, name)
        # Those that it lacks so far. `type(self).count += 1` gives a subclass one of its own.
        later = {name for name in names_used_by(cls) - vars(cls).keys() if not name.startswith("__")}
        self.roots[f"{cls.__qualname__}:class"] = Root(cls, only=later)

    def _search_function(self, function: types.FunctionType) -> None:
        defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
        held = [*inspect.getclosurevars(function).nonlocals.values(), *defaults]
        self._pending += [each for each in held if isinstance(each, _CODE)]
        if (
            vars(function)
            or any(not isinstance(each, (*_CODE, types.NoneType, int, float, str)) for each in held)
            or (set(function.__code__.co_freevars) - {"__class__"})
        ):
            name = f"{function.__module__}.{function.__qualname__}:{function.__code__.co_firstlineno}"
            self.roots[name] = Root(function)
        for name in _globals_set_by(function.__code__):  # which may not exist yet, or may hold a function
            self.roots[f"{function.__module__}:{name}"] = Root(_module_of(function), only=(name,))
        names, modules = sorted(names_in(function.__code__)), [_module_of(function)]
        modules += [sys.modules[name] for name in names if name in sys.modules]  # imported inside the function
        for module in modules:
            if module is None or not self._is_own(module):
                self._unsearched.add(_package(module))
            else:
                for name in filter(vars(module).__contains__, names):
                    if not isinstance(value := vars(module)[name], types.ModuleType):
                        self._add(module, module.__name__, name)
                    elif value not in modules:
                        modules.append(value)

    def _add(self, holder: Any, owner: str, name: str) -> None:
        value = vars(holder)[name]
        self._pending.append(value if isinstance(value, _CODE) else type(value))
        if treatment_of(type(value)) == "cache":
            self._pending.append(value.__wrapped__)
        if not (isinstance(value, _CODE) or name.startswith("__")) or getattr(value, "__self__", None) is not None:
            self.roots[f"{owner}:{name}"] = Root(holder, only=(name,))


def _globals_set_by(code: types.CodeType) -> Iterator[str]:
    if dis.opmap["STORE_GLOBAL"] in code.co_code[::2]:
        yield from (each.argval for each in dis.get_instructions(code) if each.opname == "STORE_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _globals_set_by(inner)


def _module_of(code: Any) -> types.ModuleType | None:
    return sys.modules.get(getattr(code, "__module__", None) or "")


def _package(module: types.ModuleType | None) -> str:
    return module.__name__.partition(".")[0] if module else ""
