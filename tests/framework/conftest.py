import functools

import pytest

from agent_client import framework as sw
from tests.support import toy_algorithm as toys


@pytest.fixture
def toy(server, tmp_path, own_algorithms):
    """Makes the settings of an algorithm by rollout. `toys.SEEN` gets the rollouts that it learns from."""
    sw.register("toy", toys.ToySettings, toys.Toy)
    toys.SEEN.clear()
    common = {"env": "test/Counter-v0", "server": server, "run_dir": tmp_path / "run", "eval_episodes": 0}
    return functools.partial(toys.ToySettings, **common, num_envs=2, rollout_steps=4, steps=40)
