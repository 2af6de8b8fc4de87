"""Which script plays which game."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any, TypeAlias

from agent_client.demos import scripted
from agent_client.demos.game import Game
from agent_client.errors import InputError

Policy: TypeAlias = Callable[[Any], Any]
"""One observation to one action."""

Demonstrator: TypeAlias = Callable[[Game], Policy]
"""Called afresh for each episode, so the policy that it returns may remember things."""

_DEMONSTRATORS: dict[str, Demonstrator] = {}


def demonstrator(*env_ids: str) -> Callable[[Demonstrator], Demonstrator]:
    """Register the decorated function as the script for these environments."""

    def register(factory: Demonstrator) -> Demonstrator:
        _DEMONSTRATORS.update(dict.fromkeys(env_ids, factory))
        return factory

    return register


def scripted_ids() -> list[str]:
    """The environments that have a script."""
    for module in pkgutil.iter_modules(scripted.__path__):
        importlib.import_module(f"{scripted.__name__}.{module.name}")
    return sorted(_DEMONSTRATORS)


def scripted_policy(game: Game) -> Policy:
    """Return the game's scripted demonstrator, ready for one episode."""
    known = scripted_ids()
    if game.id not in known:
        raise InputError(
            f"{game.id or 'This environment'} has no scripted demonstrator. These have one: {', '.join(known)}. "
            "For others, record with --policy human or --policy RUN_DIR."
        )
    return _DEMONSTRATORS[game.id](game)


def expect_vector(game: Game, size: int) -> None:
    """Refuse observations that a wrapper has reshaped, which a script would misread."""
    if game.observation_space.shape != (size,):
        raise InputError(
            f"The script for {game.id} reads {size} numbers, but observations are {game.observation_space}. "
            "Record without the wrappers that change them."
        )


def expect_seat(game: Game, seats: tuple[str, ...]) -> int:
    """The place of the game's seat among `seats`."""
    if game.seat not in seats:
        raise InputError(f"The script for {game.id} needs a seat, one of {', '.join(seats)}; got {game.seat!r}.")
    return seats.index(game.seat)
