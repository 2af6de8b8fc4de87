"""The protocol of the Godot RL Agents plug-in: JSON over TCP, each message after its length. We speak first."""

import contextlib
import math
import socket
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from env_service.host.external.declared_spaces import MAX_ELEMENTS, bounded_box, read_sizes
from env_service.host.external.errors import Disconnected, Fault
from env_service.host.external.json_values import dump, parse, read_flags, read_info, read_numbers, shown
from env_service.host.external.process import Invitation
from env_service.host.external.protocols.base import AgentResults, AgentSpaces, Protocol
from env_service.host.external.spec import GameSpec
from env_service.host.external.waiting import POLL_SECONDS, Deadline, listen
from env_service.wire.link import set_kernel_timeouts

MAX_AGENTS = 16_384

_LENGTH = struct.Struct("<I")
_READ_BYTES = 1 << 16
_HANDSHAKE = {"type": "handshake", "major_version": "0", "minor_version": "7"}


class Godot(Protocol):
    seeded_at_start = True
    from_text = staticmethod(bytes.fromhex)  # type: ignore[assignment]

    def __init__(self, spec: GameSpec, *, render: bool) -> None:
        super().__init__(spec, render=render)
        self._listener = None if spec.command else listen(spec)
        self._socket: socket.socket | None = None
        self._unsent = b""
        self._received = bytearray()
        self._only_heads: list[str | None] = []

    def invite(self, seed: int) -> Invitation:
        self._listener = self._listener or listen(self.spec)
        port = self._listener.getsockname()[1]
        return Invitation(port, [f"--port={port}", f"--env_seed={seed}"])

    def connect(self, deadline: Deadline) -> None:
        assert self._listener is not None
        self._listener.settimeout(POLL_SECONDS)
        while self._socket is None:
            try:
                self._socket = self._listener.accept()[0]
            except TimeoutError:
                deadline.check(f"it did not connect to port {self._listener.getsockname()[1]}")
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        set_kernel_timeouts(self._socket, POLL_SECONDS)
        self._post(_HANDSHAKE)
        self._post({"type": "env_info"})
        self.agents, self._only_heads = _read_env_info(self._await("env_info", deadline))

    def reset(self, seed: int, options: Any, deadline: Deadline) -> AgentResults:
        self._post({"type": "reset"})
        message = self._await("reset", deadline)
        return AgentResults(self._column(message, "obs"), self._infos(message))

    def send(self, actions: Sequence[Any]) -> None:
        pairs = zip(self._only_heads, actions, strict=True)
        self._post({"type": "action", "action": [action if head is None else {head: action} for head, action in pairs]})

    def receive(self, deadline: Deadline) -> AgentResults:
        message = self._await("step", deadline)
        rewards = read_numbers(self._column(message, "reward"), "reward")
        done = read_flags(self._column(message, "done"), "done")
        return AgentResults(self._column(message, "obs"), self._infos(message), rewards, done, [False] * len(done))

    def call(self, method: str, deadline: Deadline) -> list[Any]:
        self._post({"type": "call", "method": method})
        return self._column(self._await("call", deadline), "returns")

    def disconnect(self) -> bool:
        if connected := self._socket is not None:
            self._post({"type": "close"})
            self._socket.close()
        self._socket, self._unsent, self._received = None, b"", bytearray()
        if self.spec.command:  # A dead process may have left a connection in the backlog.
            self.close()
        return connected

    def close(self) -> None:
        if self._listener:
            self._listener.close()
        self._listener = None

    def _post(self, message: dict[str, Any]) -> None:
        """What does not go at once is left to `_await`, which also meets any error again."""
        assert self._socket is not None
        body = dump(message)
        self._unsent += _LENGTH.pack(len(body)) + body
        with contextlib.suppress(OSError):
            self._unsent = self._unsent[self._socket.send(self._unsent, socket.MSG_DONTWAIT) :]

    def _await(self, kind: str, deadline: Deadline) -> dict[str, Any]:
        assert self._socket is not None
        while (body := self._take_message()) is None:
            try:
                if self._unsent:
                    self._unsent = self._unsent[self._socket.send(self._unsent) :]
                elif data := self._socket.recv(_READ_BYTES):
                    self._received += data
                    if (body := self._take_message()) is not None:
                        break
                else:
                    raise Disconnected("it closed its connection")
            except BlockingIOError:
                pass
            except OSError as error:
                raise Disconnected(f"its connection broke ({error.strerror})") from None
            deadline.check(f"it sent no `{kind}`")
        if (message := parse(body)).get("type") != kind:
            raise Fault(f"it sent {shown(message)}, where a message of the type `{kind}` was due")
        return message

    def _take_message(self) -> bytearray | None:
        if len(self._received) < _LENGTH.size:
            return None
        if (size := _LENGTH.unpack_from(self._received)[0]) > self.spec.max_message_bytes:
            start, limit = bytes(self._received[:20]), self.spec.max_message_mib
            raise Fault(
                f"it began a message of {size:,} bytes with {start!r}. The limit is {limit:g} MiB (max_message_mib)"
            )
        if len(self._received) < (end := _LENGTH.size + size):
            return None
        body, self._received = self._received[_LENGTH.size : end], self._received[end:]
        return body

    def _column(self, message: dict[str, Any], key: str) -> list[Any]:
        return _for_each_agent(message, key, len(self.agents))

    def _infos(self, message: dict[str, Any]) -> list[dict[str, Any]]:
        return list(map(read_info, self._column(message, "info"))) if message.get("info") else [{}] * len(self.agents)


def _for_each_agent(message: dict[str, Any], key: str, count: int) -> list[Any]:
    if not isinstance(column := message.get(key), list) or len(column) != count:
        found = shown(column) if key in message else "nothing"
        raise Fault(f"it sent {found} as `{key}`, which must be a list with an entry for each of its {count} agents")
    return column


def _read_env_info(message: dict[str, Any]) -> tuple[list[AgentSpaces], list[str | None]]:
    """The agents and, for each whose action has only one head, that head's name."""
    if not (sizes := read_sizes(message.get("n_agents"))) or (count := sizes[0]) > MAX_AGENTS:
        raise Fault(f"it sent {shown(message.get('n_agents'))} as `n_agents`, which must be from 1 to {MAX_AGENTS:,}")
    # Older plug-ins send one entry for all the agents, and no policy names.
    message = {"agent_policy_names": ["shared_policy"] * count} | message
    for key in ("observation_space", "action_space"):
        if isinstance(message.get(key), dict):
            message[key] = [message[key]] * count
    columns = [
        _for_each_agent(message, key, count) for key in ("observation_space", "action_space", "agent_policy_names")
    ]
    known: dict[str, tuple[AgentSpaces, str | None]] = {}  # Agents are mostly alike, and an image's space is large.
    entries = list(zip(*columns, strict=True))
    for entry in entries:
        if repr(entry) not in known:
            known[repr(entry)] = _read_agent(*entry)
    agents, heads = zip(*(known[repr(entry)] for entry in entries), strict=True)
    return list(agents), list(heads)


def _read_agent(observations: Any, actions: Any, policy: Any) -> tuple[AgentSpaces, str | None]:
    for key, entry in (("observation_space", observations), ("action_space", actions)):
        if not (isinstance(entry, dict) and entry and all(isinstance(part, dict) for part in entry.values())):
            raise Fault(f"it sent {shown(entry)} in `{key}`, which must map names to parts")
    # As pairs, because Gymnasium would sort a dict.
    observation_space = spaces.Dict([(name, _observation_part(name, part)) for name, part in observations.items()])
    heads = [(name, _action_head(name, part)) for name, part in actions.items()]
    only_head, action_space = heads[0] if len(heads) == 1 else (None, spaces.Dict(heads))
    return AgentSpaces(observation_space, action_space, str(policy)), only_head


def _observation_part(name: str, part: dict[str, Any]) -> Space[Any]:
    kind, shape = part.get("space"), read_sizes(part.get("size"))
    if shape and kind == "discrete" and len(shape) == 1:
        return spaces.Discrete(shape[0])
    if not shape or kind != "box" or math.prod(shape) > MAX_ELEMENTS:
        raise Fault(f"it described the observation {name!r} as {shown(part)}, which is no box or discrete part")
    if "2d" in name:
        return spaces.Box(0, 255, shape, np.uint8)
    try:
        return bounded_box(part.get("low", -1), part.get("high", 1), shape, "float32")
    except ValueError as error:
        raise Fault(f"it described the observation {name!r} as {shown(part)}, but {error}") from None


def _action_head(name: str, part: dict[str, Any]) -> Space[Any]:
    kind, sizes = part.get("action_type"), read_sizes(part.get("size"))
    if not sizes or len(sizes) > 1 or kind not in ("discrete", "continuous"):
        raise Fault(f"it described the action {name!r} as {shown(part)}, which is no discrete or continuous head")
    return spaces.Discrete(sizes[0]) if kind == "discrete" else spaces.Box(-1, 1, sizes, np.float32)
