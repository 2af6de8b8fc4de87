"""Decides when a shared world takes a turn, and what each seat is told."""

import time
from collections.abc import Mapping

import numpy as np

from env_service.host.failures import refusal
from env_service.host.world.joint_env import JointEnv, Refused, SeatStep
from env_service.host.world.seat import WorldSeat
from env_service.host.world.shares import split
from env_service.wire.errors import EpisodeLost, InputError, PlayerMissing
from env_service.wire.resets import NOT_STARTED, ResetNeeded
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.world_pb2 import WorldRules


class Turns:
    def __init__(self, env: JointEnv, rules: WorldRules) -> None:
        self.env = env
        self.seats = env.seats
        self.number = 0
        self.responses: list[tuple[int, bytes]] = []
        """Responses that are ready, each with its stream."""
        self.steps = self.episodes = 0
        self._rules = rules
        self._waiting_since: float | None = None

    def advance(self) -> None:
        """Answer what can be answered alone, then take the turn if it is complete or has waited long enough."""
        for seat in self.seats.values():
            if seat.request is not None:
                self._consider(seat, seat.request)
        if not any(seat.request is not None for seat in self.seats.values()):
            self._waiting_since = None
            return

        resetting = self.env.over.any()
        needed = [seat for seat in self.seats.values() if resetting or self.env.must_act(seat.name)]
        missing = [seat for seat in needed if not seat.wants("reset" if resetting else "step")]
        awaited = [seat for seat in missing if not (seat.deserted and self._rules.play_defaults)]
        # A deserted seat may still be taken between two episodes, but no action will come from it.
        hopeless = not resetting and any(seat.deserted for seat in awaited)
        if awaited and not hopeless and not self.out_of_time():
            return
        self._waiting_since = None
        if missing and not self._rules.play_defaults:
            self._give_up(missing)
        else:
            self.play({seat.name: seat.request for seat in needed if seat not in missing and seat.request is not None})

    def out_of_time(self) -> bool:
        """Starts the clock, if it is not running."""
        self._waiting_since = self._waiting_since or time.monotonic()
        return time.monotonic() - self._waiting_since > self._rules.turn_timeout_seconds

    def restart_clock(self) -> None:
        self._waiting_since = None

    def play(self, requests: Mapping[str, pb.SessionRequest]) -> list[int]:
        """Take a turn with these seats' requests, and return the checksums."""
        try:
            resetting = bool(requests) and all(request.HasField("reset") for request in requests.values())
            response, answers = self._reset(requests) if resetting else self._step(requests)
        except Exception as error:  # the game's own, or a result of it that breaks PettingZoo's rules
            # Nobody can know what state the game is in now.
            self._end_episode()
            for name in requests:
                self.answer(self.seats[name], error.response if isinstance(error, Refused) else refusal(error))
            return []
        self.number += 1
        for answer in answers.values():
            answer.turn.number = self.number
            answer.turn.absent.extend(name for name in self.seats if name not in requests)
            answer.turn.checksums.extend(response.progress.checksums)
        for mark in response.progress.marks:
            for answer, share in zip(answers.values(), split(mark.state, len(answers)), strict=False):
                answer.turn.shares.add(slot=mark.slot, share=share, before_request=mark.before_request)
        for name, answer in answers.items():
            self.answer(self.seats[name], answer)
        return response.progress.checksums[:]

    def answer(self, seat: WorldSeat, response: pb.SessionResponse) -> None:
        if seat.request is not None:
            if seat.warned < len(self.env.warnings) and not response.HasField("error"):
                response.warnings.extend(self.env.warnings[seat.warned :])
                seat.warned = len(self.env.warnings)
            seat.answered, seat.request = (seat.request.sequence, response.SerializeToString()), None
            if seat.session is not None:
                self.responses.append((seat.session, seat.answered[1]))

    def _consider(self, seat: WorldSeat, request: pb.SessionRequest) -> None:
        over = self.env.over
        if not request.HasField("reset"):
            if seat.lost:
                self.answer(
                    seat, refusal(EpisodeLost(f"The episode is lost: {seat.lost}. Call reset() to start another."))
                )
            elif request.HasField("render"):
                self.answer(seat, self.env.session.respond(request))
            elif seat.cut_short:
                seat.cut_short = False
                self.answer(seat, self.env.lost_response(seat.last_observation))
            elif not seat.playing or over.any():
                self.answer(seat, refusal(ResetNeeded(NOT_STARTED)))
            return

        mask = np.array(request.reset.mask[:] or [True] * len(over))
        if mask.all():
            if seat.playing and not over.all():
                self._end_episode()
            seat.playing, seat.cut_short, seat.lost = False, False, None
        elif seat.playing and not np.array_equal(mask, over):
            self.answer(
                seat, refusal(InputError("In a shared batch, a reset_mask is that of the ended worlds, or all true."))
            )
            return
        elif not seat.playing:
            self.answer(seat, refusal(EpisodeLost("The other worlds' episodes have ended too. Reset them all.")))
            return
        if not self.env.over.any() and self.env.must_act(seat.name):
            self.answer(seat, self._begin(seat))  # it joins an episode that went on without it

    def _end_episode(self) -> None:
        self.env.stop()
        for seat in self.seats.values():
            seat.cut_short, seat.playing = seat.cut_short or seat.playing, False

    def _give_up(self, missing: list[WorldSeat]) -> None:
        timeout = self._rules.turn_timeout_seconds
        causes = [f"{s.name} has left" if s.deserted else f"{s.name} did not act within {timeout:g} s" for s in missing]
        response = refusal(PlayerMissing(f"The world cannot go on: {'; '.join(causes)}."))
        response.error.seat_never_taken = any(seat.ticket is None and not seat.deserted for seat in missing)
        for seat in self.seats.values():
            self.answer(seat, response)

    def _begin(self, seat: WorldSeat) -> pb.SessionResponse:
        seat.playing, seat.last_observation = True, self.env.observations[seat.name]
        seat.missed_steps = seat.missed_reward = 0
        return self.env.reset_response(seat.name)

    def _reset(
        self, requests: Mapping[str, pb.SessionRequest]
    ) -> tuple[pb.SessionResponse, dict[str, pb.SessionResponse]]:
        joint = self.env.joint_reset(requests)
        response = self.env.ask(joint)
        self.env.see(response.reset.observation, response.reset.info)
        for seat in self.seats.values():
            if seat.name not in requests:
                seat.cut_short, seat.playing = seat.cut_short or seat.playing, False
        return response, {name: self._begin(self.seats[name]) for name in requests if self.env.must_act(name)}

    def _step(
        self, requests: Mapping[str, pb.SessionRequest]
    ) -> tuple[pb.SessionResponse, dict[str, pb.SessionResponse]]:
        env, answers = self.env, {}
        actions = env.joint_actions(requests)
        executed = {name: action for name, action in actions.items() if env.must_act(name)}
        response = env.ask(env.joint_step(actions))
        outcomes = env.outcomes(response.step)
        self.steps, self.episodes = self.steps + env.count, self.episodes + int(env.over.sum())
        for name, seat in self.seats.items():
            if name not in executed:
                if seat.wants("reset") and env.must_act(name):
                    answers[name] = self._begin(seat)  # its agent has just entered the game
            elif name in requests:
                outcomes[name].info |= self._news(seat, executed, requests)
                answers[name] = self._deliver(seat, outcomes[name])
            elif seat.playing:
                seat.missed_steps, seat.missed_reward = (
                    seat.missed_steps + 1,
                    seat.missed_reward + outcomes[name].reward,
                )
                if np.any(outcomes[name].terminated) or np.any(outcomes[name].truncated):
                    seat.cut_short, seat.playing = True, False
        return response, answers

    def _news(self, seat: WorldSeat, executed: dict[str, object], requests: Mapping[str, object]) -> dict[str, object]:
        news: dict[str, object] = {}
        if self._rules.share_actions:
            news["actions"] = {name: action for name, action in executed.items() if name != seat.name}
        if defaulted := [name for name in executed if name not in requests]:
            news["defaulted"] = defaulted
        if seat.missed_steps:
            news["missed_steps"] = seat.missed_steps
        return news

    def _deliver(self, seat: WorldSeat, outcome: SeatStep) -> pb.SessionResponse:
        if seat.missed_steps:
            outcome.reward = outcome.reward + seat.missed_reward
        seat.missed_steps = seat.missed_reward = 0
        seat.playing, seat.last_observation = not outcome.ends, outcome.observation
        return self.env.step_response(outcome)
