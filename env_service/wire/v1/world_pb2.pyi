from env_service.wire.v1 import value_pb2 as _value_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SeatRequest(_message.Message):
    __slots__ = ("world", "seat", "ticket", "create", "rules", "history", "create_on", "dialed_address")
    WORLD_FIELD_NUMBER: _ClassVar[int]
    SEAT_FIELD_NUMBER: _ClassVar[int]
    TICKET_FIELD_NUMBER: _ClassVar[int]
    CREATE_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    CREATE_ON_FIELD_NUMBER: _ClassVar[int]
    DIALED_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    world: str
    seat: str
    ticket: str
    create: bool
    rules: WorldRules
    history: SeatHistory
    create_on: str
    dialed_address: str
    def __init__(self, world: _Optional[str] = ..., seat: _Optional[str] = ..., ticket: _Optional[str] = ..., create: bool = ..., rules: _Optional[_Union[WorldRules, _Mapping]] = ..., history: _Optional[_Union[SeatHistory, _Mapping]] = ..., create_on: _Optional[str] = ..., dialed_address: _Optional[str] = ...) -> None: ...

class WorldRules(_message.Message):
    __slots__ = ("share_actions", "turn_timeout_seconds", "play_defaults", "default_actions")
    SHARE_ACTIONS_FIELD_NUMBER: _ClassVar[int]
    TURN_TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    PLAY_DEFAULTS_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_ACTIONS_FIELD_NUMBER: _ClassVar[int]
    share_actions: bool
    turn_timeout_seconds: float
    play_defaults: bool
    default_actions: _value_pb2.Value
    def __init__(self, share_actions: bool = ..., turn_timeout_seconds: _Optional[float] = ..., play_defaults: bool = ..., default_actions: _Optional[_Union[_value_pb2.Value, _Mapping]] = ...) -> None: ...

class Turn(_message.Message):
    __slots__ = ("number", "checksums", "shares", "absent")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    CHECKSUMS_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    ABSENT_FIELD_NUMBER: _ClassVar[int]
    number: int
    checksums: _containers.RepeatedScalarFieldContainer[int]
    shares: _containers.RepeatedCompositeFieldContainer[MarkShare]
    absent: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, number: _Optional[int] = ..., checksums: _Optional[_Iterable[int]] = ..., shares: _Optional[_Iterable[_Union[MarkShare, _Mapping]]] = ..., absent: _Optional[_Iterable[str]] = ...) -> None: ...

class MarkShare(_message.Message):
    __slots__ = ("slot", "share", "before_request")
    SLOT_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    BEFORE_REQUEST_FIELD_NUMBER: _ClassVar[int]
    slot: int
    share: bytes
    before_request: bool
    def __init__(self, slot: _Optional[int] = ..., share: _Optional[bytes] = ..., before_request: bool = ...) -> None: ...

class SeatHistory(_message.Message):
    __slots__ = ("turns", "unanswered")
    TURNS_FIELD_NUMBER: _ClassVar[int]
    UNANSWERED_FIELD_NUMBER: _ClassVar[int]
    turns: _containers.RepeatedCompositeFieldContainer[PlayedTurn]
    unanswered: bytes
    def __init__(self, turns: _Optional[_Iterable[_Union[PlayedTurn, _Mapping]]] = ..., unanswered: _Optional[bytes] = ...) -> None: ...

class PlayedTurn(_message.Message):
    __slots__ = ("request", "turn")
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    TURN_FIELD_NUMBER: _ClassVar[int]
    request: bytes
    turn: Turn
    def __init__(self, request: _Optional[bytes] = ..., turn: _Optional[_Union[Turn, _Mapping]] = ...) -> None: ...
