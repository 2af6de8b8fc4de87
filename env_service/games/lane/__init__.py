"""stepwire/Lane-v0: a duel in the middle lane, between two towers and their waves of creeps."""

from env_service.games.lane.rules import Lane
from env_service.games.single_agent import GameEnv, GameVectorEnv

# The picture is turned by 45°, so that the lane runs from left to right. The keys follow the picture.
_MOVES = {"ds": 0, "d": 1, "dw": 2, "w": 3, "aw": 4, "a": 5, "as": 6, "s": 7}
_ATTACKS = {"j": 8, "k": 9, "l": 10}


class LaneEnv(GameEnv):
    game = Lane
    metadata = {  # noqa: RUF012
        "render_modes": ["rgb_array"],
        "render_fps": 10,
        "keys_to_action": _MOVES | _ATTACKS,
        "noop_action": 10,  # no action only waits, but this one does unless the enemy tower is in range
    }


class LaneVectorEnv(GameVectorEnv):
    single = LaneEnv
