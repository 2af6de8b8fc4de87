import functools

import pytest

from agent_client.agents.dqn.settings import DqnSettings
from agent_client.demos import record
from agent_client.env_settings import EnvSettings


@pytest.fixture
def small(server, tmp_path):
    """Makes the settings of a run that takes a moment."""
    return functools.partial(
        DqnSettings,
        env="CartPole-v1",
        server=server,
        run_dir=tmp_path / "run",
        steps=240,
        num_envs=3,
        hidden=(16,),
        batch_size=16,
        learning_starts=30,
        pretrain_updates=10,
        target_every=7,
        eval_episodes=0,
    )


@pytest.fixture(scope="session")
def cartpole_demos(server, tmp_path_factory):
    out = tmp_path_factory.mktemp("demos") / "cartpole"
    with EnvSettings(env="CartPole-v1", server=server).make(max_episode_steps=40) as env:
        record(env, "expert", episodes=3, out=out, seed=0)
    return str(out)
