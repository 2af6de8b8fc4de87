"""The failures that a client can meet."""

from env_service.wire.errors import EncodeError, InputError, LimitError, ProtocolError, StepwireError

__all__ = ["EncodeError", "InputError", "LimitError", "ProtocolError", "StepwireError"]
