"""One seat of a shared world, and the rules that the seats play by."""

import math
from dataclasses import dataclass, field
from typing import Any

from gymnasium import Space

from env_service.wire.actions import check_action
from env_service.wire.batches import zero_of
from env_service.wire.errors import InputError
from env_service.wire.spaces import as_received
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.world_pb2 import SeatHistory, WorldRules
from env_service.wire.values import decode_dict

MAX_TURN_SECONDS = 3600.0

_DEFAULT_RULES = WorldRules(share_actions=False, turn_timeout_seconds=30.0, play_defaults=False)


@dataclass
class WorldSeat:
    name: str
    action_space: Space[Any]
    default_action: Any
    ticket: str | None = None
    session: int | None = None
    """The stream that holds it."""
    held_until: float = math.inf
    """When the ticket expires, if there is no stream."""
    deserted: bool = False
    """Nobody is expected here, so no turn waits for it."""
    request: pb.SessionRequest | None = None
    """What waits for the next turn."""
    answered: tuple[int, bytes] = (0, b"")
    """The last request's sequence number and its answer, in case that did not arrive."""
    playing: bool = False
    """Its player has seen the start of the episode, and not the end."""
    cut_short: bool = False
    """Its player's episode is over, and the player has not been told."""
    lost: str | None = None
    """The same, because the world could not be rebuilt, and why."""
    last_observation: Any = None
    missed_steps: int = 0
    missed_reward: Any = 0
    warned: int = 0
    """How many of the game's warnings its player has had."""
    history: SeatHistory = field(default_factory=SeatHistory)

    def wants(self, kind: str) -> bool:
        return self.request is not None and self.request.HasField(kind)

    def vacate(self) -> None:
        self.ticket = self.session = self.request = self.lost = None
        self.playing = self.cut_short = False
        self.warned = 0
        self.held_until, self.deserted, self.answered = math.inf, True, (0, b"")


def complete_rules(asked: WorldRules) -> WorldRules:
    rules = WorldRules()
    rules.CopyFrom(_DEFAULT_RULES)
    rules.MergeFrom(asked)
    if not 0 < rules.turn_timeout_seconds <= MAX_TURN_SECONDS:
        raise InputError(f"turn_timeout must be above 0 and at most {MAX_TURN_SECONDS:g} seconds.")
    return rules


def make_seats(game: Any, rules: WorldRules) -> dict[str, WorldSeat]:
    names = getattr(game, "possible_agents", ())
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError("Only a game whose possible_agents are a list of names can be shared.")
    defaults = decode_dict(rules.default_actions, name="The default actions")
    if unknown := [name for name in defaults if name not in names]:
        raise InputError(f"default_actions names {unknown[0]!r}, but the seats are {', '.join(names)}.")
    seats = {}
    for name in names:
        space = as_received(game.action_space(name))
        seats[name] = WorldSeat(name, space, defaults[name] if name in defaults else zero_of(space))
        if name in defaults:
            check_action(space, defaults[name], name=f"The default action of {name}")
    return seats
