"""Which environments the sweep opens."""

import importlib
from dataclasses import dataclass

import gymnasium
import numpy as np
import pettingzoo

REGISTRIES = {"single": gymnasium.registry, "aec": pettingzoo.aec_registry, "parallel": pettingzoo.parallel_registry}


@dataclass(frozen=True)
class Family:
    name: str
    imports: tuple[str, ...] = ()
    code: str = ""
    """Every id is opened whose entry point starts with this."""
    sample: str = ""
    """Or else only these."""
    ignored_reset_info: tuple[str, ...] = ()
    """Keys that differ even between two local twins."""

    def members(self):
        """Each id, with a form of it."""
        for name in self.imports:
            module, _, function = name.partition(":")
            getattr(importlib.import_module(module), function, lambda: None)()
        if self.sample:
            return [(env_id, "single") for env_id in self.sample.split()]
        return [
            (env_id, form)
            for form, registry in REGISTRIES.items()
            for env_id, spec in sorted(registry.items())
            if getattr(spec.entry_point, "__module__", str(spec.entry_point)).startswith(self.code)
        ]


def seed_global_rng():
    """minecart draws from it, and no reset seeds it."""
    np.random.seed(0)  # noqa: NPY002


FAMILIES = (
    Family("Gymnasium: classic control", code="gymnasium.envs.classic_control"),
    Family("Gymnasium: toy text", code="gymnasium.envs.toy_text"),
    Family("Gymnasium: Box2D", code="gymnasium.envs.box2d"),
    Family("Gymnasium: MuJoCo", code="gymnasium.envs.mujoco"),
    Family("Gymnasium: JAX", code=("gymnasium.envs.phys2d", "gymnasium.envs.tabular")),
    Family("PettingZoo: classic", code="pettingzoo.classic"),
    Family("PettingZoo: butterfly", code="pettingzoo.butterfly"),
    Family("PettingZoo: sisl", code="pettingzoo.sisl"),
    Family("PettingZoo: Atari", code="pettingzoo.atari"),
    Family("mpe2", ("mpe2",), code="mpe2"),
    Family("MiniGrid and BabyAI", ("minigrid",), code="minigrid"),
    Family("MinAtar", ("minatar.gym:register_envs",), code="minatar"),
    Family(
        "ALE",
        ("ale_py",),
        sample="""ALE/Breakout-v5 ALE/Pong-v5 ALE/Seaquest-v5 ALE/MontezumaRevenge-v5 ALE/Qbert-v5 ALE/MsPacman-v5
        PongNoFrameskip-v4 SpaceInvadersNoFrameskip-v4""",
    ),
    Family(
        "highway-env",
        ("highway_env",),
        sample="highway-fast-v0 merge-v0 roundabout-v0 parking-v0 intersection-v0 two-way-v0",
        ignored_reset_info=("action", "rewards"),
    ),
    Family(
        "dm_control, through Shimmy",
        ("shimmy",),
        sample="""dm_control/cartpole-balance-v0 dm_control/cheetah-run-v0 dm_control/walker-walk-v0
        dm_control/reacher-hard-v0 dm_control/finger-turn_easy-v0 dm_control/ball_in_cup-catch-v0
        dm_control/humanoid-stand-v0 dm_control/manipulator-bring_ball-v0""",
    ),
    Family(
        "gymnasium-robotics",
        ("gymnasium_robotics",),
        sample="PointMaze_UMaze-v3 PointMaze_MediumDense-v3 AntMaze_UMaze-v5 AdroitHandDoor-v1 AdroitHandPen-v1",
    ),
    Family("ViZDoom", ("vizdoom.gymnasium_wrapper",), sample="VizdoomBasic-v1 VizdoomHealthGathering-v1"),
    Family(
        "mo-gymnasium",
        ("mo_gymnasium", f"{__name__}:seed_global_rng"),
        sample="""deep-sea-treasure-v0 minecart-v0 resource-gathering-v0 four-room-v0 fruit-tree-v0 mo-mountaincar-v0
        mo-lunar-lander-v3 mo-hopper-v5""",
    ),
)
