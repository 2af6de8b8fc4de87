"""A shared world: who holds its seats, and its rebuilding after the loss of a server."""

import hmac
import math
import time
from collections.abc import Callable
from typing import Any

from env_service.host.catalog import Catalog
from env_service.host.failures import refusal
from env_service.host.world.joint_env import JointEnv, Refused
from env_service.host.world.rebuild import plan_replay
from env_service.host.world.seat import WorldSeat, complete_rules
from env_service.host.world.turns import Turns
from env_service.wire.errors import EpisodeLost, InputError, StepwireError, did_you_mean
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.value_pb2 import Value
from env_service.wire.values import decode_dict, parse, same_value


class World:
    def __init__(self, catalog: Catalog, open_request: pb.OpenRequest, busy: Callable[[], None]) -> None:
        if open_request.form not in (pb.FORM_PARALLEL, pb.FORM_PARALLEL_VECTOR):
            raise InputError("Only a parallel game can be shared.")
        self._catalog = catalog
        self._rules = complete_rules(open_request.seat.rules)
        self._identity = self._identify(open_request)
        self.env = JointEnv(catalog, open_request, self._rules, busy)
        self.turns = Turns(self.env, self._rules)

    def sit(self, session: int, open_request: pb.OpenRequest) -> WorldSeat:
        asked = open_request.seat
        self._check_agreement(open_request)
        self._expire_tickets()
        seat = self.env.seats.get(asked.seat)
        if seat is None:
            names = list(self.env.seats)
            raise InputError(f"The game has no seat {asked.seat!r}.{did_you_mean(asked.seat, names)} It has {names}.")
        if seat.ticket is None:
            seat.history.CopyFrom(asked.history)
            if asked.history.turns and self.turns.number:
                seat.lost = "the world went on without this seat"
        elif not hmac.compare_digest(seat.ticket.encode(), asked.ticket.encode()):
            raise InputError(f"The seat {seat.name} of world {asked.world!r} is taken.")
        elif not (asked.history.turns or asked.history.unanswered):
            seat.vacate()  # a new program with the old ticket: it knows nothing of the episode, and joins it anew
        seat.ticket, seat.session, seat.held_until, seat.deserted = asked.ticket, session, math.inf, False
        seat.request = None  # if there was one, it comes again
        self.turns.responses.append((session, self._welcome(seat).SerializeToString()))
        return seat

    def stand_up(self, seat: WorldSeat, session: int) -> None:
        if seat.session == session:
            seat.session, seat.held_until = None, time.monotonic() + self._rules.turn_timeout_seconds

    def submit(self, seat: WorldSeat, session: int, payload: bytes) -> None:
        try:
            response = self._take(seat, session, parse(pb.SessionRequest, payload))
        except StepwireError as error:
            response = refusal(error).SerializeToString()
        if response is not None:
            self.turns.responses.append((session, response))

    def advance(self) -> None:
        self._expire_tickets()
        seats = self.env.seats.values()
        if not self.turns.number and any(seat.history.turns for seat in seats):
            # A seat's own request comes just after it has sat down, and may be one that the last turn answers.
            ready = all(
                seat.ticket is not None and (seat.request is not None or not seat.history.unanswered) for seat in seats
            )
            if not ready and not self.turns.out_of_time():
                return
            self._rebuild()
        self.turns.advance()

    def _take(self, seat: WorldSeat, session: int, request: pb.SessionRequest) -> bytes | None:
        """Return the response, or None if it must wait for a turn."""
        if seat.session != session:
            raise InputError(f"This connection no longer holds the seat {seat.name}.")
        if request.HasField("vacate"):
            seat.vacate()
            return pb.SessionResponse(vacate=pb.VacateResponse()).SerializeToString()
        if request.HasField("render"):
            seat.request = request  # not before the world is rebuilt
            return None
        if request.WhichOneof("request") not in ("reset", "step"):
            raise InputError("A seat can only reset, step, render and vacate.")
        if request.sequence and request.sequence == seat.answered[0]:
            return seat.answered[1]
        self.env.check(seat, request)
        seat.request = request
        return None

    def _rebuild(self) -> None:
        env, turns = self.env, self.turns
        returning = [seat for seat in env.seats.values() if seat.history.turns]
        try:
            replay = plan_replay(env)
            restored = env.ask(pb.SessionRequest(restore=replay.restore)).restore
            checksums, turns.number = restored.checksums[:], replay.turn
            if turns.number:
                env.see(restored.observation, Value())
            for seat in returning:
                seat.playing = env.must_act(seat.name) and not env.over.all()
                seat.last_observation = env.observations.get(seat.name)
                if (
                    seat.history.turns[-1].turn.number < replay.turn + bool(replay.half_answered)
                    and seat.name not in replay.half_answered
                ):
                    seat.playing, seat.lost = False, "the world went on without this seat, and then lost its server"
            if replay.half_answered:
                checksums = self._finish_turn(replay.half_answered)
            if restored.failures or checksums != replay.checksums:
                raise EpisodeLost("its replay gave other results")
            for seat in env.seats.values():
                if seat.request and 0 < seat.request.sequence == seat.answered[0] and seat.session is not None:
                    seat.request = None
                    turns.responses.append((seat.session, seat.answered[1]))
        except (StepwireError, Refused) as error:
            env.stop()
            # Later histories must not be mixed up with the turns that were lost.
            turns.number = max(seat.history.turns[-1].turn.number for seat in returning) + 1
            for seat in returning:
                seat.playing, seat.lost, seat.answered = False, str(error), (0, b"")
        for seat in returning:
            seat.history.Clear()
        turns.restart_clock()

    def _finish_turn(self, requests: dict[str, pb.SessionRequest]) -> list[int]:
        """Play the turn that only some seats got the answer to. The answers are held back until it proves right."""
        seats, sent = self.env.seats, len(self.turns.responses)
        pending = {name: seat.request for name, seat in seats.items()}
        for name, seat in seats.items():
            seat.request = requests.get(name)
        checksums = self.turns.play(requests)
        del self.turns.responses[sent:]
        for name, seat in seats.items():
            seat.request = pending[name]
        return checksums

    def _expire_tickets(self) -> None:
        for seat in self.env.seats.values():
            if time.monotonic() > seat.held_until:
                seat.vacate()

    def _welcome(self, seat: WorldSeat) -> pb.SessionResponse:
        out = pb.SessionResponse(open=self.env.opened)
        agent = next(agent for agent in self.env.opened.possible_agents if agent.name.text == seat.name)
        out.open.observation_space.CopyFrom(agent.observation_space)
        out.open.action_space.CopyFrom(agent.action_space)
        out.open.rules.CopyFrom(self._rules)
        out.open.autoreset = pb.AUTORESET_DISABLED if self.env.batched else pb.AUTORESET_UNSPECIFIED
        return out

    def _identify(self, open_request: pb.OpenRequest) -> dict[str, Any]:
        return {
            "game": self._catalog.find(open_request).id,
            "size": f"a batch of {open_request.num_envs or 1}"
            if open_request.form == pb.FORM_PARALLEL_VECTOR
            else "one world",
            "arguments": dict(sorted(decode_dict(open_request.arguments, name="The arguments").items())),
        }

    def _check_agreement(self, open_request: pb.OpenRequest) -> None:
        pairs = [(key, self._identity[key], theirs) for key, theirs in self._identify(open_request).items()]
        pairs += [
            (rule.name, getattr(self._rules, rule.name), theirs)
            for rule, theirs in open_request.seat.rules.ListFields()
        ]
        for key, ours, theirs in pairs:
            if not (ours == theirs if isinstance(ours, Value) else same_value(ours, theirs)):
                made = "other default_actions" if key == "default_actions" else f"{key}: {ours}, not {theirs}"
                raise InputError(f"The world {open_request.seat.world!r} was made with {made}.")
