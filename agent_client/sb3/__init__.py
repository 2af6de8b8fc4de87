"""Remote environments for Stable-Baselines3, which must be installed."""

import importlib.util
from typing import TYPE_CHECKING

from agent_client.lazy import lazy_exports

if TYPE_CHECKING:
    from agent_client.sb3.factory import make_atari_env, make_vec_env
    from agent_client.sb3.metrics import MetricsCallback
    from agent_client.sb3.shaping import VecPotentialShaping
    from agent_client.sb3.vec_env import RemoteVecEnv

if importlib.util.find_spec("stable_baselines3") is None:
    raise ImportError("agent_client.sb3 needs Stable-Baselines3: pip install stable-baselines3")

__all__ = ["MetricsCallback", "RemoteVecEnv", "VecPotentialShaping", "make_atari_env", "make_vec_env"]

_HOMES = {
    "factory": ["make_atari_env", "make_vec_env"],
    "metrics": ["MetricsCallback"],
    "shaping": ["VecPotentialShaping"],
    "vec_env": ["RemoteVecEnv"],
}
__getattr__, __dir__ = lazy_exports(__name__, _HOMES)
