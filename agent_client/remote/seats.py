"""One seat of a shared world, as an ordinary Gymnasium environment."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, SupportsFloat

import numpy as np
from numpy.typing import NDArray

from agent_client.errors import EpisodeLost, InputError
from agent_client.remote import requests
from agent_client.remote.connection import Connection
from agent_client.remote.env import RemoteEnv
from agent_client.remote.replicas import Replicas
from agent_client.remote.seat_dialer import SeatDialer
from agent_client.remote.seat_session import SeatSession
from agent_client.remote.vector import RemoteBatchedEnv, RemoteVectorEnv, Step
from env_service.wire.lost import lost_step
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.world_pb2 import SeatRequest, WorldRules
from env_service.wire.values import encode_value


def join(
    env_id: str,
    *,
    world: str,
    seat: str,
    server: str | Sequence[str] | None = None,
    share_actions: bool | None = None,
    turn_timeout: float | None = None,
    play_defaults: bool | None = None,
    default_actions: Mapping[str, Any] | None = None,
    ticket: str | None = None,
    connection: Connection | None = None,
    **env_kwargs: Any,
) -> RemoteEnv:
    """Take one seat of a PettingZoo parallel game. The first to name a world makes it.

    `reset` and `step` return when every seat that must act has called them. A rule that is left out is the world's own,
    or the default for a new world. A rule that is given, and `env_kwargs`, must agree with the world's.

    Args:
        env_id: A parallel game that the server offers.
        world: A name that the players have agreed on.
        seat: One of the game's possible agents.
        server: "host:port", or a list of replicas. Players who give the same ones find the same world.
        share_actions: Put the others' executed actions in `info["actions"]`. False by default.
        turn_timeout: Seconds that a turn waits for a seat, and that a dead player's seat is held. 30 by default.
        play_defaults: After that wait, play default actions and list their seats in `info["defaulted"]`.
            Otherwise, and by default, those who wait get PlayerMissing.
        default_actions: By seat. For the others, the action that is nearest to zero.
        ticket: A secret. A restarted program that gives the same one takes its seat back while that is held.
        connection: Credentials, deadlines and recovery.
        **env_kwargs: For the game.
    """
    open_request = requests.open_request(env_id, pb.FORM_PARALLEL, (), env_kwargs)
    rules = _rules(share_actions, turn_timeout, play_defaults, default_actions)
    return _Seat(_sit(open_request, world, seat, ticket, rules, server, connection), _no_remake)


def join_vec(
    env_id: str,
    num_worlds: int = 1,
    *,
    world: str,
    seat: str,
    server: str | Sequence[str] | None = None,
    share_actions: bool | None = None,
    turn_timeout: float | None = None,
    play_defaults: bool | None = None,
    default_actions: Mapping[str, Any] | None = None,
    ticket: str | None = None,
    connection: Connection | None = None,
    **env_kwargs: Any,
) -> RemoteVectorEnv:
    """Take the same seat in each of a batch of worlds, as a vector environment without autoreset. See `join`.

    An episode ends for every seat when its world does. All then reset it, with `options={"reset_mask": ended}`.
    """
    open_request = requests.open_request(env_id, pb.FORM_PARALLEL_VECTOR, (), env_kwargs, num_worlds)
    rules = _rules(share_actions, turn_timeout, play_defaults, default_actions)
    return _Seats([_sit(open_request, world, seat, ticket, rules, server, connection)], _no_remake)


class _Seat(RemoteEnv):
    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        try:
            return super().step(action)
        except EpisodeLost:
            self.stats.lost_episodes += 1
            raise

    def _look_up(self, name: str) -> NoReturn:
        """Asking would start a recovery if the server were gone, and that waits for the other seats."""
        raise AttributeError(f"A seat has no attribute {name!r}, and cannot reach those of its world.")


class _Seats(RemoteBatchedEnv):
    def step_wait(self) -> Step:
        try:
            return super().step_wait()
        except EpisodeLost:
            self.stats.lost_episodes += self.num_envs
            self._ended[:] = True
            self._counter.lose()
            return lost_step(self._observations.last(), self.num_envs)

    def _reset_requests(self, seed: Any, options: Any, mask: NDArray[np.bool_]) -> list[pb.SessionRequest]:
        seeds = requests.spread_seed(seed, self.num_envs)
        return [requests.reset(seeds, requests.without_mask(options) or None, mask.tolist())]


def _rules(
    share: bool | None, timeout: float | None, play: bool | None, defaults: Mapping[str, Any] | None
) -> WorldRules:
    flags: dict[str, Any] = {"share_actions": share, "play_defaults": play}  # The stubs do not say that None will do.
    rules = WorldRules(turn_timeout_seconds=timeout, **flags)
    if defaults is not None:
        encode_value(dict(sorted(defaults.items())), rules.default_actions, name="default_actions")
    return rules


def _sit(
    open_request: pb.OpenRequest,
    world: str,
    seat: str,
    ticket: str | None,
    rules: WorldRules,
    server: str | Sequence[str] | None,
    connection: Connection | None,
) -> SeatSession:
    if not (isinstance(world, str) and isinstance(seat, str)):
        raise InputError(f"A world and a seat are named by text, not {world!r} and {seat!r}.")
    open_request.seat.CopyFrom(SeatRequest(world=world, seat=seat, ticket=ticket or secrets.token_hex(16), rules=rules))
    return SeatSession(SeatDialer(open_request, Replicas(server, open_request.env_id), connection or Connection()))


def _no_remake(**_: Any) -> NoReturn:
    raise InputError("A seat's spec cannot make another. Call agent_client.join.")
