"""Our own protocol, for scripts in engines and mods: the game posts what it sees, and the reply says what to do."""

import base64
import secrets
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from env_service.host.external.declared_spaces import build_space
from env_service.host.external.errors import Fault
from env_service.host.external.json_values import dump, read_batch, read_flags, read_info, read_numbers, row_of
from env_service.host.external.process import Invitation
from env_service.host.external.protocols.base import AgentResults, AgentSpaces, Protocol
from env_service.host.external.protocols.http_lobby import HttpLobby, InstanceRun
from env_service.host.external.protocols.http_server import serve_for, serve_until
from env_service.host.external.spec import GameSpec
from env_service.host.external.waiting import Deadline
from env_service.wire.endpoints import join_address
from env_service.wire.errors import did_you_mean

_KEYS = ("seq", "observation", "reward", "terminated", "truncated", "info", "frame")
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Http(Protocol):
    _lobbies: ClassVar[dict[str, HttpLobby]] = {}
    """By the game's id. They last as long as the worker, which is as long as the session."""

    def __init__(self, spec: GameSpec, *, render: bool) -> None:
        super().__init__(spec, render=render)
        observation_space = build_space(spec.observation_space, "observation_space")
        self.agents = [AgentSpaces(observation_space, build_space(spec.action_space, "action_space"))]
        if spec.id not in self._lobbies:
            self._lobbies[spec.id] = HttpLobby(spec)
        self._lobby = self._lobbies[spec.id]
        self._frame_space = spaces.Box(0, 255, (*spec.frame_shape, 3), np.uint8) if render else None
        self._path = ""
        self._caller: InstanceRun | None = None

    @staticmethod
    def from_text(text: str) -> bytes:
        return base64.b64decode(text)

    def invite(self, seed: int) -> Invitation:
        port, host = self._lobby.server.port, _LOOPBACK.get(self.spec.host, self.spec.host)
        if self.spec.command:  # Nobody else can guess this path.
            self._path = f"/{secrets.token_hex(16)}"
            self._caller = self._lobby.callers[self._path] = InstanceRun(taken=True)
        url = f"http://{join_address(host, port)}{self._path}"
        return Invitation(port, variables={"STEPWIRE_URL": url, "STEPWIRE_TOKEN": self._lobby.token})

    def connect(self, deadline: Deadline) -> None:
        lobby, missing = self._lobby, f"it posted nothing to port {self._lobby.server.port}"
        lobby.last_refusal = ""
        if self._caller is None:
            if came := sum(caller.taken for caller in lobby.callers.values()):
                missing = f"each environment needs an instance (--num-envs), and after the first {came} no other posted"
            serve_for()  # to learn of the callers that have hung up since the last wait
            serve_until(lobby.waiting, lambda: deadline.check(missing, self._hint()))
            self._path = lobby.waiting() or ""
            self._caller = lobby.callers[self._path]
            self._caller.taken = True
        self._await(deadline, missing)

    def reset(self, seed: int, options: Any, deadline: Deadline) -> AgentResults:
        self._reply({"type": "reset", "seed": seed} | ({"options": options} if options else {}))
        observation, info, _ = self._read(deadline)
        return AgentResults([observation], [info])

    def send(self, actions: Sequence[Any]) -> None:
        self._reply({"type": "step", "action": actions[0]})

    def receive(self, deadline: Deadline) -> AgentResults:
        observation, info, message = self._read(deadline)
        terminated, truncated = (read_flags([message.get(key, False)], key) for key in ("terminated", "truncated"))
        return AgentResults(
            [observation], [info], read_numbers([message.get("reward", 0)], "reward"), terminated, truncated
        )

    def disconnect(self) -> bool:
        """A game that someone else started is asked to try again, so that it is there for the next session."""
        caller, self._caller = self._caller, None
        if caller is None:
            return False
        if self._lobby.callers.get(self._path) is caller:
            del self._lobby.callers[self._path]
        if not caller.reply.done():
            caller.reply.set_result(dump({"type": "close"}) if self.spec.command else None)
            serve_for()
        return caller.seq is not None

    def close(self) -> None:
        """The lobby keeps the port."""

    def _reply(self, reply: dict[str, Any]) -> None:
        assert self._caller is not None
        self._caller.reply.set_result(dump(reply | {"render": self._frame_space is not None}))

    def _await(self, deadline: Deadline, missing: str) -> dict[str, Any]:
        caller = self._caller
        assert caller is not None
        serve_until(lambda: caller.message or caller.fault, lambda: deadline.check(missing, self._hint()))
        if caller.fault:
            raise caller.fault
        message, caller.message = caller.message or {}, None
        return message

    def _read(self, deadline: Deadline) -> tuple[Any, dict[str, Any], dict[str, Any]]:
        self._lobby.last_refusal = ""
        message = self._await(deadline, "it posted no observation")
        # A misspelt key would otherwise go unnoticed, and its episodes would never end or never pay.
        for key in message.keys() - _KEYS:
            hint = did_you_mean(key, _KEYS).rstrip("?") or f" The keys are {', '.join(_KEYS)}"
            raise Fault(f"it sent the unknown key {key[:80]!r}.{hint}")
        if "observation" not in message:
            raise Fault("it sent no `observation`")
        info = read_info(message.get("info"))
        if "executed_action" in info:
            batch = read_batch(
                self.agents[0].action_space, [info["executed_action"]], self.from_text, "executed_action"
            )
            info["executed_action"] = row_of(batch, 0)
        self.frame = None
        if self._frame_space and message.get("frame") is not None:
            self.frame = read_batch(self._frame_space, [message["frame"]], self.from_text, "image in `frame`")[0]
        return message["observation"], info, message

    def _hint(self) -> str:
        if self._caller and self._caller.repeats:
            return f". It repeated the `seq` {self._caller.seq:.0f}, which asks for the same reply again"
        return f". A request was refused: {self._lobby.last_refusal}" if self._lobby.last_refusal else ""
