from env_service.wire.v1 import environment_pb2 as _environment_pb2
from env_service.wire.v1 import value_pb2 as _value_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Snapshot(_message.Message):
    __slots__ = ("parts", "client_state")
    PARTS_FIELD_NUMBER: _ClassVar[int]
    CLIENT_STATE_FIELD_NUMBER: _ClassVar[int]
    parts: _containers.RepeatedCompositeFieldContainer[SnapshotPart]
    client_state: _value_pb2.Value
    def __init__(self, parts: _Optional[_Iterable[_Union[SnapshotPart, _Mapping]]] = ..., client_state: _Optional[_Union[_value_pb2.Value, _Mapping]] = ...) -> None: ...

class SnapshotPart(_message.Message):
    __slots__ = ("recipe", "history", "checksums")
    RECIPE_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    CHECKSUMS_FIELD_NUMBER: _ClassVar[int]
    recipe: _environment_pb2.OpenRequest
    history: _environment_pb2.RestoreRequest
    checksums: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, recipe: _Optional[_Union[_environment_pb2.OpenRequest, _Mapping]] = ..., history: _Optional[_Union[_environment_pb2.RestoreRequest, _Mapping]] = ..., checksums: _Optional[_Iterable[int]] = ...) -> None: ...
