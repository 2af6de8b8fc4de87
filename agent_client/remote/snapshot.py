"""Snapshots: a remote environment's journals, as a value that can be kept and restored on any server."""

import dataclasses
import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from xxhash import xxh3_64_intdigest

from agent_client.errors import InputError, ProtocolError, SnapshotError
from agent_client.remote.session import Session
from env_service.common.files import atomic_write
from env_service.wire.journal import Journal
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1 import snapshot_pb2
from env_service.wire.values import decode_dict, decode_value, encode_value, parse, same_value

VERSION = 1
_MAGIC = b"stepwire snapshot\n"
_HEADER = struct.Struct(f"<{len(_MAGIC)}sIQ")


class Snapshot:
    """A moment of a remote environment. `env.snapshot()` makes one, and `env.restore(snapshot)` goes back to it."""

    def __init__(self, message: snapshot_pb2.Snapshot) -> None:
        self._message = message

    @property
    def env_id(self) -> str:
        return self._message.parts[0].recipe.env_id

    @property
    def version(self) -> int:
        """The version of the format that `to_bytes` and `save` write."""
        return VERSION

    def to_bytes(self) -> bytes:
        body = self._message.SerializeToString()
        return _HEADER.pack(_MAGIC, VERSION, xxh3_64_intdigest(body)) + body

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if len(data) < _HEADER.size or not data.startswith(_MAGIC):
            raise SnapshotError("This is not a stepwire snapshot.")
        _, version, checksum = _HEADER.unpack_from(data)
        if version != VERSION:
            raise SnapshotError(f"The snapshot has version {version}, and this stepwire reads {VERSION}. Upgrade it.")
        body = data[_HEADER.size :]
        try:
            if xxh3_64_intdigest(body) == checksum and (message := parse(snapshot_pb2.Snapshot, body)).parts:
                return cls(message)
        except ProtocolError:
            pass
        raise SnapshotError("The snapshot is damaged or cut off.")

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic_write(Path(path)) as file:
            file.write(self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            return cls.from_bytes(Path(path).read_bytes())
        except OSError as error:
            raise SnapshotError(f"Cannot read {path}: {error.strerror}.") from error
        except SnapshotError as error:
            raise SnapshotError(f"{path}: {error}") from None

    def __repr__(self) -> str:
        return f"Snapshot({self.env_id!r})"


def take(sessions: Sequence[Session], client_state: Any = None) -> Snapshot:
    message = snapshot_pb2.Snapshot(client_state=encode_value(client_state))
    _refuse_seats(sessions[0])
    for session in sessions:
        if session.busy:
            raise InputError("A step is still under way. Call step_wait() first.")
        reasons = list(session.journal.gaps.values())
        if decode_dict(session.opened.spec, name="The spec").get("nondeterministic"):
            reasons.append("it is registered as nondeterministic")
        if reasons:
            raise SnapshotError(f"This episode of {session.opened.env_id} cannot be rebuilt: {reasons[0]}.")
        part = message.parts.add(
            recipe=session.dialer.open_request,
            history=session.journal.to_request(),
            checksums=session.journal.checksums,
        )
        part.recipe.env_id = session.opened.env_id
    return Snapshot(message)


def reopen(snapshot: Snapshot, sessions: Sequence[Session]) -> tuple[list[Session], Any]:
    """Return new sessions at the snapshot's moment, and its client state. Only success closes the old `sessions`."""
    if not isinstance(snapshot, Snapshot):
        raise InputError(f"restore takes a Snapshot, not {type(snapshot).__name__}. Snapshot.load reads a file.")
    _refuse_seats(sessions[0])
    parts, dialer = snapshot._message.parts, sessions[0].dialer
    ours = _identity([session.dialer.open_request for session in sessions]) | {"id": sessions[0].opened.env_id}
    for key, theirs in _identity([part.recipe for part in parts]).items():
        if not same_value(theirs, ours[key]):
            raise SnapshotError(f"The snapshot is of another environment: its {key} is {theirs}, not {ours[key]}.")

    fresh: list[Session] = []
    try:
        # The snapshot's own split into sessions is kept, because each log holds its session's whole batch.
        for index, part in enumerate(parts):
            open_request = pb.OpenRequest()
            open_request.CopyFrom(dialer.open_request)
            open_request.num_envs = part.recipe.num_envs
            journal = Journal.from_request(part.history, part.checksums, dialer.connection.max_log_bytes)
            own = dataclasses.replace(dialer, open_request=open_request, preferred=index if len(parts) > 1 else None)
            fresh.append(Session(own, sessions[0].stats, journal))
            for reason in fresh[-1].lost.values():
                raise SnapshotError(f"The snapshot of {snapshot.env_id} cannot be restored exactly: {reason}.")
    except BaseException:
        for session in fresh:
            session.close()
        raise
    for session in sessions:
        session.close()
    return fresh, decode_value(snapshot._message.client_state)


def _refuse_seats(session: Session) -> None:
    if session.dialer.open_request.HasField("seat"):
        raise SnapshotError("A seat cannot take or restore a snapshot, because the world is not its own.")


def _identity(open_requests: Sequence[pb.OpenRequest]) -> dict[str, Any]:
    """What must agree between a snapshot and an environment. How it renders need not."""

    def in_order(arguments: Any) -> dict[str, Any]:
        given = decode_dict(arguments, name="The arguments")
        return {key: given[key] for key in sorted(given) if key != "render_mode"}

    first = open_requests[0]
    return {
        "id": first.env_id,
        "form": {number: name for name, number in pb.Form.items()}.get(first.form),
        "number of environments": sum(open_request.num_envs for open_request in open_requests),
        "autoreset mode": {number: name for name, number in pb.Autoreset.items()}.get(first.autoreset),
        "set of arguments": in_order(first.arguments),
        "list of wrappers": [(wrapper.name, in_order(wrapper.arguments)) for wrapper in first.wrappers],
    }
