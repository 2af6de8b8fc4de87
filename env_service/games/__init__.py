"""The built-in games. Importing this module registers them; a game's own code loads when it is first made."""

import gymnasium

from env_service.common.game_registry import register_parallel

gymnasium.register(
    "stepwire/Lane-v0",
    entry_point="env_service.games.lane:LaneEnv",
    vector_entry_point="env_service.games.lane:LaneVectorEnv",
    max_episode_steps=300,
)
gymnasium.register(
    "stepwire/Reach-v0",
    entry_point="env_service.games.reach:ReachEnv",
    vector_entry_point="env_service.games.reach:ReachVectorEnv",
    max_episode_steps=100,
)
register_parallel("stepwire/KeepAway-v0", "env_service.games.keep_away:KeepAwayEnv")
register_parallel("stepwire/BoxPush-v0", "env_service.games.box_push:BoxPushEnv")
register_parallel("stepwire/RockPaperScissors-v0", "env_service.games.rock_paper_scissors:RockPaperScissorsEnv")
register_parallel("stepwire/Corridor-v0", "env_service.games.corridor:CorridorEnv")
register_parallel("stepwire/Tag-v0", "env_service.games.tag:TagEnv")

# PettingZoo's registry has no counterpart of `vector_entry_point`.
PARALLEL_VECTOR_ENTRY_POINTS = {
    "stepwire/KeepAway-v0": "env_service.games.keep_away:KeepAwayVectorEnv",
    "stepwire/BoxPush-v0": "env_service.games.box_push:BoxPushVectorEnv",
    "stepwire/RockPaperScissors-v0": "env_service.games.rock_paper_scissors:RockPaperScissorsVectorEnv",
    "stepwire/Corridor-v0": "env_service.games.corridor:CorridorVectorEnv",
    "stepwire/Tag-v0": "env_service.games.tag:TagVectorEnv",
}
