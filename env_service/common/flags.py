"""Kinds of flags that commands on both sides take."""

import ast
import math
import re
from typing import Any

from tyro.conf import UseAppendAction

from env_service.wire.errors import InputError

Words = UseAppendAction[tuple[tuple[str, ...], ...]]
"""Takes several words, and may be given several times."""

_WORDS = {"true": True, "false": False, "null": None, "inf": math.inf, "-inf": -math.inf}
_MODULE = re.compile(r"[\w.]+:")


def parse_argument(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise InputError(f"--env-args takes NAME=VALUE, such as is_slippery=false, not {text!r}.")
    try:
        return name, _WORDS[value] if value in _WORDS else ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError):
        return name, value  # Text needs no quotes.


def parse_wrapper(text: str) -> tuple[str, dict[str, Any]]:
    def value_of(node: ast.expr) -> Any:
        return _WORDS[node.id] if isinstance(node, ast.Name) else ast.literal_eval(node)

    module = found[0] if (found := _MODULE.match(text.strip())) else ""
    try:
        match ast.parse(text.strip().removeprefix(module), mode="eval").body:
            case ast.Name(id=name):
                return module + name, {}
            case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords) if all(item.arg for item in keywords):
                return module + name, {str(item.arg): value_of(item.value) for item in keywords}
    except (ValueError, SyntaxError, TypeError, KeyError):
        pass
    raise InputError(
        f"{text!r} is not a wrapper. Write Name or Name(key=value), such as 'TimeLimit(max_episode_steps=50)'."
    )
