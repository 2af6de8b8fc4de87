"""The requests of our own HTTP protocol: who sent each, whether it is new, and holding it until it has a reply."""

import asyncio
import hmac
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import web

from env_service.host.external.errors import Fault
from env_service.host.external.json_values import parse, shown
from env_service.host.external.protocols.http_server import HttpServer, event_loop, read_body, refusal, wake
from env_service.host.external.spec import GameSpec
from env_service.wire.access import read_token

MAX_WAITING = 256
"""Instances that have called, and that no environment has taken yet."""

_CORS = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "authorization, content-type"}
_CORS["Access-Control-Max-Age"] = "7200"


@dataclass
class InstanceRun:
    """One run of one instance."""

    taken: bool = False
    seq: float | None = None
    """Of its latest message."""
    message: dict[str, Any] | None = None
    """That message, until it is read."""
    reply: "asyncio.Future[bytes | None]" = field(default_factory=lambda: event_loop().create_future())
    """To that message. None asks it to try again later."""
    fault: Fault | None = None
    repeats: int = 0
    held: int = 0
    """Its requests that wait for the reply."""


class HttpLobby:
    """A session's listener for one game. Its instances share the port, and each posts to a path of its own."""

    def __init__(self, spec: GameSpec) -> None:
        self.token = read_token(Path(spec.token_file)) if spec.token_file else ""
        self.callers: dict[str, InstanceRun] = {}
        self.last_refusal = ""
        self._spec = spec
        self.server = HttpServer(spec, self._handle)

    def waiting(self) -> str | None:
        return next((name for name, caller in self.callers.items() if not caller.taken), None)

    async def _handle(self, request: web.Request) -> web.Response:
        # A page in a browser may post to loopback too. Only a token tells a game from any other page.
        if "Origin" not in request.headers:
            return await self._authorise(request)
        if not self.token:
            return self._refuse(403, "a request from a browser needs a token: give the game a token_file")
        response = web.Response() if request.method == "OPTIONS" else await self._authorise(request)
        response.headers.update(_CORS)
        return response

    async def _authorise(self, request: web.Request) -> web.Response:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if self.token and not hmac.compare_digest(given, f"Bearer {self.token}".encode()):
            return self._refuse(401, "the header `Authorization: Bearer TOKEN` is missing or wrong")
        if request.method != "POST":
            return self._refuse(405, "the method must be POST")
        if self._spec.command and request.path not in self.callers:
            return self._refuse(410, "the server did not start this instance: post to $STEPWIRE_URL as it is")
        try:
            return await self._answer(request.path, parse(await read_body(request, self._spec)))
        except Fault as fault:
            if caller := self.callers.get(request.path):
                caller.fault = caller.fault or fault
                wake()
            return self._refuse(400, str(fault))

    async def _answer(self, name: str, message: dict[str, Any]) -> web.Response:
        seq: Any = message.get("seq")
        if type(seq) not in (int, float) or seq < 0 or seq % 1:
            raise Fault(f"it sent {shown(seq)} as `seq`, which must count its messages from 0")
        caller = self.callers.get(name)
        if caller and caller.seq and seq == 0 and not self._spec.command:
            caller.fault, caller = Fault("it started again"), None
        if caller is None:
            if self._spec.command or sum(not each.taken for each in self.callers.values()) >= MAX_WAITING:
                return refusal(503, "no environment waits for this instance")
            caller = self.callers[name] = InstanceRun()

        if seq == caller.seq:
            caller.repeats += 1
        elif caller.seq is None:
            caller.seq, caller.message = seq, message
        elif seq == caller.seq + 1 and caller.reply.done():
            caller.seq, caller.message, caller.reply, caller.repeats = seq, message, event_loop().create_future(), 0
        elif 0 < seq < caller.seq:
            return refusal(409, "a later message has already come")
        else:
            raise Fault(f"it sent the `seq` {seq:.0f} after {caller.seq:.0f}. Add 1 to it for each reply")
        wake()
        return await self._hold(name, caller)

    async def _hold(self, name: str, caller: InstanceRun) -> web.Response:
        caller.held += 1
        try:
            reply = await asyncio.shield(caller.reply)
        finally:
            caller.held -= 1
            if not (caller.held or caller.taken) and self.callers.get(name) is caller:
                del self.callers[name]
        return (
            web.Response(body=reply, content_type="application/json") if reply else refusal(503, "its session is over")
        )

    def _refuse(self, status: int, reason: str) -> web.Response:
        self.last_refusal = reason
        return refusal(status, reason)
