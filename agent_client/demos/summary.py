"""What `demos info` says about a set of demonstrations."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from agent_client.demos.loading import DemoSet
from env_service.common.command import printable


def summarise(demos: DemoSet) -> dict[str, Any]:
    """The facts, as JSON. Returns are over the episodes that have rewards."""
    episodes, game = demos.episodes, demos.game
    lengths = [len(episode) for episode in episodes]
    returns = [episode.total_reward for episode in episodes if episode.total_reward is not None]
    played = [episode for episode in episodes if episode.actions is not None]
    terminated = sum(episode.terminated for episode in played)
    counts = None
    if played and isinstance(game.action_space, Discrete):
        actions, times = np.unique(np.concatenate([episode.actions for episode in played]), return_counts=True)
        counts = dict(zip(map(str, actions.tolist()), times.tolist(), strict=True))
    return {
        "formats": demos.formats,
        "env": game.id,
        "episodes": len(episodes),
        "steps": sum(lengths),
        "min_length": min(lengths),
        "max_length": max(lengths),
        "terminated": terminated,
        "truncated": len(played) - terminated,
        "episodes_without_actions": len(episodes) - len(played),
        "episodes_with_rewards": len(returns),
        "mean_return": float(np.mean(returns)) if returns else None,
        "min_return": min(returns, default=None),
        "max_return": max(returns, default=None),
        "observation_space": " ".join(str(game.observation_space).split()),
        "action_space": " ".join(str(game.action_space).split()) if played else None,
        "action_counts": counts,
    }


def as_text(facts: dict[str, Any]) -> str:
    returns = "none recorded"
    if facts["episodes_with_rewards"]:
        returns = "mean {mean_return:.6g}, from {min_return:.6g} to {max_return:.6g}".format(**facts)
        if facts["episodes_with_rewards"] < facts["episodes"]:
            returns += f" (over the {facts['episodes_with_rewards']} episodes with rewards)"
    ends = ["{terminated:,} terminated, {truncated:,} truncated"] if facts["action_space"] else []
    if facts["episodes_without_actions"]:
        ends.append("{episodes_without_actions:,} of states alone, for --potential.demos")
    rows = {
        "format": ", ".join(facts["formats"]),
        "environment": facts["env"],
        "episodes": f"{{episodes:,}} ({', '.join(ends)})".format(**facts),
        "steps": "{steps:,} ({min_length:,} to {max_length:,} an episode)".format(**facts),
        "return": returns,
        "observations": facts["observation_space"],
        "actions": facts["action_space"],
        "action counts": ", ".join(f"{action}: {count:,}" for action, count in (facts["action_counts"] or {}).items()),
    }
    return "\n".join(f"{name:<15}{printable(value)}" for name, value in rows.items() if value)
