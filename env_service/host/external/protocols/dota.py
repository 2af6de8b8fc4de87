"""The protocol of the Dota 2 bot of niksaz/dota2-expert-demo. The game runs in real time, and Lane's spaces fit it."""

import asyncio
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from aiohttp import web

from env_service.games.lane.rules import Lane
from env_service.host.external.errors import Fault
from env_service.host.external.json_values import parse, read_flags, read_numbers, shown
from env_service.host.external.process import GameProcess, Invitation
from env_service.host.external.protocols.base import AgentResults, AgentSpaces, Protocol
from env_service.host.external.protocols.http_server import (
    HttpServer,
    event_loop,
    read_body,
    refusal,
    serve_for,
    serve_until,
    wake,
)
from env_service.host.external.spec import GameSpec
from env_service.host.external.waiting import POLL_SECONDS, Deadline

_PARTS = {"action_info": 1, "hero_info": 11, "enemy_info": 6}
_ACTIONS = 11


class _Stretch(NamedTuple):
    """A time in which the bot carried out one action."""

    action: int
    observation: list[Any]
    reward: float
    done: bool


class Dota(Protocol):
    """The bot has one request under way at a time, and never retries. No reply to it may be empty: that silences it."""

    def __init__(self, spec: GameSpec, *, render: bool) -> None:
        super().__init__(spec, render=render)
        lane = Lane()
        self.agents = [AgentSpaces(lane.observation_spaces["hero"], lane.action_spaces["hero"])]
        self.can_reset = bool(spec.reset_command or not spec.command)
        self._server = None if spec.command else HttpServer(spec, self._handle)
        self._reply: asyncio.Future[web.Response] | None = None
        self._unread: deque[_Stretch] = deque()
        self._last: _Stretch | None = None
        self._fault: Fault | None = None

    def invite(self, seed: int) -> Invitation:
        self._server = self._server or HttpServer(self.spec, self._handle)
        return Invitation(self._server.port)

    def connect(self, deadline: Deadline) -> None:
        """The bot says nothing before its first observation."""

    def reset(self, seed: int, options: Any, deadline: Deadline) -> AgentResults:
        is_new = bool(self.spec.command) and self._last is None
        if self.spec.reset_command and not is_new:
            serve_for()
            if self._latest and self._latest.done:
                self._dismiss()
            # In mid-game its request stays held meanwhile, so that the old game cannot send another.
            stale, self._reply = self._reply, None
            self._unread.clear()
            try:
                self._run_reset_command(seed, deadline)
            finally:
                if stale and not stale.done():
                    stale.set_result(refusal(404, "the game has been reset"))
            self._last = None
        # With no way to reset a game that is not over, the episode begins where the bot is.
        while self._latest is None or self._latest.done:
            self._dismiss()
            self._await(deadline)
        self._last = self._latest
        self._unread.clear()
        return AgentResults([self._last.observation], [{}])

    def send(self, actions: Sequence[Any]) -> None:
        if not self._unread:  # Otherwise the agent has yet to see all that the bot's request told of.
            self._answer(web.json_response({"fsm_state": 1, "action": actions[0]}))

    def receive(self, deadline: Deadline) -> AgentResults:
        self._await(deadline)
        self._last = last = self._unread.popleft()
        return AgentResults([last.observation], [{"executed_action": last.action}], [last.reward], [last.done], [False])

    def disconnect(self) -> bool:
        self._dismiss()
        self._fault = None
        if self.spec.command:
            self.close()
        return False

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._server = None

    @property
    def _latest(self) -> _Stretch | None:
        return self._unread[-1] if self._unread else self._last

    def _answer(self, response: web.Response) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_result(response)
        self._reply = None

    def _dismiss(self) -> None:
        self._unread.clear()
        self._last = None
        if self._reply:
            self._answer(refusal(404, "the episode is over"))
            serve_for()

    def _await(self, deadline: Deadline) -> None:
        assert self._server is not None
        missing = f"it posted no observation to port {self._server.port}"
        serve_until(lambda: self._unread or self._fault, lambda: deadline.check(missing))
        if self._fault:
            raise self._fault

    def _run_reset_command(self, seed: int, deadline: Deadline) -> None:
        assert self._server is not None
        process = GameProcess(self.spec, self.spec.reset_command, Invitation(self._server.port), seed)
        try:
            while process.status() is None:
                serve_for(POLL_SECONDS / 5)
                deadline.check("its reset_command did not finish")
            if process.status():
                raise Fault(f"its reset_command {process.ending()}")
        except Fault as fault:
            process.kill()
            raise type(fault)(f"{fault}{process.quoted_output()}") from None

    async def _handle(self, request: web.Request) -> web.Response:
        if (request.method, request.path) != ("POST", "/observation") or "Origin" in request.headers:
            return refusal(404, "only the bot's POST /observation is served")
        try:
            stretches = _read_request(parse(await read_body(request, self.spec)))
        except Fault as fault:
            self._fault = fault
            wake()
            return refusal(400, fault)
        if self._reply is not None:
            self._fault = Fault("it posted again before its last request was answered: did it restart?")
        self._answer(refusal(404, "a later request has come"))
        self._unread = deque(stretches)
        self._reply = event_loop().create_future()
        wake()
        return await self._reply


def _read_request(message: dict[str, Any]) -> list[_Stretch]:
    """Pairs with the same action are joined, so that each step's `executed_action` is true of all of it."""
    pairs = message.get("content")
    if message.get("type") != "observation" or not isinstance(pairs, list) or not pairs:
        raise Fault(f"it sent {shown(message)}, where an `observation` with some `content` was due")
    stretches: list[_Stretch] = []
    for stretch in map(_read_pair, pairs):
        if stretches and stretches[-1].action == stretch.action:
            stretch = stretch._replace(reward=stretches.pop().reward + stretch.reward)
        stretches.append(stretch)
        if stretch.done:
            break
    return stretches


def _read_pair(pair: Any) -> _Stretch:
    match pair:
        case [action, {"observation": dict(parts), "reward": reward, "done": done}] if action in range(_ACTIONS):
            values: list[Any] = []
            for name, size in _PARTS.items():
                part = parts.get(name)
                if len(numbers := part if isinstance(part, list) else [part]) != size:
                    raise Fault(f"it sent {shown(part)} as `{name}`, which has {size} numbers")
                values += numbers
            return _Stretch(int(action), values, read_numbers([reward], "reward")[0], read_flags([done], "done")[0])
    raise Fault(f"it sent {shown(pair)}, where an action from 0 to 10 and an observation, reward and done were due")
