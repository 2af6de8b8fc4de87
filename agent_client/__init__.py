"""Remote environments, and the agents that learn from them. Importing this package imports no torch."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent_client.errors import EncodeError, InputError, LimitError, ProtocolError, StepwireError
    from agent_client.remote.connection import Connection

# Each name is imported at its first use, which keeps `import agent_client` and `--help` quick.
_HOMES = {
    "errors": ["EncodeError", "InputError", "LimitError", "ProtocolError", "StepwireError"],
    "remote.connection": ["Connection"],
}

__all__ = [
    "Connection",
    "EncodeError",
    "InputError",
    "LimitError",
    "ProtocolError",
    "StepwireError",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
