"""How today's settings differ from those that the first release stored and sent. Imports nothing heavy."""

from collections.abc import Mapping
from typing import Any

DEMOS_ADDED: Mapping[str, Any] = {
    "demo_trial": 0,
    "demo_epsilon": 0.1,
    "caught_up_epsilon": 0.0,
    "q_filter": False,
    "relative_advice": False,
}
LEARNING_ADDED: Mapping[str, Any] = {
    "student_imitation": 0.0,
    "teacher_reward": "threshold",
    "response": "input",
    "situations": 0,
}
ADDED: Mapping[str, Any] = {
    "encoder": "v1",
    "layer_norm": False,
    "action_masks": False,
    "reward_weights": [],
    "demos_columns": [],
    "search": {"deviation": 0.1, "lr": 0.1, "halving": 20},
    "temperature": 0.03,
    "shrinkage": 0.1,
    "dynamics": {
        "model": "linear",
        "members": 4,
        "hidden": [64, 64],
        "lr": 3e-3,
        "batch_size": 128,
        "updates_per_step": 5.0,
    },
    **DEMOS_ADDED,
    **LEARNING_ADDED,
}
"""Later settings that change what is learned, each with the value that does what that release did."""
INCIDENTAL = ("imports", "loggers", "video_every")
"""Later settings that do not."""
_IMAGINATION = {
    "imagination.every": 100,
    "imagination.length": 5,
    "imagination.noise_scale": None,
    "imagination.updates": 5,
    "imagination.max_error": 0.5,
}
_DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "ddpg": _IMAGINATION,
    "naf": _IMAGINATION,
    "dqn": {"margin": 0.8, "margin_steps": 8_000},
    "hmat": {"teacher_reward": "gain"},
}
"""That release's, where today's differ."""

# That release stored these for every algorithm, and refused any value but the default.
_DEMOS = ("demos", "demos_subset", "demos_end")
_GYMNASIUM = (*_DEMOS, "wrappers", "batched")
_ACTORS = (*_GYMNASIUM, "actors", "synchronous", "weights_every", "queue_size")
_SHAPING = (*_ACTORS, "potential", "signed_log_reward", "demos_action_table", "schedule")

# For each of its algorithms: the settings that it has gained, and those that it has lost.
_CHANGES: Mapping[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "dqn": (("encoder", "layer_norm", "action_masks", "reward_weights", "demos_columns", *DEMOS_ADDED), ()),
    "ddpg": (("encoder", "reward_weights", "demos_columns", "demo_trial", "dynamics"), ()),
    "naf": (("encoder", "reward_weights", "demos_columns", "dynamics"), _DEMOS),
    "maddpg": (("encoder", "action_masks", "demos_columns"), _GYMNASIUM),
    "lemol": (("encoder", "action_masks", "demos_columns", "response", "temperature", "situations"), _ACTORS),
    "hmat": (("search", "shrinkage"), _SHAPING),
    "lectr": (("action_masks", "search", "student_imitation", "teacher_reward"), _SHAPING),
}
ALGORITHMS = frozenset(_CHANGES)


def added_to(algorithm: str) -> dict[str, Any]:
    """The part of `ADDED` that an algorithm has gained. A later algorithm has always had its settings."""
    gained, _ = _CHANGES.get(algorithm, ((), ()))
    return {name: ADDED[name] for name in gained}


def upgraded(algorithm: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings of any age, as today's that do the same."""
    _, lost = _CHANGES.get(algorithm, ((), ()))
    return added_to(algorithm) | {name: value for name, value in settings.items() if name not in lost}


def left_to_defaults(algorithm: str, settings: Mapping[str, Any]) -> set[str]:
    """If upgraded settings are of a run of that release: those in which its own command would today differ from it.

    Their names are dotted.
    """
    added = added_to(algorithm)
    if any(settings[name] != value for name, value in added.items()):
        return set()
    stored, defaults = dotted(settings), _DEFAULTS.get(algorithm, {})
    return {*dotted(added), *(name for name, value in defaults.items() if stored[name] == value)}


def dotted(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings as flat ones, with names such as "advice.scale"."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        flat |= dotted(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value}
    return flat
