"""Reads the lists of values that `render` and `call` give."""

from collections.abc import Sequence
from typing import Any

from agent_client.errors import ProtocolError
from env_service.wire.tensors import Budget
from env_service.wire.v1.value_pb2 import Value
from env_service.wire.values import decode_value


def every(values: Sequence[Value]) -> tuple[Any, ...]:
    budget = Budget()
    return tuple(decode_value(value, budget) for value in values)


def only(values: Sequence[Value]) -> Any:
    if len(values) != 1:
        raise ProtocolError(f"The server sent {len(values)} results for one environment.")
    return decode_value(values[0])
